"""Fast trilinear sampling, built on OpenCV's 2D ``remap``."""

import math
from functools import lru_cache

import cv2
import numpy as np

from .grid import Array, Grid

_REMAP_LIMIT = 32000  # remap refuses images with 2**15 or more rows or columns
_ROW = 4096


def remap(image: Array, x: Array, y: Array) -> Array:
    """Bilinear samples ``(n, channels)`` of a float32 image at ``n`` float32 positions. Edge values persist."""
    count = len(x)
    if count == 0:
        return np.empty((0, *(image.shape[2:] or (1,))), np.float32)
    if count > _REMAP_LIMIT and count % _ROW:
        x, y = (np.pad(values, (0, -count % _ROW)) for values in (x, y))
    shape = (1, count) if count <= _REMAP_LIMIT else (-1, _ROW)
    samples = cv2.remap(image, x.reshape(shape), y.reshape(shape), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return samples.reshape(len(x), -1)[:count]


class Sampler:
    """Samples a ``(k, j, i)`` or ``(k, j, i, channels)`` array in float32. Edge values persist outside the grid.

    The planes lie side by side in one 2D image, so that two calls of ``remap`` give a trilinear sample. OpenCV 4
    rounds positions in a plane to 1/32 voxel.
    """

    def __init__(self, grid: Grid, array: Array) -> None:
        self.grid, self._value_shape = grid, array.shape[3:]
        planes, rows, columns = grid.shape
        self._per_stack = min(planes, max(_REMAP_LIMIT // rows, 1))
        stacks = -(-planes // self._per_stack)
        self._values = values = np.ascontiguousarray(array, np.float32).reshape(planes, rows, columns, -1)
        if stacks > 1:
            values = np.pad(values, [(0, stacks * self._per_stack - planes), (0, 0), (0, 0), (0, 0)])
        tiles = values.reshape(stacks, self._per_stack * rows, columns, -1).swapaxes(0, 1)
        self._mosaic = np.ascontiguousarray(tiles).reshape(self._per_stack * rows, stacks * columns, -1)
        self._last = np.array(grid.size, np.float32)[:, None] - 1
        self._to_index = grid.inverse_axes.astype(np.float32)
        self._offset = (grid.inverse_axes @ grid.origin).astype(np.float32)[:, None]

    def __call__(self, points: Array) -> Array:
        """Values at ``(..., 3)`` RAS positions."""
        points = np.asarray(points, np.float32)
        index = self._to_index @ points.reshape(-1, 3).T
        index -= self._offset
        return self.at_index(index).reshape(points.shape[:-1] + self._value_shape)

    def on_grid(self, grid: Grid) -> Array:
        """Values at every voxel of a grid. Where its planes are parallel to planes of ours, no positions are built."""
        steps, first = self.grid.inverse_axes @ grid.axes, self.grid.ras_to_index(grid.origin)
        across = int(np.abs(steps[:, 2]).argmax())
        within = [axis for axis in range(3) if axis != across]
        drift = np.abs(steps[across, :2]) @ grid.size[:2] + np.abs(steps[within, 2]).sum() * grid.size[2]
        if drift > 1e-3 or self._values.shape[3] > 4 or max(*grid.size, *self.grid.size) > _REMAP_LIMIT:
            return self(grid.points())
        planes = np.moveaxis(self._values, 2 - across, 0)
        places = np.clip(first[across] + steps[across, 2] * np.arange(grid.size[2]), 0, len(planes) - 1)
        matrix, flags = np.c_[steps[within, :2], first[within]], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

        @lru_cache(2)
        def plane(k: int) -> Array:
            return cv2.warpAffine(planes[k], matrix, grid.size[:2], None, flags, cv2.BORDER_REPLICATE)

        values = np.empty((*grid.shape, self._values.shape[3]), np.float32)
        for out, place in zip(values, places.tolist(), strict=True):
            cv2.addWeighted(plane(int(place)), 1 - place % 1, plane(math.ceil(place)), place % 1, 0, out)
        return values.reshape(grid.shape + self._value_shape)

    def at_index(self, index: Array) -> Array:
        """Values ``(n, channels)`` at ``(3, n)`` float32 indices, whose rows are i, j and k."""
        i, j, k = np.minimum(np.maximum(index, 0), self._last)
        if self.grid.size[2] == 1:
            return remap(self._mosaic, i, j)
        below = np.minimum(np.floor(k), self._last[2] - 1)
        low, high = self._in_plane(i, j, below), self._in_plane(i, j, below + 1)
        high -= low
        high *= (k - below)[:, None]
        high += low
        return high

    def _in_plane(self, i: Array, j: Array, k: Array) -> Array:
        columns, rows, planes = self.grid.size
        if self._per_stack < planes:
            stack, k = np.divmod(k, self._per_stack)
            i = i + stack * columns
        return remap(self._mosaic, i, j + k * rows)
