"""OpenIGTLink framing: headers of versions 1 and 2, metadata and the checksum."""

import struct
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from fastcrc import crc64

MAX_BODY_BYTES = 64 << 20
"""A larger message is refused, and passed over without being kept."""
MAX_SKIPPED_BYTES = 4 << 30
"""A header that announces more than this is taken for garbage."""
NAME_BYTES = 20

_HEADER = struct.Struct(">H12s20sQQQ")  # version, type, device, seconds in 32.32 fixed point, body size, CRC
_EXTENDED = struct.Struct(">HHII")  # its own size, sizes of the metadata's index and text, message id
_ENTRY = struct.Struct(">HHI")  # key size, encoding, value size


class ProtocolError(ValueError):
    """Bytes that are not what the protocol, or this program, allows. The message says why."""


@dataclass(frozen=True)
class Message:
    """One whole message. ``stamp_s`` is the sender's time, and 0 if it gave none."""

    kind: str
    device: str
    stamp_s: float
    content: bytes
    metadata: dict[str, str] = field(default_factory=dict)


def pack(kind: str, device: str, stamp_s: float, content: bytes) -> bytes:
    """A message with a version 1 header, which every receiver reads."""
    stamp = round(stamp_s * 2**32) % 2**64
    return _HEADER.pack(1, kind.encode(), device.encode(), stamp, len(content), crc64.ecma_182(content)) + content


class Decoder:
    """Cuts a byte stream into messages, however it was split. Only the ``wanted`` types take any memory."""

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted, self._buffer, self._to_skip = wanted, bytearray(), 0

    @property
    def partial(self) -> bool:
        """Whether part of a message is held."""
        return bool(self._buffer)

    def feed(self, data: bytes) -> Iterator[Message | ProtocolError]:
        """Each message that these bytes complete, or the reason for refusing it.

        Raises ProtocolError at a header that makes no sense, since the next one cannot be found after that.
        """
        buffer = self._buffer
        buffer += data
        while True:
            skipped = min(self._to_skip, len(buffer))
            del buffer[:skipped]
            self._to_skip -= skipped
            if len(buffer) < _HEADER.size:
                return
            version, raw_kind, device, stamp, size, crc = _HEADER.unpack_from(buffer)
            kind, end = _text(raw_kind), _HEADER.size + size
            # Some senders write the protocol's version, 3, for header version 2.
            if not (1 <= version <= 3 and kind.isascii() and kind.isprintable() and size <= MAX_SKIPPED_BYTES):
                raise ProtocolError("the data is not OpenIGTLink")
            if kind not in self._wanted:
                self._to_skip = end
            elif size > MAX_BODY_BYTES:
                self._to_skip = end
                yield ProtocolError(f"{kind} of {size:,} bytes is over the limit of {MAX_BODY_BYTES >> 20} MiB")
            elif len(buffer) < end:
                return
            else:
                self._to_skip = end
                yield _open(version, kind, _text(device), stamp / 2**32, bytes(buffer[_HEADER.size : end]), crc)


def _text(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace").strip()


def _open(version: int, kind: str, device: str, stamp_s: float, body: bytes, crc: int) -> Message | ProtocolError:
    if crc and crc != crc64.ecma_182(body):  # senders that do not compute it write 0
        return ProtocolError(f"{kind} failed its checksum")
    try:
        return Message(kind, device, stamp_s, *(_split(body) if version > 1 else (body, {})))
    except struct.error:
        return ProtocolError(f"{kind} has an extended header or metadata that does not fit its body")


def _split(body: bytes) -> tuple[bytes, dict[str, str]]:
    """The content and the metadata of a version 2 body."""
    start, index_size, text_size, _ = _EXTENDED.unpack_from(body)
    end = len(body) - index_size - text_size
    if not _EXTENDED.size <= start <= end:
        raise struct.error
    index, at, metadata = body[end : end + index_size], end + index_size, {}
    for entry in range(int.from_bytes(index[:2])):
        key_size, _, value_size = _ENTRY.unpack_from(index, 2 + entry * _ENTRY.size)
        key, value = struct.unpack_from(f"{key_size}s{value_size}s", body, at)
        metadata[_text(key)] = _text(value)
        at += key_size + value_size
    return body[start:end], metadata
