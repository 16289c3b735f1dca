"""Simulated anatomy, breathing and scanners with known motion."""
