"""Displacement fields whose type says which way they point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..errors import InputError
from .grid import Array, Grid
from .image import Image
from .sampling import Sampler


def solve_inverse(
    displacement: Callable[[Array], Array], targets: Array, start: Array | None = None, tolerance_mm: float = 0.05
) -> Array:
    """The positions x at which ``x + displacement(x)`` equals each ``(..., 3)`` target.

    A fixed-point iteration whose step each point rescales by the secant rule, so that it also converges where
    the field stretches by more than a factor of two.
    """
    goal = np.asarray(targets, np.float32).reshape(-1, 3)
    x = goal - displacement(goal) if start is None else np.asarray(start, np.float32).reshape(-1, 3)
    solved, active = np.empty_like(goal), np.arange(len(goal))
    miss, gain = x + displacement(x) - goal, np.ones(len(goal), np.float32)
    for _ in range(40):
        far = np.einsum("nc,nc->n", miss, miss) > tolerance_mm**2
        if not far.any():
            break
        if len(far) > 1000:  # dropping settled points only pays when there are many
            solved[active] = x - miss
            active, x, miss, gain, goal = (values[far] for values in (active, x, miss, gain, goal))
        step = gain[:, None] * miss
        x = x - step
        change, miss = miss, x + displacement(x) - goal
        change = change - miss
        secant = np.einsum("nc,nc->n", step, change) / (np.einsum("nc,nc->n", change, change) + 1e-12)
        gain = np.minimum(np.maximum(secant, 0.2), 2.0)
    solved[active] = x - gain[:, None] * miss
    return solved.reshape(np.shape(targets))


@dataclass(frozen=True, eq=False)
class Field:
    """The map ``x → x + vectors(x)``, with RAS vectors ``[k, j, i, 3]`` in mm. Edge vectors persist outside."""

    grid: Grid
    vectors: Array

    def __post_init__(self) -> None:
        if self.vectors.shape != (*self.grid.shape, 3):
            raise InputError(f"vectors of shape {self.vectors.shape} do not fit a grid of shape {self.grid.shape}")

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.grid, self.vectors)

    def sample(self, points: Array) -> Array:
        """Vectors at ``(..., 3)`` positions."""
        return self._sampler(points)

    def map(self, points: Array) -> Array:
        """Where the field sends the points."""
        return points + self.sample(points)

    def unmap(self, points: Array) -> Array:
        """The positions that the field sends to the points."""
        return solve_inverse(self.sample, points)

    def resampled(self, grid: Grid) -> Self:
        """The field on another grid."""
        return type(self)(grid, self._sampler.on_grid(grid))

    def then(self, other: Self) -> Self:
        """The composition that maps by this field first and ``other`` second, on this grid."""
        if type(other) is not type(self):
            raise TypeError(f"cannot compose a {type(self).__name__} with a {type(other).__name__}")
        return type(self)(self.grid, self.vectors + other.sample(self.grid.points() + self.vectors))

    def jacobian(self) -> Array:
        """``[k, j, i, a, b]``: the derivative of mapped coordinate a by RAS coordinate b."""
        steps = [
            np.gradient(self.vectors, axis=axis) if self.vectors.shape[axis] > 1 else np.zeros_like(self.vectors)
            for axis in (2, 1, 0)
        ]
        return np.eye(3, dtype=np.float32) + np.stack(steps, -1) @ self.grid.inverse_axes.astype(np.float32)

    def determinant(self) -> Array:
        """The local volume ratio. The field folds where it is not positive."""
        rows = np.moveaxis(self.jacobian(), -2, 0)
        return np.einsum("...c,...c->...", rows[0], np.cross(rows[1], rows[2]))

    def transported(self, to_source: "Field") -> Self:
        """This motion carried into another anatomy (Rao et al. 2002), on the grid of ``to_source``.

        ``to_source`` maps positions of the other anatomy into this one. Each vector is fetched from there and
        multiplied by the inverse of that map's Jacobian.
        """
        vectors = self.sample(to_source.grid.points() + to_source.vectors)
        return type(self)(to_source.grid, np.linalg.solve(to_source.jacobian(), vectors[..., None])[..., 0])

    def _inverse_vectors(self, grid: Grid) -> Array:
        points = grid.points().astype(np.float32)
        return self.unmap(points) - points


class PullField(Field):
    """Points from now to the reference: ``current(x) = reference(x + u(x))``.

    This is what resamples images: ITK's displacement field, and Slicer's transform from parent.
    """

    def warp(self, reference: Image, grid: Grid | None = None, outside: float | None = None) -> Image:
        """The reference as it is now, on ``grid`` or else its own."""
        grid = grid or reference.grid
        return Image(grid, reference.sample(self.map(grid.points()), outside))

    def inverse(self, grid: Grid | None = None) -> "PushField":
        """The same motion, pointing from the reference to now."""
        return PushField(grid or self.grid, self._inverse_vectors(grid or self.grid))


class PushField(Field):
    """Points from the reference to now: tissue that rested at p is at ``p + v(p)``."""

    def inverse(self, grid: Grid | None = None) -> PullField:
        """The same motion, pointing from now to the reference."""
        return PullField(grid or self.grid, self._inverse_vectors(grid or self.grid))
