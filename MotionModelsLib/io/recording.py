"""Slices written to disk as they arrive."""

from pathlib import Path
from typing import Self

from ..errors import InputError
from ..geometry import Frame
from . import nrrd
from .output import AppendLog, atomic_path
from .tables import read_text

_HEADER = "file,time_s\n"
_RESTART_S = 1.0


class RecordingWriter:
    """Writes one NRRD file per slice and ``times.csv``, or continues such a folder.

    A slice's row is written first and its file appears whole, so a kill loses at most the slice in flight. When the
    clock starts again, in a continued recording or by going back more than a second, later times are shifted to
    follow on. ``count`` is the number of slices in the folder.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        times = self.folder / "times.csv"
        rows = self._earlier_rows(times)
        self.count = sum((self.folder / name).exists() for name, _ in rows)
        self._number = max((int(name.removesuffix(".nrrd")) + 1 for name, _ in rows), default=0)
        self._last_s = max((time_s for _, time_s in rows), default=-float("inf"))
        self._shift_s, self._slack_s = 0.0, 0.0
        self._times = AppendLog(times, _HEADER, append=True)

    def _earlier_rows(self, times: Path) -> list[tuple[str, float]]:
        header, *lines = (read_text(times) if times.exists() else "").split("\n")
        rows = [line.partition(",") for line in lines[:-1]]
        ours = _HEADER.startswith(header) and all(name.removesuffix(".nrrd").isdecimal() for name, _, _ in rows)
        if not ours or {path.name for path in self.folder.glob("[!.]*.nrrd")} - {name for name, _, _ in rows}:
            raise InputError(f"{self.folder}: holds slices that are not a recording; choose another folder")
        return [(name, float(time_s)) for name, _, time_s in rows]

    def write(self, frame: Frame) -> None:
        """Add one slice."""
        if frame.time_s + self._shift_s <= self._last_s - self._slack_s:
            self._shift_s = self._last_s + _RESTART_S - frame.time_s
        time_s = float(frame.time_s + self._shift_s)
        name, pixels = f"{self._number:06d}.nrrd", nrrd.storable(frame.image.array)
        self._number += 1
        self._times.write(f"{name},{time_s!r}\n")
        with atomic_path(self.folder / name, durable=False) as partial, partial.open("wb") as file:
            file.write(nrrd.header_bytes(frame.image.grid, pixels.dtype))
            file.write(pixels.data)
        self.count += 1
        self._last_s, self._slack_s = max(self._last_s, time_s), _RESTART_S

    def close(self) -> None:
        """Close ``times.csv``."""
        self._times.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
