"""One plane of the stream: its remembered slices, and what each of them says about motion."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from ...geometry import Array, Grid
from ...registration.flow import slice_flow, to_grey
from .appearance import FEATURE_NOISE, Features, Slab, thumbnail

CELL_MM = 8.0
_INDEPENDENCE = 0.05  # of a sample's error: it is shared with its neighbours, and with the plane's other slices
_CELL_ERROR_MM = 0.6  # however strong a cell's edges, one slice tells its motion no better than this
_NOISE_SLOPE = 0.15  # per mm²: slopes this small, relative to the misfit, are as likely to be noise

PAIRS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
"""The order in which the six distinct entries of a symmetric 3×3 matrix are stored."""
UNPACK = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])


@dataclass(eq=False)
class Memory:
    """A remembered slice. Near its last fit, its misfit is ``½ uᵀ curvature u − pullᵀ u`` at each cell.

    ``misfit`` is the share of its contrast that the model left unexplained when it came, and ``serial`` its place in
    the order of arrival. ``trust`` is each cell's weight, and ``stray`` the misfit that moving the cell would remove.
    """

    features: Array
    time_s: float
    weights: Array
    misfit: float = np.nan
    serial: int = 0
    expected: Array | float = 0.0
    curvature: Array = field(init=False)
    pull: Array = field(init=False)
    trust: Array = field(init=False)
    stray: Array = field(init=False)

    @classmethod
    def at_rest(cls, features: Array, time_s: float, modes: int) -> Self:
        """A slice whose weights are not known yet. The last weight is always one."""
        return cls(features, time_s, np.eye(modes, dtype=np.float32)[-1])

    @cached_property
    def thumbnail(self) -> Array:
        """What later slices are compared with, to find where to start their fit."""
        return thumbnail(self.features)


def exhale_weights(memories: Sequence[Memory], share: float) -> Array:
    """The mean weights of the least deep share of the slices."""
    weights = np.array([memory.weights for memory in memories])
    return weights[weights[:, 0] <= np.quantile(weights[:, 0], share)].mean(0)


def _tents(positions: Array, count: int) -> Array:
    """Linear interpolation weights ``(positions, count)`` from the nodes 0 to count − 1."""
    return np.maximum(1 - np.abs(np.clip(positions, 0, count - 1)[:, None] - np.arange(count)), 0).astype(np.float32)


class Plane:
    """Motion in a plane is described at a lattice of cells, and pixels' evidence is pooled into those cells.

    ``given`` is the reference on the plane and ``known`` the pixels that it covers. ``rest_pixels`` and ``slab`` are
    the appearance as learnt, ``fresh`` counts the slices since, and ``emphasis`` scales the plane's evidence.
    """

    slab: Slab
    rest_pixels: Array

    def __init__(self, grid: Grid, given: Array, known: Array) -> None:
        self.grid, self.features = grid, Features(grid)
        self.given = given
        self.known = None if known.all() else known[np.ix_(self.features.rows, self.features.columns)].ravel()
        self.fresh, self.emphasis = 0, 1.0
        self.lattice = grid.with_spacing(CELL_MM)
        self.cell_count = int(np.prod(self.lattice.size))
        self.memories: list[Memory] = []
        columns, rows = self.features.columns, self.features.rows
        corner, step = self.lattice.ras_to_index(grid.origin), grid.spacing / self.lattice.spacing
        self._across = _tents(corner[0] + columns * step[0], self.lattice.size[0])
        self._down = _tents(corner[1] + rows * step[1], self.lattice.size[1])
        self._area = np.outer(self._down.sum(0), self._across.sum(0)).ravel() + np.float32(1e-3)
        self.rest = np.stack(np.broadcast_arrays(columns, rows[:, None], 0)).reshape(3, -1).astype(np.float32)

    def cells(self) -> Array:
        """The cells' positions, ``(cells, 3)``."""
        return self.lattice.points().reshape(-1, 3)

    def spread(self, cells: Array) -> Array:
        """Values ``(channels, cells)`` interpolated to ``(channels, samples)``."""
        wide = cells.reshape(-1, self.lattice.size[0]) @ self._across.T
        return (self._down @ wide.reshape(len(cells), self.lattice.size[1], -1)).reshape(len(cells), -1)

    def pool(self, samples: Array) -> Array:
        """The transpose of :meth:`spread`."""
        narrow = samples.reshape(-1, len(self._across)) @ self._across
        return (self._down.T @ narrow.reshape(len(samples), len(self._down), -1)).reshape(len(samples), -1)

    def flow(self, pixels: Array) -> Array:
        """The RAS motion ``(3, cells)`` within the plane that optical flow finds from a slice to rest."""
        flow = slice_flow(to_grey(pixels), to_grey(self.rest_pixels), float(self.grid.spacing[:2].mean()))
        steps = flow[np.ix_(self.features.rows, self.features.columns)].reshape(-1, 2).T.copy()
        return (self.grid.axes[:, :2] @ (self.pool(steps) / self._area)).astype(np.float32)

    def evidence(self) -> Array:
        """How well the latest slices show motion at each cell."""
        return np.mean([memory.curvature[:3].sum(0) for memory in self.memories[-4:]], 0)

    def stray(self) -> Array:
        """At each cell, :meth:`evidence` times the square of the motion that the latest slices still asked for."""
        return np.mean([memory.stray for memory in self.memories[-12:]], 0)

    def steps(self, modes: Array) -> Array:
        """Modes ``(cells, 3, modes)`` as steps through the slab at every sample, ``(modes, 3, samples)``."""
        steps = (self.slab.to_index @ modes).transpose(2, 1, 0)
        return self.spread(steps.reshape(-1, len(modes))).reshape(*steps.shape[:2], -1)

    def residual(self, features: Array, expected: Array) -> Array:
        """What a slice shows beyond what is expected, once their contrasts are equal."""
        seen = features.ravel() if self.known is None else np.where(self.known, features.ravel(), expected)
        return seen * (float(expected @ expected) / (float(seen @ seen) + 1e-20)) ** 0.5 - expected

    def measure(self, memory: Memory, motion: Array) -> tuple[Array, Array]:
        """Linearise a slice's misfit at RAS ``motion`` ``(3, cells)``. Returns its samples' places and residuals."""
        index = self.spread(self.slab.to_index @ motion)
        index += self.rest
        sampled = self.slab.sample(index)
        slopes, residual = self.slab.to_index.T @ sampled[1:], self.residual(memory.features, sampled[0])
        if self.known is not None:
            slopes *= self.known
        products = np.empty((10, len(residual)), np.float32)
        for row, (a, b) in enumerate(PAIRS):
            np.multiply(slopes[a], slopes[b], out=products[row])
        np.multiply(slopes, residual, out=products[6:9])
        np.multiply(residual, residual, out=products[9])
        pooled = self.pool(products)
        memory.trust = self._trust(pooled)
        pooled *= memory.trust
        memory.curvature = pooled[:6].copy()
        memory.stray = np.square(pooled[6:9]).sum(0) / (pooled[:3].sum(0) + 1e-9)
        memory.pull = pooled[6:9] + np.einsum("abc,bc->ac", pooled[UNPACK], motion)
        return index, residual

    def _trust(self, pooled: Array) -> Array:
        """Each cell's weight: low where it fits badly or shows only noise, and capped where edges are strong."""
        texture, misfit = pooled[:3].sum(0), pooled[9]
        weight = _INDEPENDENCE / (misfit / self._area + FEATURE_NOISE**2)
        weight *= texture**2 / (texture**2 + (_NOISE_SLOPE * misfit) ** 2 + 1e-20)
        return self.emphasis * weight / (1 + _CELL_ERROR_MM**2 * weight * texture)

    def remember(self, memory: Memory, capacity: int) -> None:
        """Keep a slice. Past the capacity the oldest goes, unless it is among the deepest breaths."""
        self.memories.append(memory)
        self.fresh += 1
        while len(self.memories) > capacity:
            depth = np.array([abs(kept.weights[0]) for kept in self.memories])
            del self.memories[int(np.argmax(depth <= np.quantile(depth, 0.88)))]


