"""Recorded slices, in time order and grouped into planes."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import overload

import numpy as np

from ..errors import InputError
from ..geometry import Array, Frame, Grid, Image
from . import limits
from .planes import group_planes, stack
from .sources import Source, find_source
from .stored import StoredImage, StoredSeries
from .tables import TIME_NAMES, read_table

logger = logging.getLogger(__name__)

_FILE_NAMES = ("file", "filename", "name", "image", "slice", "path")


@dataclass(frozen=True, eq=False)
class Recording(Sequence[Frame]):
    """Frames whose pixels are read when asked for. The frames of one plane share one ``Grid`` object.

    ``timing`` names the tag or file that gave the times. Where nothing did, ``timed`` is off and the times merely
    count the frames. ``notes`` says what was assumed or left out; it may name files and series.
    """

    stored: Sequence[StoredImage]
    planes: list[Grid]
    plane_of: Array
    times_s: Array
    timing: str
    timed: bool = True
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.stored)

    @overload
    def __getitem__(self, index: int) -> Frame: ...

    @overload
    def __getitem__(self, index: slice) -> "Recording": ...

    def __getitem__(self, index: int | slice) -> "Frame | Recording":
        if isinstance(index, slice):
            return replace(self, stored=self.stored[index], plane_of=self.plane_of[index], times_s=self.times_s[index])
        pixels = self.stored[index].load()
        return Frame(Image(self.planes[self.plane_of[index]], pixels), float(self.times_s[index]))

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(len(self)))


def read_slices(
    path: str | Path | Source,
    *,
    series: str | None = None,
    period_s: float | None = None,
    time_axis: str | None = None,
    quiet: bool = False,
) -> Recording:
    """Read every header under ``path`` and check that the pixels are all there.

    ``series`` names DICOM series, with commas between. ``period_s`` replaces the files' times by even steps, from
    slice to slice or, in a 4D file, from volume to volume. ``time_axis`` (``i``, ``j`` or ``k``) declares that one
    axis of a 3D file is time. The recording's notes are logged as warnings unless ``quiet``.
    """
    if period_s is not None and not 0 < period_s < np.inf:
        raise InputError(f"the frame period must be a positive number of seconds, not {period_s}")
    source = path if isinstance(path, Source) else find_source(path)
    path = source.path
    opened = _open_stream(source, None if series is None else str(series), time_axis)
    if not opened.images:
        raise InputError(f"{path}: holds no valid frames")
    times, timing, notes = opened.times_s, opened.timing, opened.notes
    if times is not None and not np.isfinite(times).all():
        raise InputError(f"{path}: its times ({timing}) are not all finite")
    if times is not None and np.ptp(times) == 0 and len(group_planes(opened.images)[0]) < len(times):
        times, timing = None, f"file, since {timing} gives every frame the same time"
    timed = times is not None or period_s is not None
    order = np.arange(len(opened.images)) if times is None else np.argsort(times, kind="stable")
    if times is None and period_s is None:
        timing = f"none (ordered by {timing or 'position in the file'})"
        notes += (f"timing: {timing}, so frames count as 1 s apart; give times.csv or --frame-period",)
    times = np.arange(len(order)) * (period_s or 1.0) if times is None or period_s else times[order]
    stored, times = _as_slices(path, [opened.images[at] for at in order], times)
    for note in notes if not quiet else ():
        logger.warning("%s: %s", path, note)
    return Recording(stored, *group_planes(stored), times, "the given period" if period_s else timing, timed, notes)


def _as_slices(path: str | Path, images: list[StoredImage], times: Array) -> tuple[list[StoredImage], Array]:
    counts = [1 if 1 in image.grid.size else image.grid.size[2] for image in images]
    if sum(counts) > limits.MAX_FRAMES:
        raise InputError(f"{path}: holds {sum(counts)} frames, over the limit of {limits.MAX_FRAMES}")
    return [item for image in images for item in image.slices()], np.repeat(times, counts)


def _open_stream(source: Source, series: str | None, time_axis: str | None) -> StoredSeries:
    if source.is_dicom:
        opened = source.open_dicom(series, "stream")
    elif series is not None:
        raise InputError(f"{source.path}: is not DICOM, so it has no series to choose")
    elif len(source.files) == 1:
        opened = _one_file(source.headers[0], time_axis)
    else:
        opened = _single_slices(source)
    tables = source.path.glob("[Tt][Ii][Mm][Ee][Ss].[Cc][Ss][Vv]") if source.path.is_dir() else ()
    table = next(iter(tables), None)
    return opened if table is None else _with_listed_times(opened, source.path, table)


def _one_file(opened: StoredSeries, time_axis: str | None) -> StoredSeries:
    if len(opened.images) != 1 or 1 in opened.images[0].grid.size:
        return opened
    volume = opened.images[0]
    if time_axis not in ("i", "j", "k"):
        raise InputError(
            f"{volume.path}: is one {'×'.join(map(str, volume.grid.size))} volume, not slices over time; if one of "
            "its axes is time, say which with --time-axis i, j or k, and give --frame-period"
        )
    slices = volume.slices("ijk".index(time_axis))
    return StoredSeries([replace(item, grid=slices[0].grid) for item in slices])


def _single_slices(source: Source) -> StoredSeries:
    """The folder's single-slice files. A few other images may lie among them, such as a planning volume."""
    files = source.headers
    single = [len(file.images) == 1 and 1 in file.images[0].grid.size for file in files]
    others = [path.name for path, keep in zip(source.files, single, strict=True) if not keep]
    if len(others) * 2 >= len(files):
        raise InputError(f"{source.path}: {others[0]} is not a single slice; give a folder of slices, or one file")
    notes = (f"left out images that are not single slices: {', '.join(others[:5])}",) if others else ()
    return StoredSeries(
        [file.images[0] for file, keep in zip(files, single, strict=True) if keep], None, "file name", notes
    )


