"""A breathing signal received over OpenIGTLink."""

import math
import struct
import time
from collections.abc import Callable, Iterator

from ..errors import InputError
from .connection import Link
from .endpoint import Endpoint
from .pace import StreamClock
from .wire import Message

_KINDS = ("SENSOR", "STRING", "TRANSFORM", "POSITION")
_SUPERIOR = 2


def read_signal(
    endpoint: Endpoint,
    *,
    device: str | None = None,
    channel: int | None = None,
    stop: Callable[[], bool] = lambda: False,
) -> Iterator[tuple[float, float]]:
    """Each ``(time_s, value)`` of a signal, from time 0, reconnecting until ``stop`` says so.

    A SENSOR, or a STRING of numbers, gives its first value, and a TRANSFORM or POSITION its superior coordinate,
    unless ``channel`` picks another. With no ``device`` named there must be only one, so that signals never mix.
    """
    clock, followed = StreamClock(), device
    with Link(endpoint, _KINDS) as link:
        while not stop():
            for message in link.poll(0.1):
                if not isinstance(message, Message) or device not in (None, message.device):
                    continue
                value = _value(message, channel)
                if value is None:
                    continue
                if followed not in (None, message.device):
                    raise InputError(f"{endpoint}: both {followed!r} and {message.device!r} send a signal; name one")
                followed = message.device
                yield clock.time(message.stamp_s, time.perf_counter()), value


def _value(message: Message, channel: int | None) -> float | None:
    """None for a message that is damaged or holds no finite number."""
    content, default = message.content, 0
    try:
        if message.kind == "SENSOR":
            values = struct.unpack_from(f">{content[0]}d", content, 10)
        elif message.kind == "STRING":
            values = tuple(map(float, content[4:].rstrip(b"\0").split()))
        else:
            values, default = struct.unpack_from(">3f", content, 36 if message.kind == "TRANSFORM" else 0), _SUPERIOR
    except (struct.error, ValueError, IndexError):
        return None
    channel = default if channel is None else channel
    if values and not 0 <= channel < len(values):
        raise InputError(f"the signal {message.device!r} has channels 0 to {len(values) - 1}, not {channel}")
    return values[channel] if values and math.isfinite(values[channel]) else None