class Residuals:
    """The mean residual of a plane's slices, carried back to where the tissue rests."""

    def __init__(self, plane: Plane) -> None:
        self._plane, self._shape = plane, plane.grid.shape[1:]
        self._places: list[Array] = []
        self._weights: list[Array] = []
        self._values: list[Array] = []

    def add(self, index: Array, residual: Array) -> None:
        """Count one slice, less so where its tissue came from outside the plane."""
        column, row = np.rint(index[:2]).astype(np.int32)
        inside = (column >= 0) & (column < self._shape[1]) & (row >= 0) & (row < self._shape[0])
        weight = inside / (1 + (index[2] * (1 / np.linalg.norm(self._plane.slab.to_index[2]))) ** 2)
        self._places.append((row * self._shape[1] + column) * inside)
        self._weights.append(weight)
        self._values.append(weight * residual)

    def mean(self) -> Array:
        """The mean at full resolution, drawn towards zero where few slices reached."""
        places, stride = np.concatenate(self._places), self._plane.features.stride

        def spread(values: list[Array]) -> Array:
            sums = np.bincount(places, np.concatenate(values), np.prod(self._shape)).reshape(self._shape)
            return cv2.GaussianBlur(sums.astype(np.float32), (0, 0), 0.45 * stride[0], sigmaY=0.45 * stride[1])

        return spread(self._values) / (spread(self._weights) + np.float32(1 / stride.prod()))
