"""What a few modes cannot hold: one local least-squares step, from the fitted motion, within the slice itself.

It is worth its time only for a lone plane. Among several, most tissue is far from the latest slice.
"""

from dataclasses import dataclass

import numpy as np

from ...geometry import Array, Grid
from ...geometry.sampling import remap
from .appearance import FEATURE_NOISE
from .plane import Plane

_WINDOW_MM, _REACH_MM, _LARGEST_MM = 7.0, 20.0, 6.0
_STIFFNESS = 0.01  # per mm², relative to the misfit


@dataclass(frozen=True, eq=False)
class Detail:
    """RAS vectors ``[j, i, 3]`` on a plane's lattice, which fade with distance from the plane."""

    lattice: Grid
    vectors: Array

    def __call__(self, points: Array) -> Array:
        """The vectors at ``(..., 3)`` positions."""
        i, j, k = np.ascontiguousarray(self.lattice.ras_to_index(points).reshape(-1, 3).T, np.float32)
        fade = np.exp(k * k * np.float32(-0.5 * (self.lattice.spacing[2] / _REACH_MM) ** 2))
        return (remap(self.vectors, i, j) * fade[:, None]).reshape(np.shape(points))


def _window(samples_mm: Array, cells_mm: Array) -> Array:
    weights = np.exp(-0.5 * ((cells_mm[:, None] - samples_mm) / _WINDOW_MM) ** 2)
    return (weights * (weights > 1e-4) / weights.sum(1, keepdims=True)).astype(np.float32)


class Refiner:
    """Finds a plane's :class:`Detail`. ``modes`` is ``(cells, 3, modes)``."""

    def __init__(self, plane: Plane, modes: Array) -> None:
        self._plane, self._slab, grid, lattice = plane, plane.slab, plane.grid, plane.lattice
        self._modes = plane.steps(modes).reshape(modes.shape[2], -1)
        first = grid.ras_to_index(lattice.origin) * grid.spacing
        across, self._down = (
            _window(samples * grid.spacing[axis], first[axis] + np.arange(lattice.size[axis]) * lattice.spacing[axis])
            for axis, samples in enumerate((plane.features.columns, plane.features.rows))
        )
        self._across = across.T.copy()
        self._stiffness = (_STIFFNESS * grid.spacing[:2] ** 2).astype(np.float32)[:, None, None]
        self._to_ras = (grid.axes[:, :2].T / _LARGEST_MM).astype(np.float32)

    def detail(self, features: Array, weights: Array, passes: int) -> Detail:
        """Lucas-Kanade in a Gaussian window, from the motion of these weights."""
        index = (weights @ self._modes).reshape(3, -1) + self._plane.rest
        steps = self._step(features, index)
        for _ in range(passes - 1):
            moved = index.copy()
            moved[:2] += self._plane.spread(steps.reshape(2, -1))
            steps += self._step(features, moved)
        return Detail(self._plane.lattice, np.tanh(steps.transpose(1, 2, 0) @ self._to_ras) * np.float32(_LARGEST_MM))

    def _step(self, features: Array, index: Array) -> Array:
        """Steps ``(2, j, i)`` in pixels at the cells. The worse a neighbourhood fits, the less it is moved."""
        sampled = self._slab.sample(index)
        rows = sampled[:3]
        rows[0] = self._plane.residual(features, sampled[0])
        products = np.empty((6, rows.shape[1]), np.float32)
        np.multiply(rows, rows, out=products[:3])
        np.multiply(rows[1:], rows[0], out=products[3:5])
        np.multiply(rows[1], rows[2], out=products[5])
        sums = self._down @ (products.reshape(-1, len(self._across)) @ self._across).reshape(6, len(features), -1)
        diagonal = sums[1:3] + self._stiffness * (sums[0] + np.float32(FEATURE_NOISE**2))
        return (diagonal[::-1] * sums[3:5] - sums[5] * sums[4:2:-1]) / (diagonal[0] * diagonal[1] - sums[5] * sums[5])
