"""Smoothing and resampling between parallel grids, as three small matrix products."""

from collections.abc import Sequence

import numpy as np

from ..geometry import Array, Grid, Image


def along_axes(values: Array, matrices: Sequence[Array]) -> Array:
    """Multiplies the i, j and k axes of ``[..., k, j, i]`` values by one ``(new, old)`` matrix each."""
    along_i, along_j, along_k = matrices
    *lead, planes, rows, columns = values.shape
    values = along_j @ (values.reshape(-1, columns) @ along_i.T).reshape(-1, rows, len(along_i))
    values = along_k @ values.reshape(-1, planes, len(along_j) * len(along_i))
    return values.reshape(*lead, len(along_k), len(along_j), len(along_i))


def transposed(matrices: Sequence[Array]) -> list[Array]:
    """The matrices of the adjoint operation."""
    return [np.ascontiguousarray(matrix.T) for matrix in matrices]


def resampling(source: Grid, target: Grid, blur_mm: float = 0.0) -> list[Array]:
    """Matrices that blur by a Gaussian, then interpolate linearly onto a grid with the same directions."""
    first, steps = source.ras_to_index(target.origin), target.spacing / source.spacing
    matrices = []
    for axis, count in enumerate(source.size):
        index = np.arange(count)
        wanted = np.clip(first[axis] + steps[axis] * np.arange(target.size[axis]), 0, count - 1)
        matrix = np.maximum(1 - np.abs(wanted[:, None] - index), 0)
        if blur_mm > 0:
            sigmas = (index[:, None] - index) * source.spacing[axis] / blur_mm
            kernel = np.exp(-0.5 * sigmas**2) * (np.abs(sigmas) < 4)
            matrix = matrix @ (kernel / kernel.sum(1, keepdims=True))
        matrices.append(np.where(matrix > 1e-6, matrix, 0).astype(np.float32))
    return matrices


def smoothed(image: Image, blur_mm: float, grid: Grid | None = None) -> Image:
    """The blurred image, on its own grid or another with the same directions."""
    grid = grid or image.grid
    return Image(grid, along_axes(np.asarray(image.array, np.float32), resampling(image.grid, grid, blur_mm)))


def coarser(grid: Grid, spacing_mm: float) -> Grid:
    """A grid within this one's voxels whose own are at least ``spacing_mm`` wide, as far as leaves two of them."""
    size = np.array(grid.size)
    spacing = np.clip(spacing_mm, grid.spacing, grid.spacing * np.maximum(size / 2, 1))
    counts = np.floor(size * grid.spacing / spacing + 1e-6).astype(int)
    axes = grid.directions * spacing
    return Grid(tuple(counts), grid.centre - axes @ ((counts - 1) / 2), axes)
