"""Local correlation: a similarity that ignores shading and local changes of contrast."""

import numpy as np

from ..geometry import Array, Image
from .separable import along_axes, coarser, resampling, transposed


class LocalCorrelation:
    """The mean correlation with ``fixed`` in Gaussian windows, over voxels weighted by ``weight``.

    Windows are centred on a coarser lattice, which makes them cheap. Where the contrast in a window is below
    ``noise``, on a scale of 0 to 1, it counts as flat and pulls in no direction.
    """

    def __init__(self, fixed: Image, weight: Array, window_mm: float, noise: float) -> None:
        self._pool = resampling(fixed.grid, coarser(fixed.grid, 1.5 * window_mm), window_mm)
        self._spread = transposed(self._pool)
        self._fixed, self._weight, self._floor = fixed.array, np.asarray(weight, np.float32), np.float32(noise**2)
        moments = np.stack([self._weight, self._weight * fixed.array, self._weight * fixed.array**2])
        mass, total, squares = along_axes(moments, self._pool)
        self._mass = mass + np.float32(1e-6)
        self._total = float(self._mass.sum())
        self._mean = total / self._mass
        self._variance = np.maximum(squares / self._mass - self._mean**2, 0) + self._floor

    def __call__(self, values: Array) -> tuple[float, Array]:
        """The similarity of ``[k, j, i]`` values on the fixed grid, and its derivative by each of them."""
        moments = np.empty((3, *values.shape), np.float32)
        np.multiply(values, self._weight, out=moments[0])
        np.multiply(moments[0], values, out=moments[1])
        np.multiply(moments[0], self._fixed, out=moments[2])
        mean, squares, products = along_axes(moments, self._pool) / self._mass
        variance = np.maximum(squares - mean**2, 0) + self._floor
        by_fixed = 1 / np.sqrt(variance * self._variance)
        correlation = (products - mean * self._mean) * by_fixed
        by_value = -correlation / variance
        terms = np.stack([by_fixed, by_value, -by_fixed * self._mean - by_value * mean]) / np.float32(self._total)
        slope, own, offset = along_axes(terms, self._spread)
        slope *= self._fixed
        slope += own * values
        slope += offset
        slope *= self._weight
        return float((correlation * self._mass).sum(dtype=float)) / self._total, slope
