"""NRRD, MetaImage and NIfTI files that hold a slice, a volume, or a series of either."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from ..errors import InputError
from ..geometry import Array, Grid
from . import cells, limits, nrrd, plus
from .stored import StoredImage, StoredSeries, latest, reading

_NOT_SCALAR = "holds colours or vectors, not one value per voxel"


def open_image_file(path: Path) -> StoredSeries:
    """Read and check the header. The series has one image, or one for each step along a time or list axis."""
    with reading(path, "an image"):
        if path.name.lower().endswith(".nrrd"):
            header = nrrd.read_header(path)
            if header.is_plain and (header.is_patient_space or plus.is_plus(header.fields)):
                return _open_nrrd(header)
        from .itk_files import ItkFile  # SimpleITK is slow to import, and most folders of slices do not need it

        file = ItkFile(path)
        if plus.is_plus(file.fields):
            return _open_plus(path, file.fields, file.size, file.spacing, partial(_item, file.values, 0))
        grid = file.grid()
        if file.components > 1 and "list" in file.fields.get("kinds", ""):
            return _listed(path, file.fields, grid, file.components, partial(_item, file.values, -1))
        if file.components > 1:
            raise InputError(_NOT_SCALAR)
        if len(file.size) < 4:
            return StoredSeries([StoredImage(path, grid, partial(_shaped, file.values, grid))])
        return StoredSeries(_items(path, grid, file.size[3], partial(_item, file.values, 0)), *file.times())


def _item(load: Callable[[], Array], axis: int, at: int) -> Array:
    return np.moveaxis(latest(load), axis, 0)[at].copy()


def _shaped(load: Callable[[], Array], grid: Grid) -> Array:
    return load().reshape(grid.shape)


def _items(path: Path, grid: Grid, count: int, load: Callable[[int], Array]) -> list[StoredImage]:
    if count > limits.MAX_FRAMES:
        raise InputError(f"has {count} frames, over the limit of {limits.MAX_FRAMES}")
    return [StoredImage(path, grid, partial(_shaped, partial(load, at), grid)) for at in range(count)]


def _nrrd_items(header: nrrd.Nrrd, axis: int) -> Callable[[int], Array]:
    if axis == len(header.sizes) - 1 and header.fields["encoding"] == "raw":
        return header.values
    return partial(_item, partial(header.values), -1 - axis)


def _open_nrrd(header: nrrd.Nrrd) -> StoredSeries:
    path, fields, sizes = header.path, header.fields, header.sizes
    if plus.is_plus(fields):
        header.check(sizes)
        steps = re.findall(r"\(([^)]*)\)", fields.get("space directions", "(1) (1)"))
        spacing = [float(np.linalg.norm(np.array(step.split(","), float))) for step in steps]
        return _open_plus(path, fields, sizes, spacing, _nrrd_items(header, len(sizes) - 1))
    grid, other = header.geometry()
    header.check([*grid.size, *(sizes[axis] for axis in other)])
    other = tuple(axis for axis in other if sizes[axis] > 1)
    if not other:
        return StoredSeries([StoredImage(path, grid, partial(_shaped, header.values, grid))])
    kinds = fields.get("kinds", "list " * len(sizes)).split()
    if len(other) > 1 or kinds[other[0]] not in ("list", "time", "domain", "???", "none"):
        raise InputError(_NOT_SCALAR)
    return _listed(path, fields, grid, sizes[other[0]], _nrrd_items(header, other[0]), other[0])


def _listed(
    path: Path, fields: Mapping[str, str], grid: Grid, count: int, load: Callable[[int], Array], axis: int = 0
) -> StoredSeries:
    """A Slicer sequence. Its index gives times only if it is a time; it may as well count frames."""
    images = _items(path, grid, count, load)
    name, unit = (
        (re.findall(r'"([^"]*)"', fields.get(key, ""))[axis:] or [""])[0].lower() for key in ("labels", "units")
    )
    values = [unquote(value) for value in fields.get(f"axis {axis} index values", "").split()]
    if len(values) != count or not all(map(cells.is_number, values)) or not (unit in cells.SECONDS or name == "time"):
        return StoredSeries(images)
    notes = () if unit in cells.SECONDS else ("the sequence's time index states no known unit; read as seconds",)
    return StoredSeries(
        images, np.round(np.array(values, float) * cells.SECONDS.get(unit, 1), 9), "sequence index values", notes
    )


def _open_plus(
    path: Path, fields: Mapping[str, str], size: list[int], spacing: list[float], load: Callable[[int], Array]
) -> StoredSeries:
    grids, times, notes = plus.place_frames(fields, size, spacing)
    images = [StoredImage(path, grid, partial(_shaped, partial(load, at), grid)) for at, grid in grids.items()]
    return StoredSeries(images, times, "" if times is None else "PLUS Timestamp", notes)
