"""Grouping slices into planes, and planes into volumes, by geometry alone."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..errors import InputError
from ..geometry import Array, Grid
from . import limits
from .stored import StoredImage


def group_planes(slices: Sequence[StoredImage]) -> tuple[list[Grid], Array]:
    """The distinct planes in order of first appearance, and each slice's index among them."""
    planes: list[Grid] = []
    centres = np.empty((limits.MAX_PLANES, 3))
    known: dict[int, int] = {}
    for item in slices:
        grid = item.grid
        if id(grid) in known:
            continue
        near = np.flatnonzero(np.abs(centres[: len(planes)] - grid.centre).max(1, initial=0) < 1)
        known[id(grid)] = at = next((int(at) for at in near if planes[at].matches(grid)), len(planes))
        if at == limits.MAX_PLANES:
            raise InputError(f"{item.path}: the slices lie in more planes than the limit of {limits.MAX_PLANES}")
        if at == len(planes):
            centres[at] = grid.centre
            planes.append(grid)
    return planes, np.array([known[id(item.grid)] for item in slices], int)


def stack(slices: Sequence[StoredImage], source: object) -> StoredImage:
    """Parallel, evenly spaced slices in any order, as one volume."""
    if len(slices) == 1:
        return slices[0]
    ordered = sorted(slices, key=lambda item: float(item.grid.origin @ slices[0].grid.normal))
    first, last = ordered[0].grid, ordered[-1].grid
    step = (last.origin - first.origin) / (len(ordered) - 1)
    if any(
        item.grid.size != first.size or not np.allclose(item.grid.axes[:, :2], first.axes[:, :2], atol=2e-3)
        for item in ordered
    ):
        raise InputError(f"{source}: the slices differ in size or orientation, so they are not one volume")
    gaps = np.diff([item.grid.origin @ first.normal for item in ordered])
    misplaced = max(np.linalg.norm(item.grid.origin - first.origin - at * step) for at, item in enumerate(ordered))
    if gaps.min() < 1e-3 or misplaced > max(0.1 * float(np.linalg.norm(step)), 0.02):
        raise InputError(
            f"{source}: the slices are not one evenly spaced stack (gaps of {gaps.min():.4g} to {gaps.max():.4g} mm); "
            "is one missing or repeated?"
        )
    square = first.normal * (step @ first.normal)
    if np.linalg.norm(step - square) * len(ordered) < 0.05:  # rounded positions must not look like a gantry tilt
        step = square
    grid = Grid((*first.size[:2], len(ordered)), first.origin, np.column_stack([first.axes[:, :2], step]))
    limits.check_image_size(source, grid.size, 2)
    return StoredImage(ordered[0].path, grid, partial(_concatenate, ordered))


def _concatenate(slices: Sequence[StoredImage]) -> Array:
    return np.concatenate([item.load() for item in slices])


def stacks(slices: Sequence[StoredImage], source: object) -> list[StoredImage]:
    """Slices in time order as volumes: the n-th volume takes the n-th slice of every plane."""
    planes, plane_of = group_planes(slices)
    visits = [np.flatnonzero(plane_of == at) for at in range(len(planes))]
    if len({len(frames) for frames in visits}) > 1:
        raise InputError(f"{source}: some planes have more slices than others, so they do not form whole volumes")
    return [stack([slices[at] for at in frames], source) for frames in zip(*visits, strict=True)]
