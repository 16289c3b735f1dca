"""The default model: a few smooth 3D fields, fitted to slice intensities."""
