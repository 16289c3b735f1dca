"""Finding and removing the places where a trilinear field turns tissue inside out."""

from collections.abc import Iterable
from itertools import product

import numpy as np
from scipy import ndimage

from .grid import Array, Grid

_SAFE, _LEAST = 0.3, 0.05  # volume ratios
_MOST_ATTEMPTS = 120  # after which only the mean shift is left
_CORNERS = tuple(product((0, 1), repeat=3))


def least_ratio(positions: Array, corners: Iterable[tuple[int, ...]] = _CORNERS) -> Array:
    """Each cell's least Jacobian determinant at these of its corners, from mapped indices ``(3, k, j, i)``."""
    along_k, along_j, along_i = (np.diff(positions, axis=axis) for axis in (1, 2, 3))
    ends, ratios = (slice(None, -1), slice(1, None)), []
    for k, j, i in ([ends[end] for end in corner] for corner in corners):
        a, b, c = along_i[:, k, j], along_j[:, k, :, i], along_k[:, :, j, i]
        ratios.append(sum(a[n] * (b[n - 2] * c[n - 1] - b[n - 1] * c[n - 2]) for n in range(3)))
    return np.minimum.reduce(ratios)


def unfolded(grid: Grid, vectors: Array) -> Array:
    """RAS vectors ``[k, j, i, 3]``, smoothed around any cell that folds until none does. Most need no change.

    Two opposite corners of every cell are looked at first, and all eight only around cells that are much compressed.
    """
    if min(grid.size) < 2:
        return vectors
    rest = np.indices(grid.shape, np.float32)[::-1]
    steps = (grid.inverse_axes.astype(np.float32) @ vectors.reshape(-1, 3).T).reshape(rest.shape)
    doubtful = np.nonzero(least_ratio(rest + steps, (_CORNERS[0], _CORNERS[-1])) < _SAFE)
    for attempt in range(_MOST_ATTEMPTS if doubtful[0].size else 0):
        reach = 1 + attempt // 3
        box = tuple(slice(max(cells.min() - reach - 2, 0), cells.max() + reach + 4) for cells in doubtful)
        part = steps[:, *box]
        folded = least_ratio(rest[:, *box] + part) < _LEAST
        if not folded.any():
            return (np.moveaxis(steps, 0, -1) @ grid.axes.T).astype(np.float32) if attempt else vectors
        nodes = ndimage.maximum_filter(np.pad(folded, (0, 1)), 2 * reach)
        part[:, nodes] = ndimage.uniform_filter(part, (1, 3, 3, 3), mode="nearest")[:, nodes]
        doubtful = tuple(cells + side.start for cells, side in zip(np.nonzero(folded), box, strict=True))
    return np.broadcast_to(vectors.mean((0, 1, 2)), vectors.shape).copy() if doubtful[0].size else vectors
