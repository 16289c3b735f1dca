import struct

import numpy as np
import pyigtl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from MotionModelsLib.link.endpoint import Endpoint
from MotionModelsLib.link.results import ResultSender, device_names

ANY_PORT = Endpoint("127.0.0.1", 0, listen=True)
POSITIONS = np.array([[1.5, -2.0, 3.0], [40.0, 50.0, -60.0]])


def read_result(stream):
    """One result by pyigtl's reading, as {device: value}."""
    result = {}
    while "MotionModels" not in result:
        fields = pyigtl.MessageBase.parse_header(stream.read(58))
        body = stream.read(fields["body_size"])
        if fields["message_type"] == "STATUS":
            result[fields["device_name"]] = (*struct.unpack_from(">Hq", body), body[30:-1].decode())
        else:
            result[fields["device_name"]] = message = pyigtl.MessageBase.create_message(fields["message_type"])
            message.unpack(fields, body)
    return result


def next_but(stream, status):
    while (result := read_result(stream))["MotionModels"][2] == status:
        pass
    return result


@pytest.fixture
def linked(dial):
    with ResultSender(ANY_PORT, ["tumour", "liver"]) as sender, dial(sender.port).makefile("rb") as stream:
        assert read_result(stream)["MotionModels"] == (13, -1, "calibrating")
        yield sender, stream


def test_pyigtl_reads_positions_forecast_gate_and_status(linked):
    sender, stream = linked
    forecast = 0.25, POSITIONS + 1, ["ok", "outside"]
    sender.send("ok", POSITIONS, gate_open=True, frame=7, stamp_s=100.5, forecast=forecast)
    result = next_but(stream, "calibrating")
    assert list(result) == ["tumour", "liver", "tumour ahead", "Gate", "MotionModels"]
    np.testing.assert_array_equal(result["liver"].matrix, [[1, 0, 0, 40], [0, 1, 0, 50], [0, 0, 1, -60], [0, 0, 0, 1]])
    np.testing.assert_array_equal(result["tumour ahead"].matrix[:3, 3], [2.5, -1, 4])
    assert (result["tumour"].timestamp, result["tumour ahead"].timestamp) == (100.5, 100.75)
    assert (result["Gate"].string, result["MotionModels"]) == ("open", (1, 7, "ok"))


def test_no_position_is_sent_that_cannot_be_trusted(linked):
    sender, stream = linked
    sender.send("ok", POSITIONS, statuses=["outside", "ok"])
    assert list(next_but(stream, "calibrating")) == ["liver", "MotionModels"]
    sender.send("ok", POSITIONS * [[1], [np.nan]])
    assert list(read_result(stream)) == ["tumour", "MotionModels"]
    sender.send("sudden-motion", POSITIONS, statuses=["ok", "ok"], gate_open=True, frame=3)
    result = read_result(stream)
    assert list(result) == ["Gate", "MotionModels"]
    assert (result["Gate"].string, result["MotionModels"]) == ("closed", (2, 3, "sudden-motion"))


def test_the_gate_closes_when_a_result_expires_and_when_the_sender_does(linked):
    sender, stream = linked
    sender.send("ok", POSITIONS, gate_open=True, frame=0, valid_for_s=0.05)
    assert next_but(stream, "calibrating")["Gate"].string == "open"
    result = read_result(stream)
    assert (result["Gate"].string, result["MotionModels"]) == ("closed", (7, 0, "stalled"))
    sender.send("ok", POSITIONS, gate_open=True)
    assert next_but(stream, "stalled")["Gate"].string == "open"
    sender.close()
    result = read_result(stream)
    assert (result["Gate"].string, result["MotionModels"][2], stream.read()) == ("closed", "stopped", b"")


def test_a_consumer_that_stops_reading_holds_nothing_up(dial):
    labels = [f"p{number}" for number in range(200)]
    with ResultSender(ANY_PORT, labels) as sender, dial(sender.port).makefile("rb") as stream:
        read_result(stream)
        for frame in range(1000):  # 21 MB
            sender.send("ok", np.zeros((200, 3)), frame=frame)
        frames = [-1]
        while frames[-1] < 999:
            frames.append(read_result(stream)["MotionModels"][1])
    assert len(frames) < 500


@given(st.lists(st.text("aé~1 \0😀", max_size=24) | st.sampled_from(["Gate", "MotionModels", "x" * 25])))
@example(["a" * 21, "a" * 18 + "~1", "a" * 22])
def test_device_names_fit_and_never_collide(labels):
    names = device_names(labels)
    assert len({*names, "Gate", "MotionModels", ""}) == len(labels) + 3
    assert all(len(name.encode()) <= 20 and name == name.strip() and "\0" not in name for name in names)


def test_labels_that_fit_keep_their_names():
    labels = ["right lower lobe tumour A", "right lower lobe tumour B", "right lower lobe t~1", "Leber"]
    assert device_names(labels) == ["right lower lobe t~2", "right lower lobe t~3", "right lower lobe t~1", "Leber"]
