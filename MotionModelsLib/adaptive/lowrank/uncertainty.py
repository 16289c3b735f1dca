"""The 95% radius: maps of where the model is weak, each weighted by what the present slice makes of that weakness.

The squared radius is a sum of terms. Their sizes were fitted by quantile regression to errors on simulated and real
streams, and are the same for all data.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from ...geometry import Array, Sampler
from .locating import Fit
from .smoothness import Modes

_FAR_MM = 60.0
_EDGE_MM = 4.0
SIZES = np.array([0.05, 0.1, 5.0, 0.08, 0.15, 0.07, 1.1, 0.014, 0.3, 1.0, 1.0])


class Uncertainty:
    """``shown`` and ``stray`` are per node: how well slices show its motion, and that times their unexplained motion².

    ``crossed`` marks nodes that a plane passes. ``error_share`` is the modes' remaining error from too little
    learning, as a share of the motion. ``stacked`` says whether motion across the planes can be seen.
    """

    def __init__(self, modes: Modes, shown: Array, stray: Array, crossed: Array, error_share: float, stacked: bool) -> None:
        grid = modes.grid
        values = modes.values.reshape(*grid.shape, 3, -1)
        shown, stray, crossed = (array.reshape(grid.shape) for array in (shown, stray, crossed))
        first = np.ascontiguousarray(np.moveaxis(values[..., 0], -1, 0))
        travel = np.square(first).sum(0)
        self.travel_mm = float(np.quantile(travel, 0.95)) ** 0.5
        self._error_share, self._stacked = error_share, stacked
        edges = sum(np.square(slope).sum(0) for slope in np.gradient(first, *grid.spacing[::-1].tolist(), axis=(1, 2, 3)))
        usual = np.quantile(shown[shown > 0], 0.75) if shown.any() else 1.0

        def far(near: Array) -> Array:
            distance = ndimage.distance_transform_edt(~near, grid.spacing[::-1]) if near.any() else 0 * travel
            return self.travel_mm**2 * distance**2 / (distance**2 + _FAR_MM**2)

        minor = values[..., 1:-1].reshape(*grid.shape, -1)
        maps = [
            ndimage.maximum_filter(edges, 2) * _EDGE_MM**2,
            np.einsum("...n,...n->...", minor, minor),
            far(shown > 0.15 * usual),
            far(crossed),
            ndimage.uniform_filter(stray, 5) / (ndimage.uniform_filter(shown, 5) + 1e-3 * usual),
        ]
        self._maps = Sampler(grid, np.maximum(np.stack(maps, -1), 0))

    def terms(self, fit, surprise):
        depth, *minor = fit.weights[:-1].tolist()
        deep, odd, travel = depth * depth, sum(weight * weight for weight in minor) / len(minor), self.travel_mm**2
        return np.array([1, odd, deep, odd, deep, deep, 1, deep * travel * (not self._stacked), 100 * surprise, self._error_share**2 * travel * deep, self._error_share])

    def of(self, fit: Fit, surprise: float) -> Callable[[Array], Array]:
        """The radius of one slice's estimate. ``surprise`` is how much its misfit exceeds the usual."""
        t = self.terms(fit, surprise) * SIZES
        scales, base = t[2:7].astype(np.float32), float(t[:2].sum() + t[7:].sum())
        f = lambda points: np.sqrt(self._maps(points) @ scales + base)
        f.raw = self._maps, t / SIZES
        return f
