"""Slicer's transform and volume sequences (``.seq.nrrd``), written one item at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import Array, Field, Grid, Image
from . import limits, nrrd
from .fields import lps_vectors
from .output import atomic_path

SUFFIX = ".seq.nrrd"
MIN_STEP_S = 0.0011
"""Slicer takes index values within a millisecond of each other for the same item."""


def write_transform_sequence(fields: Iterable[Field], times_s: Sequence[float] | Array, path: str | Path) -> None:
    """Write one field for each time, all on one grid, atomically and in flat memory."""
    meaning = {
        "measurement frame": "(1,0,0) (0,1,0) (0,0,1)",
        "displacement field type:=": "resampling",
        "intent_code:=": "1006",  # NIfTI's code for displacement vectors
    }
    _write(((field.grid, lps_vectors(field)) for field in fields), times_s, path, meaning)


def write_volume_sequence(images: Iterable[Image], times_s: Sequence[float] | Array, path: str | Path) -> None:
    """Write one image for each time, all on one grid and of one type, atomically and in flat memory."""
    meaning = {"DataNodeClassName:=": "vtkMRMLScalarVolumeNode"}
    _write(((image.grid, image.array) for image in images), times_s, path, meaning)


def _write(
    items: Iterator[tuple[Grid, Array]], times_s: Sequence[float] | Array, path: str | Path, meaning: dict[str, str]
) -> None:
    if not Path(path).name.endswith(SUFFIX):
        raise InputError(f"{path}: the name must end with {SUFFIX}")
    if not len(times_s) or not np.all(np.diff(times_s) > 0.001):
        raise InputError(f"{path}: a sequence needs at least one time, and times that rise by over a millisecond")
    grid, first = next(items)
    first = nrrd.storable(first)
    limits.check_image_size(path, (*grid.size, len(times_s)), first[0, 0, 0].nbytes)
    blanks = '"" ' * first.ndim
    index = {
        "labels": f'{blanks}"time"',
        "units": f'{blanks}"s"',
        # Slicer names the list "axis 3" also where a vector axis comes first.
        "axis 3 index type:=": "numeric",
        "axis 3 index values:=": " ".join(str(round(float(time_s), 6)) for time_s in times_s),
    }
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write(
            nrrd.header_bytes(grid, first.dtype, vector=first.ndim == 4, items=len(times_s), fields=index | meaning)
        )
        for _, (own_grid, array) in zip(times_s, chain([(grid, first)], items), strict=True):
            array = nrrd.storable(array)
            if array.dtype != first.dtype or not own_grid.matches(grid, 1e-3):
                raise InputError(f"{path}: the items of a sequence must share one grid and one type")
            file.write(array.data)
