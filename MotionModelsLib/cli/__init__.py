"""The motionmodels command."""
