"""Deformable 3D registration: local correlation against a penalty on strain, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry import Array, Field, Grid, Image, Sampler
from .elasticity import Elasticity, Material, unfolded
from .images import box_around, inside, with_gradient
from .optimiser import minimise
from .separable import along_axes, coarser, resampling, smoothed, transposed
from .similarity import LocalCorrelation

_NODE_VOXELS = 2.5


@dataclass(frozen=True)
class Settings:
    """``levels_mm`` are voxel sizes, coarse to fine; all grow alike where the finest would exceed ``voxels``.

    ``window`` is the correlation window's sigma in voxels, and ``noise`` the contrast below which it is flat.
    """

    levels_mm: tuple[float, ...]
    voxels: int
    material: Material
    window: float
    noise: float
    iterations: int = 30


@dataclass(frozen=True, eq=False)
class Match:
    """``field`` maps positions of the fixed image to the moving one. ``similarity`` is their local correlation."""

    field: Field
    similarity: float


class DeformableRegistration:
    """Registers any number of images to ``fixed`` within a mask. An image is a list of channels from 0 to 1."""

    def __init__(self, fixed: Sequence[Image], mask: Image, settings: Settings) -> None:
        box, scale = box_around(mask, fixed[0].grid), 1.0
        while np.prod(coarser(box, scale * settings.levels_mm[-1]).size) > settings.voxels:
            scale *= 1.05
        self._levels = [_Level(fixed, mask, box, scale * size, settings) for size in settings.levels_mm]

    def __call__(self, moving: Sequence[Image], start: Field, *, levels: slice = slice(None)) -> Match:
        """Improves on ``start``, at every level or only some. The result does not fold."""
        field = start
        for level in self._levels[levels]:
            problem = _Problem(level, moving, field)
            field = problem.solve()
        return Match(field, problem.similarity(field))

    def similarity(self, moving: Sequence[Image], field: Field) -> float:
        """The local correlation under a given field, at the finest level."""
        return _Problem(self._levels[-1], moving, field).similarity(field)


class _Level:
    """The fixed image at one voxel size, and the lattice of nodes between which the field is linear."""

    def __init__(self, fixed: Sequence[Image], mask: Image, box: Grid, size_mm: float, settings: Settings) -> None:
        self.size_mm, self.settings, self.blur_mm = size_mm, settings, 0.45 * size_mm
        grid = coarser(box, size_mm)
        self.fixed = [smoothed(channel, self.blur_mm, grid) for channel in fixed]
        self.points = np.ascontiguousarray(grid.points().reshape(-1, 3).T, np.float32)
        self.weight = mask.resampled(grid).array * fixed[0].grid.contains(grid.points())
        spacing = np.maximum(_NODE_VOXELS * size_mm, grid.spacing)
        self.nodes = Grid.around(box.corners(), spacing, directions=grid.directions, margin_mm=1e-3)
        self.expand = resampling(self.nodes, grid)
        self.gather = transposed(self.expand)
        covered_mm3 = max(float(self.weight.sum()), 1.0) * float(np.prod(grid.spacing))
        self.elasticity = Elasticity(self.nodes, settings.material, covered_mm3, data_curvature=0.02 / size_mm**2)

    def at_nodes(self, field: Field) -> Array:
        """A field as ``[3, k, j, i]`` node vectors."""
        return np.ascontiguousarray(np.moveaxis(field.sample(self.nodes.points()), -1, 0))


class _Problem:
    """One moving image at one level. Voxels that start outside it are left out."""

    def __init__(self, level: _Level, moving: Sequence[Image], start: Field) -> None:
        self._level, grid, settings = level, coarser(moving[0].grid, 0.7 * level.size_mm), level.settings
        self._samplers = [Sampler(grid, with_gradient(smoothed(channel, level.blur_mm, grid))) for channel in moving]
        self._to_index = grid.inverse_axes.astype(np.float32)
        self._rest = self._to_index @ (level.points - grid.origin.astype(np.float32)[:, None])
        self._start = level.at_nodes(start)
        weight = level.weight * inside(grid, self._index(self._start)).reshape(level.weight.shape)
        window_mm = settings.window * level.size_mm
        self._correlations = [LocalCorrelation(channel, weight, window_mm, settings.noise) for channel in level.fixed]

    def similarity(self, field: Field) -> float:
        return self._match(self._level.at_nodes(field))[0]

    def solve(self) -> Field:
        level = self._level
        vectors = minimise(
            self._cost,
            self._start,
            level.elasticity.precondition,
            iterations=level.settings.iterations,
            largest_step=level.size_mm,
            tolerance=0.02 * level.size_mm,
        )
        return unfolded(Field(level.nodes, np.ascontiguousarray(np.moveaxis(vectors, 0, -1))))

    def _index(self, vectors: Array) -> Array:
        steps = (self._to_index @ vectors.reshape(3, -1)).reshape(vectors.shape)
        index = along_axes(steps, self._level.expand).reshape(3, -1)
        index += self._rest
        return index

    def _match(self, vectors: Array) -> tuple[float, Array]:
        index, total, attraction = self._index(vectors), 0.0, np.zeros_like(vectors)
        for sampler, correlation in zip(self._samplers, self._correlations, strict=True):
            samples = np.ascontiguousarray(sampler.at_index(index).T).reshape(4, *self._level.weight.shape)
            similarity, slope = correlation(samples[0])
            samples[1:] *= slope
            total += similarity
            attraction += along_axes(samples[1:], self._level.gather)
        return total / len(self._samplers), attraction / len(self._samplers)

    def _cost(self, vectors: Array) -> tuple[float, Array]:
        similarity, attraction = self._match(vectors)
        energy, resistance = self._level.elasticity(vectors)
        return energy - similarity, resistance - attraction
