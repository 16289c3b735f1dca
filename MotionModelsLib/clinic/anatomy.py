"""Images that sum up a whole breathing pattern: the mid-position, and a structure's envelope."""

from collections.abc import Callable, Sequence

import numpy as np

from ..geometry import Array, Grid, Image, Motion, PullField
from .targets import occupied_corners

_SLAB_VOXELS = 1 << 17
_MID_POSITION_NODES = 6000
_ENVELOPE_VOXELS = 400_000


def evaluate(function: Callable[[Array], Array], grid: Grid) -> Array:
    """A function of ``(..., 3)`` positions at every voxel, a slab at a time so that memory stays small."""
    plane, step = grid.plane(0).points().astype(np.float32), grid.axes[:, 2].astype(np.float32)
    slabs = np.array_split(np.arange(grid.size[2], dtype=np.float32), min(grid.size[2], _slab_count(grid)))
    return np.concatenate([function(plane + step * slab[:, None, None, None]) for slab in slabs])


def _slab_count(grid: Grid) -> int:
    return 1 + int(np.prod(grid.size)) // _SLAB_VOXELS


def coarsened(grid: Grid, voxels: int) -> Grid:
    """The grid itself or, if it is larger than that, one over the same region with about that many voxels."""
    if np.prod(grid.size) <= voxels:
        return grid
    thick = np.array(grid.size) > 1
    step = (np.prod((grid.spacing * grid.size)[thick]) / voxels) ** (1 / thick.sum())
    return grid.with_spacing(np.maximum(grid.spacing, step))


def mid_position(motions: Sequence[Motion], weights: Array) -> PullField:
    """The field that shows each piece of tissue at its mean position over the weighted motions.

    The mean of the fields is nearly that. What it misses is smooth, so it is found at a few nodes and added.
    """
    grid = max((motion.grid for motion in motions), key=lambda grid: int(np.prod(grid.size)))
    shares = np.asarray(weights) / np.sum(weights)
    nodes = coarsened(grid, _MID_POSITION_NODES)
    rest, mean_pull, mean_moved = nodes.points(), np.zeros((*grid.shape, 3), np.float32), np.zeros((*nodes.shape, 3))
    for motion, share in zip(motions, shares, strict=True):
        if share:
            field = motion.field(grid)
            mean_pull += np.float32(share) * field.vectors
            mean_moved += share * field.unmap(rest)
    mean = PullField(grid, mean_pull)
    missed = PullField(nodes, rest - mean.map(mean_moved))
    return PullField(grid, mean_pull + missed.sample(grid.points() + mean_pull))


def envelope(mask: Image, motions: Sequence[Motion], drawn_in: Motion | None = None) -> Image:
    """All the space that a structure passes through: its internal target volume, on a crop of the mask's lattice.

    The mask lies on the reference or, with ``drawn_in``, on the anatomy under that motion.
    """
    corners, shape = occupied_corners(mask), Image(mask.grid, (mask.array != 0).view(np.uint8))
    box = Grid.around(corners, np.ptp(corners, axis=0) / 6).points().reshape(-1, 3)
    if drawn_in is not None:
        box = box + drawn_in.pull(box)
        grid = _lattice_around(mask.grid, box)
        shape = _on_reference(shape, drawn_in, grid)
    grid = _lattice_around(mask.grid, np.concatenate([motion.move(box) for motion in motions]))
    points = grid.points().reshape(-1, 3).astype(np.float32)
    unvisited = np.arange(len(points))
    for motion in motions:
        at = points[unvisited]
        at += motion.field().sample(at)
        inside = shape.sample(at) >= 0.5
        inside[inside] = shape.grid.contains(at[inside])
        unvisited = unvisited[~inside]
    visited = np.ones(len(points), np.uint8)
    visited[unvisited] = 0
    return Image(grid, visited.reshape(grid.shape))


def _on_reference(shape: Image, drawn_in: Motion, grid: Grid) -> Image:
    field = drawn_in.field()
    return Image(grid, evaluate(lambda points: shape.sample(field.unmap(points), outside=0), grid))


def _lattice_around(grid: Grid, points: Array) -> Grid:
    index = grid.ras_to_index(points)
    low, high = np.floor(index.min(0)) - 1, np.ceil(index.max(0)) + 1
    return coarsened(Grid(tuple(high - low + 1), grid.index_to_ras(low), grid.axes), _ENVELOPE_VOXELS)


def volume_ml(mask: Image) -> float:
    """The volume that a mask fills."""
    return float(np.count_nonzero(mask.array) * abs(np.linalg.det(mask.grid.axes)) / 1000)
