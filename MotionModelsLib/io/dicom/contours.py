"""RTSTRUCT contours filled into masks, without needing the images that they were drawn on."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset

from ...errors import InputError
from ...geometry import LPS_TO_RAS, Array, Grid, Image
from .. import limits
from ..stored import reading
from .frames import is_dicom

logger = logging.getLogger(__name__)

_PIXEL_MM = (0.25, 2.0)
_PIXELS_ACROSS = 128
_SAME_PLANE_MM = 0.05


def read_contours(path: Path) -> list[tuple[str, Image]]:
    """The name and mask of each region that has closed contours. A contour inside another is a hole."""
    with reading(path, "RTSTRUCT"), warnings.catch_warnings(action="ignore"):
        dataset = pydicom.dcmread(path, force=True, stop_before_pixels=True) if is_dicom(path) else Dataset()
        if "StructureSetROISequence" not in dataset:
            raise InputError("is not a label map, a Slicer segmentation or an RTSTRUCT file")
        last: Any = dataset.get_item(max(dataset.keys()))
        if "ROIContourSequence" not in dataset or (last.is_raw and last.length > len(last.value or b"")):
            raise InputError("is truncated: it ends before its contours do")
        names = {int(item.ROINumber): str(item.get("ROIName", "")) for item in dataset.StructureSetROISequence}
        regions = [
            (names.get(int(item.ReferencedROINumber), ""), _polygons(item)) for item in dataset.ROIContourSequence
        ]
        regions = [(name, polygons) for name, polygons in regions if polygons]
        everything = [polygon for _, polygons in regions for polygon in polygons]
        masks = [(name, _fill(name, polygons, everything)) for name, polygons in regions]
        return [(name, mask) for name, mask in masks if mask.array.any()]


def _polygons(region: Dataset) -> list[Array]:
    polygons = []
    for contour in region.get("ContourSequence", []):
        if contour.ContourGeometricType in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR"):
            value = contour.get_item(0x30060050).value  # as bytes, which parse far faster than through pydicom
            numbers = value.strip(b" \0").split(b"\\") if isinstance(value, bytes) else value
            polygons.append(np.array(numbers, float).reshape(-1, 3) * LPS_TO_RAS)
    return [polygon for polygon in polygons if np.linalg.norm(_area(polygon)) > 1e-6]


def _area(polygon: Array) -> Array:
    """The polygon's normal, as long as its area."""
    return np.cross(polygon - polygon[0], np.roll(polygon, -1, 0) - polygon[0]).sum(0) / 2


def _plane_step(polygons: list[Array], normal: Array, fewest: int) -> float | None:
    """The distance between neighbouring contour planes, if there are at least ``fewest``."""
    levels = np.sort([polygon.mean(0) @ normal for polygon in polygons if np.ptp(polygon @ normal) < 0.5])
    gaps = np.diff(levels)[np.diff(levels) > _SAME_PLANE_MM]
    if len(gaps) + 1 < fewest:
        return None
    usual = np.quantile(gaps, 0.25, method="lower")
    return float(gaps.sum() / np.maximum(np.round(gaps / usual), 1).sum())


def _fill(name: str, polygons: list[Array], everything: list[Array]) -> Image:
    """Each contour stands for a slab as thick as the step between planes."""
    normal = max(map(_area, polygons), key=lambda area: float(area @ area))
    normal = normal / np.linalg.norm(normal) * np.sign(normal[np.abs(normal).argmax()])
    if any(np.ptp(polygon @ normal) > 0.5 for polygon in polygons):
        raise InputError(f"the contours of {name!r} do not lie in parallel planes")
    step = _plane_step(polygons, normal, 3) or _plane_step(everything, normal, 2)
    if step is None:
        logger.warning("the structure set has a single plane, so %r is taken to be 1 mm thick", name)
        step = 1.0
    across = np.cross(np.eye(3)[np.abs(normal).argmin()], normal)
    across /= np.linalg.norm(across)
    directions = np.column_stack([across, np.cross(normal, across), normal])
    local = np.concatenate(polygons) @ directions
    pixel = np.clip(np.ptp(local[:, :2], axis=0).max() / _PIXELS_ACROSS, *_PIXEL_MM)
    spacing = np.array([pixel, pixel, step])
    low = local.min(0) - spacing * [2.5, 2.5, 2]
    size = np.round((local.max(0) - low) / spacing).astype(int) + 3
    limits.check_image_size(f"structure {name!r}", size, 1)
    grid = Grid(tuple(size), directions @ low, directions * spacing)
    mask = np.zeros(grid.shape, np.uint8)
    levels = np.array([grid.ras_to_index(polygon.mean(0))[2] for polygon in polygons])
    for k in range(size[2]):
        nearest = levels[np.abs(levels - k).argmin()]
        if abs(nearest - k) <= 0.75:  # unevenly spaced planes fill the slabs nearest to them
            for at in np.flatnonzero(np.abs(levels - nearest) * step <= _SAME_PLANE_MM):
                mask[k] ^= _inside(grid.ras_to_index(polygons[at])[:, :2], mask.shape[1:])
    return Image(grid, mask)


def _inside(polygon: Array, shape: tuple[int, ...]) -> Array:
    """The pixel centres inside, by the even-odd rule. OpenCV's fill adds the outline, which inflates small targets."""
    (x0, y0), (x1, y1) = polygon.T, np.roll(polygon, -1, 0).T
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((y0 <= rows) != (y1 <= rows))
    crossing = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    flips = np.zeros(shape, np.uint8)
    np.add.at(flips, (row, np.ceil(crossing).astype(int)), 1)
    return np.cumsum(flips, 1, dtype=np.uint8) & 1
