"""The 95% radius: maps of where the model is weak, each weighted by what the present slice makes of that weakness.

The squared radius is a sum of terms. Their sizes were fitted by quantile regression to the errors on simulated and
real streams, and are the same for all data.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from ...geometry import Array, Grid, Sampler
from .locating import Fit
from .model import Model

_FAR_MM = 60.0
_MAP_SIZES = (85.0, 0.05, 0.24, 0.09, 2.7)  # in the order of _maps
_FLOOR_MM2, _ODD_MM2, _SURPRISE_MM2 = 0.03, 0.06, 90.0
_UNSEEN_SHARE = 0.135  # of the travel, for motion across a lone plane; planes that cross see part of it
_RESTS_SHARE = 0.25  # of the travel, for planes that each found their own exhale, and targets drawn on one of them
_SHIFT_SHARE, _APART_SHARE = 0.13, 0.16  # of a bulk shift, and of how far exhale lies from the reference
_YOUNG_MM2 = 0.7
_MARGIN = 1.05  # for breathing that is harder than any that the sizes were fitted to


class Uncertainty:
    """A model's maps of weakness. ``travel_mm`` is the organs' motion per unit of depth, the first weight."""

    def __init__(self, model: Model) -> None:
        grid = model.modes.grid
        self.travel_mm = float(np.quantile(np.linalg.norm(model.modes.values[..., 0], axis=1), 0.95)) + 1e-3
        self._maps = Sampler(grid, np.maximum(np.stack(_maps(model, self.travel_mm), -1), 0) * _MAP_SIZES)
        stacked = any(plane.slab.layers > 1 for plane in model.planes)
        self._per_depth = self.travel_mm**2 * (
            2 * model.error_share**2 + (0 if stacked else _UNSEEN_SHARE**2 / max(len(model.planes), 1))
        )
        self._displaced = (2.8 * model.modes.apart_mm / self.travel_mm) ** 2  # drift strains edges as depth does
        shifted = _SHIFT_SHARE**2 * float(model.shift @ model.shift) + (_APART_SHARE * model.modes.apart_mm) ** 2
        self._floor = _FLOOR_MM2 + _YOUNG_MM2 * model.error_share + shifted
        if not model.anchored and len(model.planes) > 1:
            self._floor += (_RESTS_SHARE * self.travel_mm) ** 2

    def of(self, fit: Fit, surprise: float) -> Callable[[Array], Array]:
        """The radius of one slice's estimate. ``surprise`` is how far its misfit exceeds the usual."""
        depth, *minor = fit.weights[:-1].tolist()
        deep, odd = depth * depth + self._displaced, sum(weight * weight for weight in minor) / len(minor)
        scales = np.array([deep, odd, deep, deep, 1], np.float32)
        everywhere = self._floor + self._per_depth * deep + _ODD_MM2 * odd + _SURPRISE_MM2 * surprise
        return lambda points: _MARGIN * np.sqrt(self._maps(points) @ scales + everywhere)


def _maps(model: Model, travel_mm: float) -> list[Array]:
    """Sliding edges, the minor modes' size, remoteness from texture and from planes, and motion left unexplained."""
    grid = model.modes.grid
    values = model.modes.values.reshape(*grid.shape, 3, -1)
    sums = np.zeros((len(model.modes.values), 3), np.float32)
    for plane in model.planes:
        if plane.memories:
            sums += model.sampling(plane).T @ np.c_[plane.evidence(), plane.stray(), np.ones(plane.cell_count, "f4")]
    shown, stray, crossed = sums.T.reshape(3, *grid.shape)
    usual = np.quantile(shown[shown > 0], 0.75) if shown.any() else 1.0
    slopes = np.gradient(np.moveaxis(values[..., 0], -1, 0).copy(), *grid.spacing[::-1].tolist(), axis=(1, 2, 3))
    minor = values[..., 1:-1].reshape(*grid.shape, -1)
    return [
        ndimage.maximum_filter(sum(np.square(slope).sum(0) for slope in slopes), 2),
        np.einsum("...n,...n->...", minor, minor),
        travel_mm**2 * _remoteness(grid, shown > 0.15 * usual),
        travel_mm**2 * _remoteness(grid, crossed > 0.2),
        ndimage.uniform_filter(stray, 5) / (ndimage.uniform_filter(shown, 5) + 1e-3 * usual),
    ]


def _remoteness(grid: Grid, near: Array) -> Array:
    """From zero at the marked nodes to one far from them."""
    if not near.any():
        return np.zeros(grid.shape)
    squared = np.square(ndimage.distance_transform_edt(~near, grid.spacing[::-1]))
    return squared / (squared + _FAR_MM**2)
