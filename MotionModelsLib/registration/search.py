"""Exhaustive searches, which find large motions that descent from a guess would miss."""

from itertools import product

import numpy as np
from scipy import ndimage, signal

from ..geometry import Array, Field, Grid, Image
from .images import box_around
from .separable import along_axes, coarser, resampling, smoothed


def _texture(image: Image, window_mm: float, noise: float = 0.008) -> Array:
    """The image less its local mean, over its local deviation."""
    detail = image.array - smoothed(image, window_mm).array
    return detail / np.sqrt(smoothed(Image(image.grid, detail**2), window_mm).array + np.float32(noise**2))


def _lattice(mask: Image, voxels: int) -> Grid:
    """About this many cubic voxels over the mask."""
    box = box_around(mask, mask.grid)
    spacing = (np.prod(box.size * box.spacing) / voxels) ** (1 / 3)
    return box.with_spacing(max(spacing, 3.0))


def _reduced(image: Image, spacing_mm: float) -> Image:
    return smoothed(image, 0.45 * spacing_mm, coarser(image.grid, 0.7 * spacing_mm))


def search_shift(fixed: Image, mask: Image, moving: Image) -> Array:
    """The RAS shift that best lays the masked part of ``fixed`` on ``moving``, wherever in it that is."""
    grid = _lattice(mask, 12_000)
    size_mm = float(grid.spacing[0])
    template = _texture(_reduced(fixed, size_mm).resampled(grid), 4 * size_mm) * mask.resampled(grid).array
    scene_grid = Grid.around(moving.grid.corners(), size_mm, directions=grid.directions)
    scene = _texture(_reduced(moving, size_mm).resampled(scene_grid), 4 * size_mm)
    scores = signal.correlate(scene * moving.grid.contains(scene_grid.points()), template, method="fft")
    corner = np.array(np.unravel_index(scores.argmax(), scores.shape))[::-1] - np.array(grid.size) + 1
    return scene_grid.index_to_ras(corner) - grid.origin


def search_field(fixed: Image, mask: Image, moving: Image, *, reach_mm: float, stiffness: float, voxels: int) -> Field:
    """The map from ``fixed`` to ``moving`` found by trying every whole-voxel shift up to ``reach_mm`` for each block.

    Neighbouring blocks pay ``stiffness`` per voxel by which they disagree, against a correlation of at most 1. The
    cost is linear, so an organ can slide past its wall.
    """
    grid = _lattice(mask, voxels)
    size_mm = float(grid.spacing[0])
    reach = int(np.clip(np.ceil(reach_mm / size_mm), 1, 8))
    wide = Grid(tuple(np.add(grid.size, 2 * reach)), grid.index_to_ras([-reach] * 3), grid.axes)
    template = _texture(_reduced(fixed, size_mm).resampled(grid), size_mm) * mask.resampled(grid).array
    scene = _texture(_reduced(moving, size_mm).resampled(wide), size_mm)
    blocks = coarser(grid, 3 * size_mm)
    costs = _shift_costs(template, scene, resampling(grid, blocks, 1.5 * size_mm))
    for axis in range(3):
        costs = _agreed_along(costs, axis, stiffness)
    best = np.unravel_index(costs.reshape(-1, *blocks.shape).argmin(0), costs.shape[:3])
    steps = ndimage.median_filter(np.stack(best[::-1], -1) - reach, (3, 3, 3, 1), mode="nearest")
    return Field(blocks, (_widened(steps) @ grid.axes.T).astype(np.float32))


def _widened(steps: Array) -> Array:
    """Each block takes the longest shift among itself and its six neighbours.

    The wall's strong edges win every block that straddles it, and so would hold the rim of a sliding organ still.
    """
    padded = np.pad(steps, [(1, 1)] * 3 + [(0, 0)], mode="edge")
    beside = [np.roll(padded, way, axis)[1:-1, 1:-1, 1:-1] for axis in range(3) for way in (1, -1)]
    choices = np.stack([steps, *beside])
    return np.take_along_axis(choices, (choices**2).sum(-1, keepdims=True).argmax(0)[None], 0)[0]


def _shift_costs(template: Array, scene: Array, pool: list[Array]) -> Array:
    """``[dk, dj, di, k, j, i]``: minus the correlation of each block under each shift."""
    shifted = np.lib.stride_tricks.sliding_window_view(scene, template.shape)
    costs = np.empty((*shifted.shape[:3], *(len(matrix) for matrix in pool[::-1])), np.float32)
    products = np.empty(template.shape, np.float32)
    for shift in product(*map(range, shifted.shape[:3])):
        costs[shift] = along_axes(np.multiply(shifted[shift], template, out=products), pool)
    return np.negative(costs, out=costs)


def _agreed_along(costs: Array, axis: int, stiffness: float) -> Array:
    """Each block's costs, plus the least that the rest of its row then pays (Viterbi in both directions)."""
    rows = np.ascontiguousarray(np.moveaxis(costs, 3 + axis, 0))
    total = rows.copy()
    for order in (range(len(rows)), range(len(rows) - 1, -1, -1)):
        message = np.zeros_like(rows[0])
        for position in order:
            total[position] += message
            message += rows[position]
            _relax(message, stiffness)
    return np.moveaxis(total, 0, 3 + axis)


def _relax(costs: Array, stiffness: float) -> None:
    """Lowers each shift's cost to that of any other plus the price of the difference, and the least to zero."""
    for axis in range(3):
        line = np.moveaxis(costs, axis, 0)
        for n in range(1, len(line)):
            np.minimum(line[n], line[n - 1] + stiffness, out=line[n])
        for n in range(len(line) - 2, -1, -1):
            np.minimum(line[n], line[n + 1] + stiffness, out=line[n])
    costs -= costs.min((0, 1, 2))
