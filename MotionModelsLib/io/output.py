"""Writing without losing what is already there."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

_CLAIM = ".motionmodels"


@contextmanager
def atomic_path(path: str | Path, *, durable: bool = True) -> Iterator[Path]:
    """A hidden path with the same suffixes, which replaces ``path`` once the block has written it without error.

    ``durable`` waits for the disk first, so that a power cut too leaves either the old file or the new one.
    """
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give the name of a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    try:
        yield partial
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno is None or (error.filename and Path(error.filename) != partial):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: str | Path) -> Iterator[Path]:
    """A hidden folder that takes the place of ``path``, which must be new or empty, once the block has filled it."""
    path = Path(path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: already exists and is not an empty folder; choose another name")
    path = path.resolve()
    partial = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    partial.mkdir(parents=True)
    try:
        yield partial
        if path.exists():  # it may be the working folder, or have its own permissions
            for item in partial.iterdir():
                item.rename(path / item.name)
        else:
            partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def claim_folder(path: str | Path, job: object = None, *, finished: str | None = "summary.json") -> Path:
    """Make the output folder, refusing one that holds anything but hidden files, logs or this job's own work.

    ``job`` describes the run in JSON-like values; only its hash is stored. The same job may take its folder again
    until the file named ``finished`` exists there, or always if that is None.
    """
    path = Path(path)
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: is a file; the output needs a folder")
    path.mkdir(parents=True, exist_ok=True)
    claim = path / _CLAIM
    digest = hashlib.sha256(json.dumps(job, sort_keys=True, default=str).encode()).hexdigest().encode()
    held = sorted(item.name for item in path.iterdir() if not item.name.startswith(".") and item.suffix != ".log")
    resumes = job is not None and claim.is_file() and claim.read_bytes() == digest and finished not in held
    if held and not resumes:
        shown = ", ".join(held[:3]) + (", ..." if len(held) > 3 else "")
        raise InputError(f"{path}: already holds other results ({shown}); choose a new or empty folder")
    claim.write_bytes(digest)
    return path


class AppendLog:
    """A text file that grows by whole records: each reaches the system at once, and one that fails is taken back."""

    def __init__(self, path: Path, header: str, *, append: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._file = path, path.open("a+b" if append else "w+b", buffering=0)
        self._size = self._file.seek(0, os.SEEK_END)
        self._drop_torn_line()
        if self._size == 0:
            self.write(header)

    def _drop_torn_line(self) -> None:
        start = self._file.seek(max(self._size - 2**16, 0))
        self._size = start + self._file.read().rfind(b"\n") + 1
        self._rewind()

    def _rewind(self) -> None:
        self._file.truncate(self._size)
        self._file.seek(self._size)

    def write(self, text: str) -> None:
        """Append ``text``, which ends with a newline."""
        data, done = text.encode(), 0
        try:
            while done < len(data):
                done += self._file.write(data[done:])
        except OSError as error:
            self._rewind()
            raise OSError(error.errno, error.strerror, str(self._path)) from error
        self._size += done

    def sync(self) -> None:
        """Wait until everything written is on the disk."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """Close the file. Closing twice is harmless."""
        self._file.close()
