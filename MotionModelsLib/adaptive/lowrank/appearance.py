"""What a plane looks like: the features that are compared, and the slab of anatomy around the plane at rest."""

import cv2
import numpy as np

from ...errors import InputError
from ...geometry import Array, Grid
from ...geometry.sampling import remap

_SAMPLE_MM = 2.8
_BACKGROUND = (5, 5)  # samples
_OFFSET = 0.15  # of the mean intensity
FEATURE_NOISE = 0.005
"""The least error that a feature is credited with."""
_MOST_SAMPLES = 20_000


class Features:
    """Turns a plane's pixels into a coarser, band-passed image that ignores gain and coil shading."""

    def __init__(self, grid: Grid) -> None:
        pixel = grid.spacing[:2]
        if min(grid.size[:2]) < 16 or min(pixel * grid.size[:2]) < 40:
            size = f"{grid.size[0]}×{grid.size[1]} pixels of {pixel[0]:.3g} mm"
            raise InputError(f"a slice of {size} is too small to track; each side needs 16 pixels and 40 mm")
        sample_mm = max(_SAMPLE_MM, np.sqrt(np.prod(pixel * grid.size[:2]) / _MOST_SAMPLES))
        self.stride = np.maximum(np.round(sample_mm / pixel), 1).astype(int)
        self.columns, self.rows = (np.arange(0, n, step) for n, step in zip(grid.size, self.stride, strict=False))
        self._pick = np.s_[:: self.stride[1], :: self.stride[0]]
        sigmas = np.maximum(0.5 * self.stride, 0.6)
        self._kernels = [cv2.getGaussianKernel(2 * round(2.2 * s) + 1, s, cv2.CV_32F) for s in sigmas]

    def of_frame(self, pixels: Array) -> Array | None:
        """The features of a slice, or None if it is blank or holds values that are not numbers."""
        smooth = self._smooth(pixels)[self._pick].copy()
        mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(smooth))
        if not deviation > 1e-3 * abs(mean) or not mean > 0:
            return None
        compressed = _compress(smooth, mean)
        compressed -= _background(compressed)
        return compressed

    def of_layers(self, layers: Array) -> Array:
        """The features of each layer of a slab, at full resolution, scaled by the middle one's brightness."""
        scale = max(float(layers[len(layers) // 2].mean()), 1e-12)
        enlarge = np.array([[1 / self.stride[0], 0, 0], [0, 1 / self.stride[1], 0]])
        flags, features = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, []
        for layer in layers:
            compressed = _compress(self._smooth(layer), scale)
            background = _background(compressed[self._pick].copy())
            size = layer.shape[::-1]
            features.append(compressed - cv2.warpAffine(background, enlarge, size, None, flags, cv2.BORDER_REPLICATE))
        return np.array(features)

    def corrected(self, pixels: Array, change: Array) -> Array:
        """Pixels whose features have changed by about ``change``, which is at full resolution."""
        scale = float(pixels.mean())
        return np.maximum(pixels + 2 * scale * _compress(self._smooth(pixels), scale) * change, 0)

    def _smooth(self, pixels: Array) -> Array:
        return cv2.sepFilter2D(np.asarray(pixels, np.float32), cv2.CV_32F, self._kernels[0], self._kernels[1])


def _background(coarse: Array) -> Array:
    return cv2.blur(cv2.blur(coarse, _BACKGROUND), _BACKGROUND)


def _compress(values: Array, scale: float) -> Array:
    """A square root keeps bright fat from outvoting soft tissue; its offset keeps dark noise from doing so."""
    values *= np.float32(1 / scale)
    np.maximum(values, 0, out=values)
    values += _OFFSET
    return np.sqrt(values, out=values)


def thumbnail(features: Array) -> Array:
    """A small unit vector, whose product with another says how alike two slices are."""
    rows, columns = (n // 3 for n in features.shape)
    small = cv2.resize(features[: 3 * rows, : 3 * columns], (columns, rows), interpolation=cv2.INTER_AREA).ravel()
    return small / (float(small @ small) + 1e-12) ** 0.5


class Slab:
    """Features of the anatomy at rest in an odd number of layers, the middle one being the plane itself.

    Positions are column, row and layers from the middle. ``to_index`` turns RAS vectors into those steps.
    """

    def __init__(self, grid: Grid, layers: Array, layer_mm: float) -> None:
        self.to_index = np.linalg.inv(np.column_stack([grid.axes[:, :2], grid.normal * layer_mm])).astype(np.float32)
        self.layers = len(layers)
        self._reach, self._rows = len(layers) // 2, layers.shape[1]
        self._last = np.array(grid.size[:2], np.float32) - 1
        padded = np.concatenate([layers[:1], layers, layers[-1:]])
        across = (padded[2:] - padded[:-2]) * 0.5
        tall = layers.reshape(-1, layers.shape[2])
        slopes = [np.gradient(layers, axis=axis).reshape(tall.shape) for axis in (2, 1)]
        self._tall = cv2.merge([tall, *slopes, across.reshape(tall.shape)])

    def sample(self, index: Array) -> Array:
        """Rows of value and of its slopes along the three axes, at ``(3, n)`` positions.

        Slopes are zero where a position has left the image. Between layers the value is a Catmull-Rom spline, whose
        slope at the plane does not contain the plane's own noise, so that noise cannot pose as motion.
        """
        x, y = index[0], np.minimum(np.maximum(index[1], 0), self._last[1])
        inside = (y == index[1]) & (x >= 0) & (x <= self._last[0])
        if self._reach == 0:
            values = np.ascontiguousarray(remap(self._tall, x, y).T)
        else:
            values = self._between_layers(x, y, index[2])
        values[1:] *= inside
        return values

    def _between_layers(self, x: Array, y: Array, layer: Array) -> Array:
        t = np.minimum(np.maximum(layer + self._reach, 0), 2 * self._reach - 1e-4)
        below = np.floor(t)
        t -= below
        y = y + below * self._rows
        low = np.ascontiguousarray(remap(self._tall, x, y).T)
        rise = remap(self._tall, x, y + self._rows).T - low
        bend = (low[3] - rise[0]) * (1 - 2 * t) - rise[3] * t
        rise[0] += bend * (1 - t)
        rise *= t
        low += rise
        return low
