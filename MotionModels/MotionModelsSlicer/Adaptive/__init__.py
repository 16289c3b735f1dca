"""The AdaptiveMotion module: live 3D motion from a stream of slices."""
