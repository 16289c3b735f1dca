"""Sends results on to a beam or transducer controller."""

import math
import struct
import threading
import time
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Self

import numpy as np

from ..geometry import Array
from .connection import Link
from .endpoint import Endpoint
from .wire import NAME_BYTES, pack

STATUS_DEVICE, GATE_DEVICE = "MotionModels", "Gate"
_STATUS_CODES = {"ok": 1, "stalled": 7, "calibrating": 13, "paused": 15, "stopped": 19}
_OTHER_CODE = 2
_IDENTITY = np.eye(3, dtype=">f4").tobytes()
_POLL_S, _REPEAT_S = 0.02, 0.5


def device_names(labels: Iterable[str]) -> list[str]:
    """A distinct name of at most 20 bytes for each label: itself if possible, else its start and ``~1``, ``~2``..."""
    labels = ["".join(filter(str.isprintable, label)).strip() for label in labels]
    taken = {"", STATUS_DEVICE, GATE_DEVICE}
    names = {}
    for index in sorted(range(len(labels)), key=lambda index: len(labels[index].encode()) > NAME_BYTES):
        label = labels[index].encode()
        suffixes = chain([""] if len(label) <= NAME_BYTES else [], (f"~{number}" for number in count(1)))
        candidates = (label[: NAME_BYTES - len(end)].decode(errors="ignore") + end for end in suffixes)
        names[index] = next(name for name in candidates if name not in taken)
        taken.add(names[index])
    return [names[index] for index in range(len(labels))]


class ResultSender:
    """Sends each result as a TRANSFORM per trusted target, the gate as a STRING, and last a STATUS.

    It never waits: a slow consumer misses results, and an absent one is waited for. When a result expires with no
    other after it, a thread of its own closes the gate and says ``stalled``, even if the caller is stuck.
    """

    def __init__(self, endpoint: Endpoint, labels: Sequence[str]) -> None:
        names = device_names([*labels, *(f"{label} ahead" for label in labels)])
        self.devices, self.forecast_devices = names[: len(labels)], names[len(labels) :]
        self._link = Link(endpoint)
        self.port = self._link.port
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._status, self._frame, self._has_gate, self._expires_s = "calibrating", -1, False, 0.0
        self._thread = threading.Thread(target=self._serve, name="results", daemon=True)
        self._thread.start()

    @property
    def connected(self) -> bool:
        """Whether a consumer is there."""
        return self._link.connected

    def send(
        self,
        status: str,
        positions: Array | None = None,
        *,
        statuses: Sequence[str] | None = None,
        gate_open: bool | None = None,
        frame: int | None = None,
        stamp_s: float | None = None,
        forecast: tuple[float, Array, Sequence[str]] | None = None,
        valid_for_s: float = math.inf,
    ) -> None:
        """Send one result. ``statuses`` is per target; ``forecast`` is seconds ahead, positions and their statuses."""
        stamp_s, trusted, parts = stamp_s or time.time(), status == "ok", []
        if trusted and positions is not None:
            parts += _transforms(self.devices, stamp_s, positions, statuses or [status] * len(positions))
        if trusted and forecast is not None:
            parts += _transforms(self.forecast_devices, stamp_s + forecast[0], *forecast[1:])
        with self._lock:
            self._status, self._frame = status, self._frame if frame is None else frame
            self._has_gate |= gate_open is not None
            self._expires_s = time.perf_counter() + (valid_for_s if trusted else _REPEAT_S)
            if self._has_gate:
                word = b"open" if trusted and gate_open else b"closed"
                parts.append(pack("STRING", GATE_DEVICE, stamp_s, struct.pack(">HH", 3, len(word)) + word))
            name = status.encode()
            head = struct.pack(">Hq19sx", _STATUS_CODES.get(status, _OTHER_CODE), self._frame, name)
            self._link.send(b"".join([*parts, pack("STATUS", STATUS_DEVICE, stamp_s, head + name + b"\0")]))

    def close(self) -> None:
        """Close the gate, say ``stopped`` and free the port."""
        self._closed.set()
        self._thread.join()
        with self._lock:
            self.send("stopped")
            self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self) -> None:
        while not self._closed.is_set():
            self._link.poll(min(_POLL_S, self._expires_s - time.perf_counter()))
            with self._lock:
                if time.perf_counter() >= self._expires_s:
                    self.send("stalled" if self._status == "ok" else self._status)


def _transforms(devices: Sequence[str], stamp_s: float, positions: Array, statuses: Sequence[str]) -> list[bytes]:
    raw, finite = np.asarray(positions, ">f4").tobytes(), np.isfinite(np.sum(positions, axis=1)).tolist()
    return [
        pack("TRANSFORM", device, stamp_s, _IDENTITY + raw[12 * index : 12 * index + 12])
        for index, (device, status) in enumerate(zip(devices, statuses, strict=True))
        if status == "ok" and finite[index]
    ]
