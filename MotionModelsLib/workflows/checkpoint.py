"""Saves a session's state every so often, on a thread of its own, so that a killed run can carry on."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry import Array
from ..io.archive import Archive, read_archive, write_archive
from .folder import CHECKPOINT

KIND = "checkpoint"
INTERVAL_S = 10.0
_TIME_SHARE = 0.02


class Checkpoints:
    """The file ``checkpoint.npz`` of a results folder. The clock decides when it is written, never a result."""

    def __init__(self, out: Path) -> None:
        self.path = out / CHECKPOINT
        self._due_s = time.monotonic() + INTERVAL_S
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[float] | None = None

    def read(self) -> Archive | None:
        """The last checkpoint, if there is one."""
        return read_archive(self.path, KIND) if self.path.exists() else None

    def hasten(self) -> None:
        """Make the next one due at once."""
        self._due_s = 0.0

    def due(self) -> bool:
        """Whether to write one now. Raises the error, such as a full disk, that stopped the last."""
        if self._writing is not None and self._writing.done():
            self.wait()
        return self._writing is None and time.monotonic() >= self._due_s

    def write(self, metadata: dict[str, Any], arrays: dict[str, Array], tables: Sequence[Path]) -> None:
        """Start writing. The tables reach the disk first, so a checkpoint is never ahead of them."""
        self.wait()
        self._due_s = time.monotonic() + INTERVAL_S
        copies = {name: np.array(array) for name, array in arrays.items()}
        self._writing = self._writer.submit(self._write, metadata, copies, tables)

    def _write(self, metadata: dict[str, Any], arrays: dict[str, Array], tables: Sequence[Path]) -> float:
        started_s = time.monotonic()
        for table in tables:
            with table.open("ab") as file:
                os.fsync(file.fileno())
        write_archive(self.path, KIND, metadata, arrays)
        return time.monotonic() - started_s

    def wait(self) -> None:
        """Let the one being written finish. A large model is saved less often."""
        writing, self._writing = self._writing, None
        if writing is not None:
            took_s = writing.result()
            self._due_s = self._due_s and max(self._due_s, time.monotonic() + took_s / _TIME_SHARE)

    def close(self) -> None:
        """End the thread, once it has written what it was given."""
        self._writer.shutdown()
