"""Motion models that estimate from each slice and learn from it."""
