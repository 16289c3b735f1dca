"""The motion of one moment, and the bases that models build it from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import InputError
from .field import PullField, solve_inverse
from .grid import Array, Grid
from .image import Image
from .sampling import Sampler


class Motion(ABC):
    """Where all of the anatomy is at one moment. It never changes, so it can be kept while a model learns on."""

    @property
    @abstractmethod
    def grid(self) -> Grid:
        """The grid on which the dense field is cheapest to get."""

    @abstractmethod
    def pull(self, points: Array) -> Array:
        """Vectors from ``(..., 3)`` present positions to where that tissue lies in the reference."""

    @abstractmethod
    def radius95(self, points: Array) -> Array:
        """For ``(..., 3)`` reference points, the radius in mm around :meth:`move` that holds 95% of truths."""

    def move(self, points: Array) -> Array:
        """Where ``(..., 3)`` reference points are now."""
        return solve_inverse(self.pull, points)

    def field(self, grid: Grid | None = None) -> PullField:
        """The dense field, on ``grid`` or else on :attr:`grid`."""
        grid = grid or self.grid
        return PullField(grid, self.pull(grid.points()))


@dataclass(frozen=True, eq=False)
class MotionBasis:
    """Pull-back fields ``fields[mode, k, j, i, 3]`` in RAS mm per unit of weight, as float32."""

    grid: Grid
    fields: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "fields", np.ascontiguousarray(self.fields, np.float32))
        if self.fields.shape[1:] != (*self.grid.shape, 3):
            raise InputError(f"modes of shape {self.fields.shape} do not fit a grid of shape {self.grid.shape}")

    def __len__(self) -> int:
        return len(self.fields)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.grid, np.moveaxis(self.fields, 0, 3))

    def sample(self, points: Array) -> Array:
        """Every mode at ``(..., 3)`` positions, shaped ``(..., mode, 3)``."""
        return self._sampler(points)

    def combine(self, weights: Array) -> PullField:
        """The weighted sum of the modes."""
        summed = np.asarray(weights, np.float32) @ self.fields.reshape(len(self), -1)
        return PullField(self.grid, summed.reshape(self.fields.shape[1:]))


@dataclass(frozen=True, eq=False)
class LinearMotion(Motion):
    """A basis, its weights at one moment, and a function that gives the 95% radius of reference points."""

    basis: MotionBasis
    weights: Array
    uncertainty: Callable[[Array], Array]

    @property
    def grid(self) -> Grid:
        return self.basis.grid

    def pull(self, points: Array) -> Array:
        return np.asarray(self.weights, np.float32) @ self.basis.sample(points)

    def radius95(self, points: Array) -> Array:
        return self.uncertainty(points)

    def field(self, grid: Grid | None = None) -> PullField:
        dense = self.basis.combine(self.weights)
        return dense if grid is None or grid is self.grid else dense.resampled(grid)


@dataclass(frozen=True, eq=False)
class MotionPrior:
    """What a fitted or personalised model tells a live one before the first slice.

    ``weights`` is ``(states, modes)``: weights of the basis spread over ordinary breathing, exhale (zero) included.
    ``error_share`` is the expected error as a share of the motion. ``region`` marks where the model holds.
    """

    reference: Image
    basis: MotionBasis
    weights: Array
    error_share: float
    region: Image | None = None
