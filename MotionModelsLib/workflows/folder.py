"""A results folder: one run's hold on it, and its summary."""

import json
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.output import atomic_path, claim_folder
from . import journal

SUMMARY, MODEL, REPORT, CHECKPOINT = "summary.json", "model.mmodel", "report.html", "checkpoint.npz"


class AlreadyFinishedError(InputError):
    """The folder holds the finished results of these very inputs."""


class Claim:
    """Takes a folder for the run with this fingerprint. ``resumed`` says that the run was begun there before."""

    def __init__(self, out: Path, fingerprint: str) -> None:
        self.out, self._made = out, not out.exists()
        claim_folder(out, fingerprint, finished=None)
        if (out / SUMMARY).exists() and read_summary(out).get("finished"):
            raise AlreadyFinishedError(f"{out}: already holds the results of a finished run; choose another folder")
        # SQLite's is the standard library's one file lock that works everywhere and ends with its process.
        self._lock = sqlite3.connect(out / ".lock", timeout=0, check_same_thread=False)
        try:
            self._lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            self._lock.close()
            cause = "another run is writing there" if "locked" in str(error) else f"cannot be locked ({error})"
            raise InputError(f"{out}: {cause}") from error
        self.resumed = (out / journal.LOG).exists()
        for leftover in out.glob(".partial-*"):
            leftover.unlink()

    def unlock(self) -> None:
        """Let another run take the folder."""
        self._lock.close()
        with suppress(OSError):
            (self.out / ".lock").unlink()

    def withdraw(self) -> None:
        """Remove what a run that came to nothing has written, so that the folder can be used for any other."""
        for name in (*journal.TABLES, CHECKPOINT):
            (self.out / name).unlink(missing_ok=True)
        self.unlock()
        if [item.name for item in self.out.iterdir()] == [".motionmodels"]:
            (self.out / ".motionmodels").unlink()
            if self._made:
                self.out.rmdir()


def read_summary(out: Path) -> dict[str, Any]:
    """A folder's ``summary.json``."""
    if not (out / SUMMARY).is_file():
        raise InputError(f"{out}: is not the folder of a finished run; it has no {SUMMARY}")
    try:
        return dict(json.loads((out / SUMMARY).read_bytes()))
    except (TypeError, ValueError) as error:
        raise InputError(f"{out / SUMMARY}: is damaged ({error})") from error


def write_summary(out: Path, summary: dict[str, Any]) -> None:
    """Write ``summary.json`` atomically."""
    with atomic_path(out / SUMMARY) as partial:
        partial.write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")
