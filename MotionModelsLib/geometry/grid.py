"""A regular lattice of voxel centres placed in the patient."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError

Array = NDArray[Any]
LPS_TO_RAS = np.array([-1.0, -1.0, 1.0])
"""Multiplies positions or vectors; it is its own inverse."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Voxel ``(i, j, k)`` lies at ``origin + axes @ (i, j, k)``. A slice is a grid with one voxel along k.

    The columns of ``axes`` are one voxel's steps in RAS mm. They may be oblique, unequal and left-handed.
    """

    size: tuple[int, int, int]
    origin: Array
    axes: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", tuple(int(n) for n in self.size))
        object.__setattr__(self, "origin", np.array(self.origin, float))
        object.__setattr__(self, "axes", np.array(self.axes, float))
        if len(self.size) != 3 or min(self.size) < 1 or self.origin.shape != (3,) or self.axes.shape != (3, 3):
            raise InputError(f"a grid needs three positive sizes, an origin and three axes; got size {self.size}")
        finite = np.isfinite(self.origin).all() and np.isfinite(self.axes).all()
        if not finite or abs(np.linalg.det(self.axes)) <= 1e-6 * np.prod(self.spacing):
            raise InputError("the image geometry is not finite, or its axes do not span three dimensions")

    @classmethod
    def around(
        cls, points: ArrayLike, spacing_mm: ArrayLike, *, directions: Array | None = None, margin_mm: float = 0.0
    ) -> Self:
        """The smallest grid that holds the points, centred on them. ``directions`` has unit columns; default RAS."""
        directions = np.eye(3) if directions is None else directions
        local = np.reshape(np.asarray(points, float), (-1, 3)) @ np.linalg.inv(directions).T
        low, high = local.min(0) - margin_mm, local.max(0) + margin_mm
        spacing = np.broadcast_to(np.asarray(spacing_mm, float), 3)
        steps = np.ceil((high - low) / spacing - 1e-6).astype(int)
        return cls(tuple(steps + 1), directions @ ((low + high - steps * spacing) / 2), directions * spacing)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of an array on this grid: ``size`` reversed."""
        return self.size[::-1]

    @cached_property
    def spacing(self) -> Array:
        """Voxel size in mm along i, j and k."""
        return np.linalg.norm(self.axes, axis=0)

    @cached_property
    def directions(self) -> Array:
        """The unit vectors of i, j and k, as columns."""
        return self.axes / self.spacing

    @cached_property
    def inverse_axes(self) -> Array:
        """Turns a RAS vector into index steps."""
        return np.linalg.inv(self.axes)

    @cached_property
    def normal(self) -> Array:
        """The unit normal of the i-j plane."""
        normal = np.cross(self.axes[:, 0], self.axes[:, 1])
        return normal / np.linalg.norm(normal)

    @cached_property
    def centre(self) -> Array:
        """The middle of the grid."""
        return self.index_to_ras((np.array(self.size) - 1) / 2)

    @property
    def matrix(self) -> Array:
        """The 4×4 index-to-RAS matrix."""
        return np.vstack([np.column_stack([self.axes, self.origin]), [0, 0, 0, 1]])

    def index_to_ras(self, index: ArrayLike) -> Array:
        """Positions of continuous ``(..., 3)`` indices."""
        return np.asarray(index) @ self.axes.T + self.origin

    def ras_to_index(self, points: ArrayLike) -> Array:
        """Continuous indices of ``(..., 3)`` positions."""
        return (np.asarray(points) - self.origin) @ self.inverse_axes.T

    def points(self) -> Array:
        """Every voxel centre, shaped ``(k, j, i, 3)``."""
        i, j, k = (np.arange(n)[:, None] * axis for n, axis in zip(self.size, self.axes.T, strict=True))
        return (self.origin + k)[:, None, None] + (j[:, None] + i)

    def corners(self) -> Array:
        """The eight outermost voxel centres."""
        return self.index_to_ras(list(product(*((0, n - 1) for n in self.size))))

    def contains(self, points: ArrayLike, margin_mm: float = 0.0) -> Array:
        """Whether each point is inside a voxel, or within the margin of one."""
        half = np.array(self.size) / 2
        return np.all(np.abs(self.ras_to_index(points) + 0.5 - half) <= half + margin_mm / self.spacing, axis=-1)

    def matches(self, other: "Grid", tolerance_mm: float = 0.2) -> bool:
        """Whether both have the same voxels in the same places. This is what makes two slices one plane."""
        if self.size != other.size:
            return False
        apart = np.abs(self.origin - other.origin) + np.abs(self.axes - other.axes) @ (np.array(self.size) - 1)
        return bool(apart.max() <= tolerance_mm)

    def with_spacing(self, spacing_mm: ArrayLike) -> "Grid":
        """A grid over the same region, with the same directions and another voxel size."""
        return Grid.around(self.corners(), spacing_mm, directions=self.directions)

    def plane(self, k: int) -> "Grid":
        """The slice at index ``k``."""
        return Grid((*self.size[:2], 1), self.index_to_ras([0, 0, k]), self.axes)