def _with_listed_times(opened: StoredSeries, folder: Path, path: Path) -> StoredSeries:
    """The images with the times of ``times.csv``, whose rows may name files with or without folder and suffix."""
    table = read_table(path, (*_FILE_NAMES, *TIME_NAMES))
    file_column, time_column = table.find(*_FILE_NAMES), table.find(*TIME_NAMES)
    if file_column is None or time_column is None:
        raise InputError(f"{path}: needs a header with the columns file and time_s")
    find = partial(_find_listed, _spellings(opened.images, folder))
    listed = [find(name) for name in table.text(file_column)]
    present = table.keep([at is not None for at in listed])
    found = [at for at in listed if at is not None]
    for at in sorted(set(range(len(opened.images))) - set(found))[:1]:
        raise InputError(f"{path}: gives no time for {opened.images[at].path.name}")
    times = np.full(len(opened.images), np.nan)
    for row, (at, time_s) in enumerate(zip(found, present.seconds(time_column).tolist(), strict=True)):
        if times[at] == times[at] and times[at] != time_s:
            raise present.fault(row, f"gives a second time for {opened.images[at].path.name}")
        times[at] = time_s
    absent = len(listed) - len(found)
    notes = (f"rows of {path.name} that name no file in the folder were skipped: {absent}",) if absent else ()
    return StoredSeries(opened.images, times, "times.csv", opened.notes + notes)


def _spellings(images: Sequence[StoredImage], folder: Path) -> dict[str, int | None]:
    """Each image's index by the ways to name its file; None where one way fits several."""
    spellings: dict[str, int | None] = {}
    start = len(folder.parts)
    for at, image in enumerate(images):
        name = image.path.name.lower()
        stem = name.removesuffix(".gz").rpartition(".")[0]
        for spelling in {"/".join(image.path.parts[start:]), name, stem, stem.lstrip("0") or stem[:1]}:
            spellings[spelling] = None if spelling in spellings else at
    spellings.pop("", None)
    return spellings


def _find_listed(spellings: dict[str, int | None], name: str) -> int | None:
    at = spellings.get(name.replace("\\", "/"))
    return spellings.get(PureWindowsPath(name).name.lower()) if at is None else at


def read_reference(path: str | Path, *, series: str | None = None) -> list[Image]:
    """Exhale images: one slice per plane, or a list that holds one volume. An even DICOM stack is a volume."""
    source = find_source(path)
    if source.is_dicom:
        opened = source.open_dicom(series, "all")
    else:
        opened = source.headers[0] if len(source.files) == 1 else _single_slices(source)
    for note in opened.notes:
        logger.warning("%s: %s", path, note)
    images = [image.slices()[0] if 1 in image.grid.size else image for image in opened.images]
    if not images or len(group_planes(images)[0]) < len(images):
        raise InputError(f"{path}: holds {len(images)} images over time; a reference has one image of each plane")
    if source.is_dicom:
        with suppress(InputError):
            images = [stack(images, path)]
    return [image.read_finite() for image in images]
