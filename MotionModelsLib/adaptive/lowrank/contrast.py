"""Gives a reference of another contrast the look of the stream, while its anatomy stays where it is."""

from collections.abc import Sequence

import cv2
import numpy as np

from ...geometry import Array, Grid
from ...registration.flow import agreement, slice_flow, to_grey, warp

_SAME_CONTRAST = 0.88  # the least agreement with the reference, as a share of that between slices
_WINDOW_MM, _REACH_MM = 4.0, 9.0


def differs(plane: Grid, given: Array, slices: Sequence[Array]) -> bool:
    """Whether a plane's slices resemble each other clearly more than they resemble the reference."""
    pixel_mm = float(plane.spacing[:2].mean())
    rest, first, second = (to_grey(pixels) for pixels in (given, slices[0], slices[-1]))

    def alike(fixed: Array, moving: Array) -> float:
        return agreement(fixed, moving, slice_flow(fixed, moving, pixel_mm), pixel_mm)

    return max(alike(rest, first), alike(rest, second)) < _SAME_CONTRAST * alike(first, second)


def matched(plane: Grid, given: Array, slices: Sequence[Array]) -> Array:
    """The slices' mean, once aligned with the reference by their edges, whichever side of an edge is brighter."""
    pixel_mm = float(plane.spacing[:2].mean())

    def edges(pixels: Array) -> Array:
        return to_grey(np.hypot(*np.gradient(_blur(plane, to_grey(pixels).astype(np.float32), 1.5))))

    flows = [slice_flow(edges(given), edges(pixels), pixel_mm) for pixels in slices]
    nearness = [1 / (np.square(flow * pixel_mm).mean() + 1) for flow in flows]
    aligned = [warp(pixels.astype(np.float32), flow, cubic=True) for pixels, flow in zip(slices, flows, strict=True)]
    return realigned(plane, given, np.average(aligned, 0, nearness).astype(np.float32))


def realigned(plane: Grid, given: Array, image: Array) -> Array:
    """An image that nearly lies on the reference, moved onto it by local correlation of either sign."""
    greys = (to_grey(pixels).astype(np.float32) for pixels in (given, image))
    fixed, moving = (_blur(plane, grey, 1.5) - _blur(plane, grey, _WINDOW_MM) for grey in greys)
    power, flow = _blur(plane, fixed * fixed, _WINDOW_MM) + 0.1, np.zeros((*given.shape, 2), np.float32)
    for _ in range(3):
        moved = warp(moving, flow, cubic=True)
        residual = _blur(plane, fixed * moved, _WINDOW_MM) / power * fixed - moved
        weight = 1 / (_blur(plane, residual * residual, _WINDOW_MM) + 0.1)
        dy, dx = np.gradient(moved)
        pairs = (dx, dx), (dx, dy), (dy, dy), (dx, residual), (dy, residual)
        xx, xy, yy, x, y = (_blur(plane, weight * a * b, _REACH_MM) for a, b in pairs)
        xx, yy = xx + 0.05, yy + 0.05
        flow += np.dstack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy)[..., None]
    return warp(image, flow, cubic=True)


def _blur(plane: Grid, values: Array, sigma_mm: float) -> Array:
    return cv2.GaussianBlur(values, (0, 0), sigma_mm / plane.spacing[0], sigmaY=sigma_mm / plane.spacing[1])
