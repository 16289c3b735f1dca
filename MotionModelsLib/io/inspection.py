"""What a path holds, as the other commands would read it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import Array, Grid
from .archive import read_archive
from .planes import stack
from .points import read_points
from .slices import Recording, read_slices
from .sources import Source, find_source
from .stored import StoredImage, existing
from .structures import Structure, read_structures
from .tables import TIME_NAMES, read_signal, read_table

_SHOWN = 40
_ORIENTATIONS = ("sagittal", "coronal", "axial")


def describe(
    path: str | Path,
    *,
    series: str | None = None,
    period_s: float | None = None,
    time_axis: str | None = None,
    column: str | None = None,
) -> str:
    """Plain text on slices, volumes, points, structures, a signal or a saved model. The pixels of scans are not read.

    The options are those of :func:`.slices.read_slices` and :func:`.tables.read_signal`. What cannot be read raises
    the error that a command would give, except that a choice between DICOM series is listed.
    """
    path = existing(path)
    name = "" if path.is_dir() else path.name.lower()
    if name.endswith((".mmodel", ".mmpop")):
        lines = _archive(path)
    elif name.endswith((".json", ".fcsv")):
        lines = _points(path)
    elif name.endswith((".csv", ".tsv", ".txt")):
        lines = _table(path, column)
    elif name.endswith(".seg.nrrd") or _is_structure_set(path):
        lines = _structures(read_structures(path))
    else:
        lines = _images(find_source(path), series, period_s, time_axis)
    return "\n".join("".join(letter if letter.isprintable() else " " for letter in line) for line in lines)


def _is_structure_set(path: Path) -> bool:
    if path.is_dir() or not find_source(path).is_dicom:
        return False
    from .dicom.frames import modality

    return modality(path) == "RTSTRUCT"


def _numbers(values: Sequence[float] | Array, between: str = ", ", digits: int = 1) -> str:
    return between.join(f"{round(float(value), digits) + 0.0:g}" for value in values)


def _limited(lines: Sequence[str]) -> Iterator[str]:
    yield from lines[:_SHOWN]
    if len(lines) > _SHOWN:
        yield f"  and {len(lines) - _SHOWN} more"


def _archive(path: Path) -> Iterator[str]:
    archive = read_archive(path)
    yield f"Archive: {archive.kind}, {path.stat().st_size / 1e6:.1f} MB in {len(archive.arrays)} arrays, all intact"
    if "method" in archive.metadata:
        yield f"Method: {archive.metadata['method']}"


def _points(path: Path) -> Iterator[str]:
    points = read_points(path)
    yield f"Points: {len(points)}, in RAS mm"
    rows = zip(points.labels, points.ras, strict=True)
    yield from _limited([f"  {label}: {_numbers(ras, digits=3)}" for label, ras in rows])


def _table(path: Path, column: str | None) -> Iterator[str]:
    table = read_table(path, (*TIME_NAMES, "label", "surrogate", "frame", *"raslpxyz"))
    if table.header and table.find(*TIME_NAMES) is None:
        yield from _points(path)
        return
    times, values = read_signal(path, column)
    yield f"Signal: {len(times)} samples from {values.min():g} to {values.max():g}"
    yield f"Times: {_span(times)}"


def _structures(structures: list[Structure]) -> Iterator[str]:
    yield f"Structures: {len(structures)}"
    for structure in structures:
        grid, inside = structure.mask.grid, np.argwhere(structure.mask.array)[:, ::-1]
        volume_ml = len(inside) * abs(np.linalg.det(grid.axes)) / 1000
        yield f"  {structure.label}: {volume_ml:.1f} ml, centroid RAS {_numbers(grid.index_to_ras(inside.mean(0)))}"


def _span(times: Array) -> str:
    steps = np.diff(np.unique(times))
    if not len(steps):
        return f"all at {times[0]:g} s"
    return f"{times[0]:.3f} to {times[-1]:.3f} s; median step {np.median(steps):.4g} s, longest {steps.max():.4g} s"


def _images(source: Source, series: str | None, period_s: float | None, time_axis: str | None) -> Iterator[str]:
    yield f"Files: {len(source.files)} {'DICOM' if source.is_dicom else 'image'}" + (
        f", and {source.strays} other" if source.strays else ""
    )
    if source.is_dicom:
        from .dicom.series import choose_series

        yield from _limited([f"Series {one}" for one in source.series])
        try:
            choose_series(source.series, series, source.path, "stream")
        except InputError:
            if series is not None or not any(one.images for one in source.series):
                raise
            yield "Choose what to read with --series."
            return
    elif time_axis is None:
        files = source.headers
        if all(len(file.images) == 1 for file in files) and sum(1 in f.images[0].grid.size for f in files) * 2 <= len(
            files
        ):
            yield from _limited([_volume(file.images[0]) for file in files])
            return
    yield from _recording(read_slices(source, series=series, period_s=period_s, time_axis=time_axis, quiet=True))


def _volume(image: StoredImage) -> str:
    grid = image.grid
    return (
        f"Volume: {_numbers(grid.size, '×')} voxels of {_numbers(grid.spacing, '×', 2)} mm, {_orientation(grid)}, "
        f"centre RAS {_numbers(grid.centre)}"
    )


def _orientation(grid: Grid) -> str:
    nearest = int(np.abs(grid.normal).argmax())
    tilt = np.degrees(np.arccos(min(abs(grid.normal[nearest]), 1)))
    return _ORIENTATIONS[nearest] + (f" tilted {tilt:.0f}°" if tilt >= 0.5 else "")


def _recording(recording: Recording) -> Iterator[str]:
    yield f"Frames: {len(recording)}"
    yield f"Timing: {recording.timing}"
    if recording.timed:
        yield f"Times: {_span(recording.times_s)}"
    yield f"Planes: {len(recording.planes)}"
    counts = np.bincount(recording.plane_of)
    yield from _limited(
        [
            f"  {at}: {_orientation(plane)}, {_numbers(plane.size[:2], '×')} pixels of "
            f"{_numbers(plane.spacing, '×', 2)} mm, centre RAS {_numbers(plane.centre)}, frames: {counts[at]}"
            for at, plane in enumerate(recording.planes)
        ]
    )
    if len(recording) == len(recording.planes) > 1:
        try:
            yield _volume(stack(recording.stored, "as a volume"))
        except InputError as error:
            yield f"Note: {error}"
    yield from (f"Note: {note}" for note in recording.notes)
