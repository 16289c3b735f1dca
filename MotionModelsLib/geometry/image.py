"""Scalar images and timed slices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import InputError
from .grid import Array, Grid
from .sampling import Sampler


@dataclass(frozen=True, eq=False)
class Image:
    """Values ``array[k, j, i]`` on a grid. The array must not change once the image has been sampled."""

    grid: Grid
    array: Array

    def __post_init__(self) -> None:
        if self.array.shape != self.grid.shape:
            raise InputError(f"an array of shape {self.array.shape} does not fit a grid of shape {self.grid.shape}")

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.grid, self.array)

    def sample(self, points: Array, outside: float | None = None) -> Array:
        """Trilinear values at ``(..., 3)`` positions. Beyond the grid they are ``outside``, or else the edge's."""
        values = self._sampler(points)
        return values if outside is None else np.where(self.grid.contains(points), values, np.float32(outside))

    def resampled(self, grid: Grid, outside: float | None = None) -> "Image":
        """The image on another grid, without smoothing."""
        return Image(grid, self._sampler.on_grid(grid) if outside is None else self.sample(grid.points(), outside))

    def planes(self) -> list["Image"]:
        """Each k plane as a slice."""
        return [Image(self.grid.plane(k), self.array[k : k + 1]) for k in range(self.grid.size[2])]


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice of a stream, one voxel thick along k, and when it was acquired. Its k spacing is its thickness."""

    image: Image
    time_s: float
