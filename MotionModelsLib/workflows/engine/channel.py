"""Messages between the engine and its parent, through files in a folder that only their user can open.

Unlike pipes and sockets, files never fill up, so neither side waits for the other, and a large field crosses in one
read. A message is a dictionary of JSON values, arrays, images and pull fields.
"""

import contextlib
import io
import json
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np

from ...geometry import Grid, Image, PullField

Message = dict[str, Any]
_HEAD = struct.Struct("<QQQ")  # serial number (0 while being written), bytes of text, bytes of arrays
_ALIGNMENT = 8


def _write(file: io.FileIO, serial: int, message: Message) -> None:
    blocks: list[memoryview] = []

    def describe(value: Any) -> Any:
        if isinstance(value, Image):
            return {"$image": [value.grid, value.array]}
        if isinstance(value, PullField):
            return {"$field": [value.grid, value.vectors]}
        if isinstance(value, Grid):
            return {"$grid": [value.size, value.origin.tolist(), value.axes.tolist()]}
        if isinstance(value, np.ndarray):
            start = sum(map(len, blocks))
            blocks.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            blocks.append(memoryview(bytes(-value.nbytes % _ALIGNMENT)))
            return {"$array": [value.shape, value.dtype.str, start]}
        return value.item() if isinstance(value, np.generic) else os.fspath(value)

    text = json.dumps(message, default=describe).encode()
    file.seek(0)
    for block in (memoryview(_HEAD.pack(0, 0, 0) + text), *blocks):
        while block:
            block = block[file.write(block) :]
    file.seek(0)
    file.write(_HEAD.pack(serial, len(text), sum(map(len, blocks))))


def _head(file: io.FileIO) -> tuple[int, int, int]:
    file.seek(0)
    return _HEAD.unpack(file.read(_HEAD.size).ljust(_HEAD.size, b"\0"))


def _read(file: io.FileIO, head: tuple[int, int, int]) -> Message | None:
    """The message under this head, or None if the writer has begun to replace it."""
    if _head(file) != head:
        return None
    text, data = file.read(head[1]), np.empty(head[2], np.uint8)
    file.readinto(data.data)
    if _head(file) != head:
        return None
    builders: dict[str, Any] = {
        "$image": Image,
        "$field": PullField,
        "$grid": Grid,
        "$array": lambda shape, dtype, start: np.ndarray(shape, dtype, data, start),
    }

    def build(entries: Message) -> Any:
        kind, parts = next(iter(entries.items()), ("", None))
        return builders[kind](*parts) if kind in builders and isinstance(parts, list) else entries

    return json.loads(text, object_hook=build)


class Latest:
    """A channel on which the newest message wins. The writer alternates between two files, so one is always whole."""

    def __init__(self, folder: Path, name: str) -> None:
        paths = [folder / f"{name}-{side}" for side in range(2)]
        for path in paths:
            path.touch()
        self._files = [io.FileIO(path, "r+") for path in paths]
        self._serial = 0

    def put(self, message: Message) -> None:
        """Replace the message."""
        self._serial += 1
        _write(self._files[self._serial % 2], self._serial, message)

    def take(self) -> Message | None:
        """The newest message, or None if it has been taken before."""
        head, file = max(((_head(file), file) for file in self._files), key=lambda pair: pair[0])
        message = _read(file, head) if head[0] > self._serial else None
        if message is not None:
            self._serial = head[0]
        return message

    def close(self) -> None:
        """Let go of the files."""
        for file in self._files:
            file.close()


class Ordered:
    """A channel that delivers every message, in order. Each is one file, which the reader removes."""

    def __init__(self, folder: Path, name: str) -> None:
        self._stem, self._serial = folder / name, 0

    def _next(self) -> Path:
        return Path(f"{self._stem}-{self._serial}")

    def put(self, message: Message) -> None:
        """Add a message."""
        with io.FileIO(self._next(), "w") as file:
            _write(file, 1, message)
        self._serial += 1

    def take(self) -> Message | None:
        """The oldest message, or None if there is none."""
        path = self._next()
        if not path.exists():
            return None
        with io.FileIO(path) as file:
            head = _head(file)
            message = _read(file, head) if head[0] else None
        if message is not None:
            self._serial += 1
            with contextlib.suppress(PermissionError):  # Windows, while the writer has yet to close it
                path.unlink()
        return message
