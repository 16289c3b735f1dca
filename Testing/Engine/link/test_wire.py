import contextlib
import struct
import subprocess
import sys

import numpy as np
import pyigtl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from MotionModelsLib.link.images import decode_slice
from MotionModelsLib.link.wire import MAX_BODY_BYTES, Decoder, Message, ProtocolError, pack

PIXELS = np.arange(24, dtype=np.int16).reshape(1, 6, 4)


def theirs(version=1, **metadata):
    message = pyigtl.ImageMessage(PIXELS, timestamp=100.25, device_name="MR")
    message.header_version, message.metadata = version, metadata
    return message.pack()


def decode(data, wanted=("IMAGE",)):
    return list(Decoder(wanted).feed(data))


def header(kind, size, version=1):
    return struct.pack(">H12s20sQQQ", version, kind, b"", 0, size, 0)


def test_header_has_the_published_checksum_and_a_binary_fraction_of_a_second():
    expected = b"\0\1" + b"STRING".ljust(12, b"\0") + b"abc".ljust(20, b"\0")
    expected += bytes.fromhex("00000064 40000000 0000000000000009 6C40DF5F0B497347")
    assert pack("STRING", "abc", 100.25, b"123456789") == expected + b"123456789"


def test_metadata_does_not_corrupt_the_pixels():
    messages = decode(theirs(1) + theirs(2) + theirs(2, Plane="sagittal", Größe="x" * 300))
    assert [message.metadata for message in messages] == [{}, {}, {"Plane": "sagittal", "Größe": "x" * 300}]
    for message in messages:
        assert (message.device, message.stamp_s) == ("MR", 100.25)
        np.testing.assert_array_equal(decode_slice(message.content).array, PIXELS)


@given(st.lists(st.integers(1, 300), min_size=1))
@example([1])
def test_messages_survive_any_split_and_unknown_types_between_them(sizes):
    data = theirs(2, a="b") + pack("POLYDATA", "x", 0, bytes(500)) + pack("GET_IMAGE", "", 0, b"") + theirs(1)
    decoder, messages, at = Decoder(["IMAGE"]), [], 0
    while at < len(data):
        for size in sizes:
            messages += decoder.feed(data[at : at + size])
            at += size
    assert messages == decode(theirs(2, a="b")) + decode(theirs(1))
    assert not decoder.partial


@given(st.integers(58, len(theirs(2, a="b")) - 1), st.integers(0, 7))
def test_any_flipped_bit_is_refused_and_the_next_message_is_read(at, bit):
    data = bytearray(theirs(2, a="b"))
    data[at] ^= 1 << bit
    refused, good = decode(data + theirs())
    assert "checksum" in str(refused)
    assert isinstance(good, Message)


def test_a_sender_that_computes_no_checksum_is_read():
    data = theirs()
    assert decode(data[:50] + bytes(8) + data[58:]) == decode(data)


@pytest.mark.parametrize(
    "data", [b"GET / HTTP/1.1\r\n" * 5, bytes(58), header(b"IMAGE", 2**63), header(b"\xff\x01", 0)]
)
def test_garbage_is_an_error_after_the_messages_before_it(data):
    messages = Decoder(["IMAGE"]).feed(theirs() + data)
    assert isinstance(next(messages), Message)
    with pytest.raises(ProtocolError, match="not OpenIGTLink"):
        next(messages)


def test_an_oversize_image_is_refused_from_its_header_alone():
    (refused,) = decode(header(b"IMAGE", MAX_BODY_BYTES + 1))
    assert "over the limit of 64 MiB" in str(refused)


@settings(max_examples=600)
@given(st.lists(st.tuples(st.integers(0, 220), st.sampled_from([0, 1, 2, 127, 128, 255])), max_size=6), st.booleans())
def test_damaged_messages_give_a_sound_slice_or_a_protocol_error(edits, extended):
    data = bytearray(theirs(2, key="value") if extended else theirs())
    for at, value in edits:
        data[at % len(data)] = value
    data[50:58] = bytes(8)  # no checksum, so that the damage reaches the parsers
    with contextlib.suppress(ProtocolError), np.errstate(all="raise", under="ignore"):
        for message in decode(data):
            if isinstance(message, Message):
                image = decode_slice(message.content)
                assert image.grid.size[2] == 1
                assert image.array.nbytes < len(data)
                assert np.isfinite(image.grid.corners()).all()


@settings(max_examples=200)
@given(st.binary(max_size=200), st.integers(1, 3))
def test_random_bodies_are_refused(body, version):
    (message,) = decode(header(b"IMAGE", len(body), version) + body)
    with pytest.raises(ProtocolError):
        if isinstance(message, ProtocolError):
            raise message
        decode_slice(message.content)


CAPPED = """
import resource, struct
from MotionModelsLib.link.wire import MAX_BODY_BYTES, Decoder, pack
resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
decoder, piece = Decoder(["IMAGE"]), bytes(1 << 18)
for kind, size in [(b"IMAGE", 512 << 20), (b"VIDEO", 512 << 20), (b"IMAGE", MAX_BODY_BYTES)]:
    seen = [*decoder.feed(struct.pack(">H12s20sQQQ", 1, kind, b"", 0, size, 0))]
    for _ in range(size // len(piece)):
        seen += decoder.feed(piece)
    print([type(message).__name__ for message in seen])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_huge_messages_pass_under_a_memory_cap():
    output = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, check=True, timeout=120)
    assert output.stdout.split() == ["['ProtocolError']", "[]", "['Message']"]
