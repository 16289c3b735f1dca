"""The tables that a session writes as it goes, and reading them back."""

import csv
import math
import mmap
import os
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np

from ..clinic.resumable import Resumable
from ..clinic.targets import Targets
from ..errors import InputError
from ..geometry import Array, Grid
from ..geometry.packing import unpack_grid
from ..io.output import AppendLog
from ..io.results import PointsWriter
from .update import Moment, Update

POINTS, STRUCTURES, FORECAST, LOG = "points.csv", "structures.csv", "forecast.csv", "frames.csv"
STRUCTURE_FORECAST = "structures-forecast.csv"
TABLES = (POINTS, STRUCTURES, FORECAST, STRUCTURE_FORECAST, LOG)
_COLUMNS = (
    *("frame", "time_s", "plane", "status", "latency_ms", "breathing_mm", "drift_mm", "drift_alarm"),
    *("forecast_status", "gate_open", "gate_reason", "share_outside"),
)
_TEXT_COLUMNS = ("status", "forecast_status", "gate_reason")


class Planes(Resumable):
    """Numbers the planes of a stream in the order of their first slices."""

    STATE = ("_sizes", "_matrices")

    def __init__(self) -> None:
        self._sizes, self._matrices = np.empty((0, 3), int), np.empty((0, 4, 4))
        self.grids: list[Grid] = []

    def number(self, grid: Grid) -> int:
        """The number of a slice's plane."""
        for index in np.flatnonzero(np.abs(self._matrices[:, :3, 3] - grid.origin).max(1) < 1):
            if grid is self.grids[index] or grid.matches(self.grids[index]):
                return int(index)
        self.grids.append(grid)
        self._sizes, self._matrices = np.vstack([self._sizes, grid.size]), np.vstack([self._matrices, [grid.matrix]])
        return len(self.grids) - 1

    def restore(self, state: dict[str, Array]) -> None:
        super().restore(state)
        self.grids = [
            unpack_grid(at, size[::-1].tolist()) for size, at in zip(self._sizes, self._matrices, strict=True)
        ]


class Journal:
    """Appends to a folder's tables. A frame's row in ``frames.csv`` is written last, and marks the frame as whole."""

    def __init__(self, out: Path, targets: Targets, *, forecast: bool) -> None:
        self._files = ExitStack()
        points, structures = slice(targets.point_count), slice(targets.point_count, None)
        tables = [(POINTS, points, False), (STRUCTURES, structures, False)]
        tables += [(FORECAST, points, True), (STRUCTURE_FORECAST, structures, True)] if forecast else []
        tables = [table for table in tables if table[1] is points or targets.structures]
        self.paths = [out / name for name, _, _ in tables] + [out / LOG]
        self._writers = [
            (self._files.enter_context(PointsWriter(out / name, targets.labels[part], append=True)), part, ahead)
            for name, part, ahead in tables
        ]
        self._log = AppendLog(out / LOG, ",".join(_COLUMNS) + "\n", append=True)
        self._files.callback(self._log.close)

    def write(self, update: Update, plane: int | None) -> None:
        """Record a frame or, without a plane, the stall that came while the next frame was awaited."""
        if plane is not None:
            for writer, part, ahead in self._writers:
                _write_moment(writer, update.frame, update.forecast if ahead and update.forecast else update, part)
        cells = (
            *(update.frame + (plane is None), f"{update.time_s:.6f}", "" if plane is None else plane, update.status),
            *(_cell(update.latency_ms), _cell(update.breathing_mm), _cell(update.drift_mm), int(update.drift_alarm)),
            update.forecast.status if update.forecast else "",
            *(int(update.gate.open), update.gate.reason, _cell(update.gate.share_outside)),
        )
        self._log.write(",".join(map(str, cells)) + "\n")

    def close(self) -> None:
        """Close every table."""
        self._files.close()


def _cell(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.3f}"


def _write_moment(writer: PointsWriter, frame: int, moment: Moment, part: slice) -> None:
    statuses = moment.statuses[part]
    status = moment.status if statuses.count(moment.status) == len(statuses) else statuses
    if moment.positions is None or moment.radii is None:
        writer.write(frame, moment.time_s, None, None, status)
    else:
        writer.write(frame, moment.time_s, moment.positions[part], moment.radii[part], status)


def read_log(out: Path) -> dict[str, Array]:
    """The columns of ``frames.csv``, with NaN for empty numbers. The row of a stall has no plane."""
    lines = (out / LOG).read_text(encoding="ascii", errors="replace").split("\n")[1:-1]
    try:
        cells = np.array([line.split(",") for line in lines], str).reshape(len(lines), len(_COLUMNS))
        columns = dict(zip(_COLUMNS, cells.T, strict=True))
        return {
            name: column if name in _TEXT_COLUMNS else np.where(column == "", "nan", column).astype(float)
            for name, column in columns.items()
        }
    except ValueError as error:
        raise InputError(f"{out / LOG}: this is not the table of frames that a session wrote") from error


def count_frames(out: Path) -> int:
    """How many frames a folder's tables hold whole."""
    return int(np.isfinite(read_log(out)["plane"]).sum()) if (out / LOG).exists() else 0


def trim(out: Path, frames: int) -> None:
    """Cut every table back to its first ``frames`` frames, and drop any row that was cut short."""
    for path in (out / name for name in TABLES):
        if path.exists() and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                end = text.find(b"\n%d," % frames) + 1 or text.rfind(b"\n") + 1
            os.truncate(path, end)


def read_traces(path: Path, count: int, chosen: Sequence[int]) -> Array:
    """``(frames, chosen, 5)``: time, r, a, s and radius of some of a table's ``count`` targets. NaN unless ``ok``."""
    traces = []
    with path.open(encoding="utf-8", newline="") as file:
        rows = islice(csv.reader(file), 1, None)
        while len(frame := list(islice(rows, count))) == count:
            picked = [frame[index] for index in chosen]
            traces.append([[row[1], *(row[3:7] if row[7] == "ok" else ["nan"] * 4)] for row in picked])
    return np.array(traces, float).reshape(-1, len(chosen), 5)
