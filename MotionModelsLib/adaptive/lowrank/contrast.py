"""Gives a reference of another contrast the look of the stream, while its edges stay where they are."""

from collections.abc import Sequence

import cv2
import numpy as np

from ...geometry import Array, Grid
from ...registration.flow import agreement, slice_flow, to_grey
from .tuning import T


def warp(image, flow):
    j, i = np.indices(image.shape, np.float32)
    return cv2.remap(image, i + flow[..., 0], j + flow[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def differs(plane: Grid, given: Array, slices: Sequence[Array]) -> bool:
    """Whether a plane's slices resemble each other clearly more than they resemble the reference."""
    pixel_mm = float(plane.spacing[:2].mean())
    rest, first, second = (to_grey(pixels) for pixels in (given, slices[0], slices[-1]))

    def alike(fixed: Array, moving: Array) -> float:
        return agreement(fixed, moving, slice_flow(fixed, moving, pixel_mm), pixel_mm)

    a, b = max(alike(rest, first), alike(rest, second)), alike(first, second)
    if T.debug: print(round(a / b, 2), end=" ")
    return a < T.differs * b


def matched(plane: Grid, given: Array, slices: Sequence[Array]) -> Array:
    """The reference in the slices' contrast. They are aligned with it by their edges, whichever side is brighter."""
    pixel_mm = float(plane.spacing[:2].mean())
    edges = _edges(given, pixel_mm)
    flows = [slice_flow(edges, _edges(pixels, pixel_mm), pixel_mm) for pixels in slices]
    nearness = [1 / (np.square(flow * pixel_mm).mean() + 1) for flow in flows]
    aligned = [warp(np.asarray(pixels, np.float32), flow) for pixels, flow in zip(slices, flows, strict=True)]
    return realigned(plane, given, np.average(aligned, 0, nearness).astype(np.float32))


def realigned(plane: Grid, given: Array, image: Array) -> Array:
    """An image that nearly lies on the reference, moved onto it by local correlation of either sign."""

    def blur(values: Array, sigma_mm: float) -> Array:
        return cv2.GaussianBlur(values, (0, 0), sigma_mm / plane.spacing[0], sigmaY=sigma_mm / plane.spacing[1])

    def detail(pixels: Array) -> Array:
        grey = to_grey(pixels).astype(np.float32)
        return blur(grey, 1.5) - blur(grey, 4.0)

    fixed, moving, flow = detail(given), detail(image), np.zeros((*given.shape, 2), np.float32)
    power = blur(fixed * fixed, T.g_win) + 0.1
    for _ in range(3):
        moved = warp(moving, flow)
        residual = blur(fixed * moved, T.g_win) / power * fixed - moved
        dy, dx = np.gradient(moved)
        weight = 1 / (blur(residual * residual, T.g_win) + 0.1)
        xx, xy, yy, x, y = (blur(weight * a * b, T.g_reach) for a, b in ((dx, dx), (dx, dy), (dy, dy), (dx, residual), (dy, residual)))
        xx, yy = xx + 0.05, yy + 0.05
        flow += np.dstack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy)[..., None]
    return warp(image, flow)


def _edges(pixels: Array, pixel_mm: float) -> Array:
    smooth = cv2.GaussianBlur(to_grey(pixels).astype(np.float32), (0, 0), 1.5 / pixel_mm)
    return to_grey(np.hypot(*np.gradient(smooth)))
