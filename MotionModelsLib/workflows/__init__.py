"""Whole jobs, called by both the command line and the Slicer panels."""
