"""The writer of ``points.csv`` and ``forecast.csv``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from ..geometry import Array
from .output import AppendLog
from .tables import csv_cell

HEADER = "frame,time_s,label,r,a,s,radius95_mm,status\n"


class PointsWriter:
    """One row per frame and point. The file holds whole frames whenever it is read."""

    def __init__(self, path: str | Path, labels: Sequence[str], *, append: bool = False) -> None:
        self._labels = [csv_cell(label) for label in labels]
        self._log = AppendLog(Path(path), HEADER, append=append)

    def write(
        self, frame: int, time_s: float, positions: Array | None, radii: Array | None, status: str | Sequence[str]
    ) -> None:
        """Write ``(n, 3)`` positions and ``(n,)`` radii. None, or a value that is not finite, leaves its cell empty."""
        count = len(self._labels)
        values = np.full((count, 4), np.nan)
        if positions is not None:
            values[:, :3] = positions
            values[:, 3] = np.nan if radii is None else radii
        values[~np.isfinite(values)] = np.nan
        numbers = ("%.3f,%.3f,%.3f,%.3f\n" * count % tuple(values.ravel().tolist())).replace("nan", "").splitlines()
        statuses = [str(status)] * count if isinstance(status, str) else status
        start = f"{frame},{round(float(time_s), 6)},"
        rows = zip(self._labels, numbers, statuses, strict=True)
        self._log.write("".join([f"{start}{label},{cells},{state}\n" for label, cells, state in rows]))

    def flush(self) -> None:
        """Wait until the rows so far are on the disk. Other programs see each frame as soon as it is written."""
        self._log.sync()

    def close(self) -> None:
        """Close the file."""
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
