"""In-plane registration of two slices by dense inverse search (Kroeger et al. 2016), and how well they then agree."""

import cv2
import numpy as np

from ..geometry import Array

_SMALLEST_SIDE = 64  # OpenCV's pyramid needs room for its patches
_SMOOTHING_MM = 4.0


def to_grey(pixels: Array) -> Array:
    """A finite 2D slice as bytes, whatever its gain. The square root lifts dark lung towards bright fat."""
    values = np.asarray(pixels, np.float32)
    root = np.sqrt(values - values.min())
    return cv2.convertScaleAbs(root, alpha=80 / max(float(root.mean()), 1e-20))


def has_anatomy(grey: Array) -> bool:
    """Whether the slice is more than a constant or noise: pixels three apart must resemble each other."""
    centred = grey.astype(np.float32) - np.float32(grey.mean())
    return bool(np.vdot(centred[3:, 3:], centred[:-3, :-3]) > 0.2 * np.vdot(centred, centred))


def slice_flow(fixed: Array, moving: Array, pixel_mm: float) -> Array:
    """``(rows, columns, 2)`` steps along i and j, in pixels, such that ``fixed(x) ≈ moving(x + flow(x))``.

    Both slices come from :func:`to_grey` and have one shape.
    """
    rows, columns = fixed.shape
    padding = [(0, max(_SMALLEST_SIDE - side, 0)) for side in fixed.shape]
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(int(pixel_mm < 2.2))
    search.setVariationalRefinementIterations(10)
    search.setVariationalRefinementAlpha(40)
    flow = search.calc(np.pad(fixed, padding, "edge"), np.pad(moving, padding, "edge"), np.empty(0, np.float32))
    return cv2.GaussianBlur(flow, (0, 0), _SMOOTHING_MM / pixel_mm)[:rows, :columns]


def warp(moving: Array, flow: Array, *, cubic: bool = False) -> Array:
    """``moving(x + flow(x))``."""
    j, i = np.indices(flow.shape[:2], np.float32)
    method = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    return cv2.remap(moving, i + flow[..., 0], j + flow[..., 1], method, borderMode=cv2.BORDER_REPLICATE)


def agreement(fixed: Array, moving: Array, flow: Array, pixel_mm: float) -> float:
    """The correlation of the slices' fine detail after registration. Outlines of two people agree; vessels do not."""
    first, second = _detail(fixed, pixel_mm), _detail(warp(moving, flow), pixel_mm)
    return float(np.vdot(first, second) / (np.sqrt(np.vdot(first, first)) * np.sqrt(np.vdot(second, second)) + 1e-6))


def _detail(grey: Array, pixel_mm: float) -> Array:
    """A band-pass whose strong edges are clipped, so that they do not outweigh everything else."""
    values = grey.astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(values, (0, 0), sigma_mm / pixel_mm) for sigma_mm in (2.0, 4.0))
    return np.clip(fine - coarse, -4, 4)
