import socket
import struct
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from MotionModelsLib.io.targets import Points, read_points, write_points
from MotionModelsLib.link.endpoint import Endpoint
from MotionModelsLib.link.wire import Decoder, pack
from MotionModelsLib.population.model import load_model
from MotionModelsLib.population.surrogate import SignalOptions, calibrate
from MotionModelsLib.workflows.apply import apply, apply_live

TIMES = 0.25 * np.arange(48)
BREATH = -(np.sin(np.pi * TIMES / 4) ** 4)


def write_signal(path, values):
    np.savetxt(path, np.column_stack([TIMES, values]), "%.6f", ",", header="time_s,surrogate", comments="")
    return path


@given(st.floats(-500, 500), st.floats(0.001, 1000), st.booleans())
def test_range_calibration_undoes_any_offset_scale_and_sign(offset, scale, flipped):
    values = offset + scale * (-BREATH if flipped else BREATH)
    surrogate = calibrate(values, SignalOptions("arbitrary", flipped), "signal", 20.0)(values)
    np.testing.assert_allclose(surrogate, 20 * BREATH, atol=0.05)


@pytest.mark.parametrize(("factor", "options"), [(0.1, SignalOptions("cm")), (-0.001, SignalOptions("m", True))])
def test_declared_units_give_what_millimetres_do(example, fitted_file, tmp_path, read_rows, factor, options):
    points = example / "new" / "points.csv"
    apply(fitted_file, write_signal(tmp_path / "a.csv", 12 * BREATH), points, tmp_path / "a")
    apply(fitted_file, write_signal(tmp_path / "b.csv", 7 + factor * 12 * BREATH), points, tmp_path / "b", options)
    np.testing.assert_allclose(read_rows(tmp_path / "a")[0], read_rows(tmp_path / "b")[0], atol=0.005)


def test_deep_breaths_and_distant_points_are_flagged(example, fitted_file, tmp_path, read_rows):
    model, near = load_model(fitted_file), read_points(example / "new" / "points.csv").ras[0]
    write_points(Points(["<b>near", "far"], np.array([near, near + 150])), tmp_path / "points.csv")
    signal = write_signal(tmp_path / "deep.csv", 2 * model.range_mm * BREATH)
    summary = apply(fitted_file, signal, tmp_path / "points.csv", tmp_path / "out")
    statuses = read_rows(tmp_path / "out")[2]
    assert statuses[:, 0].tolist() == ["extrapolated" if depth < -0.6 else "ok" for depth in BREATH]
    assert set(statuses[:, 1]) == {"outside"}
    assert (summary["extrapolated"], summary["outside"]) == ((BREATH < -0.6).sum(), ["far"])
    assert "&lt;b&gt;near" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_bad_input_to_apply_is_named_and_writes_nothing(example, fitted_file, population_file, tmp_path, refused):
    points, out = example / "new" / "points.csv", ["--out", tmp_path / "out"]
    good, volts = write_signal(tmp_path / "good.csv", 12 * BREATH), write_signal(tmp_path / "volts.csv", BREATH)
    write_points(Points(["far"], np.full((1, 3), 500.0)), tmp_path / "far.csv")
    assert "--units" in refused("apply", fitted_file, "--surrogate", volts, "--points", points, *out)
    assert "far.csv" in refused("apply", fitted_file, "--surrogate", good, "--points", tmp_path / "far.csv", *out)
    assert "'population'" in refused("apply", population_file, "--surrogate", good, "--points", points, *out)
    assert "one signal" in refused("apply", fitted_file, "--points", points, *out)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "first"), [(SignalOptions("arbitrary"), 16), (SignalOptions("arbitrary", exhale=5, inhale=4), 0)]
)
def test_a_live_signal_is_calibrated_followed_recorded_and_sent_on(
    example, fitted_file, tmp_path, read_rows, options, first
):
    points, received, end = example / "new" / "points.csv", [], time.monotonic() + 60
    messages = [
        pack("SENSOR", "Belt", 100 + t, struct.pack(">BBQd", 1, 0, 0, 5 + v))
        for t, v in zip(TIMES, BREATH, strict=True)
    ]
    with socket.create_server(("127.0.0.1", 0)) as belt, socket.create_server(("127.0.0.1", 0)) as beam:

        def serve():
            with beam.accept()[0] as consumer, belt.accept()[0] as sender:
                decoder = Decoder(["TRANSFORM", "STATUS"])
                while not received:
                    received.extend(decoder.feed(consumer.recv(65536)))
                sender.sendall(b"".join(messages))
                while data := consumer.recv(65536):
                    received.extend(decoder.feed(data))

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        source, results = (Endpoint(*server.getsockname()) for server in (belt, beam))
        live = {"results": results, "calibrate_s": 4, "frames": 48, "stop": lambda: time.monotonic() > end}
        apply_live(fitted_file, source, points, tmp_path / "live", options, **live)
        thread.join(30)
    apply(fitted_file, tmp_path / "live" / "surrogate.csv", points, tmp_path / "file", SignalOptions("arbitrary"))
    (positions, _, statuses), expected = read_rows(tmp_path / "live"), read_rows(tmp_path / "file")[0]
    assert statuses[:, 0].tolist() == ["calibrating"] * first + ["ok"] * (48 - first)
    np.testing.assert_allclose(positions[first:], expected[first:], atol=0.05)
    sent = next(struct.unpack(">3f", message.content[36:]) for message in received if message.device == "p0")
    np.testing.assert_allclose(sent, positions[first, 0], atol=0.001)
