"""The child process, as its parent sees it."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from MotionModelsLib.cli.main import main
from MotionModelsLib.geometry import Frame, Grid, Image
from MotionModelsLib.io.slices import read_slices
from MotionModelsLib.link.images import encode_image
from MotionModelsLib.link.wire import pack
from MotionModelsLib.workflows.engine import Endpoint, Engine, Files, Phantom, Phase, Pushed
from MotionModelsLib.workflows.models import load_tracker
from MotionModelsLib.workflows.options import TrackingOptions

ANY_PORT = Endpoint("127.0.0.1", 0, listen=True)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture
def options(files):
    return TrackingOptions(reference=files / "reference", points=files / "points.csv")


@pytest.fixture
def watch(until):
    """Polls until the state meets a condition, and gives every state on the way."""

    def poll(engine, condition=lambda state: state.over):
        states = []

        def met():
            states.extend(filter(None, [engine.poll()]))
            assert condition(engine.state) or not engine.state.over, engine.state.message
            return condition(engine.state)

        until(met)
        return states

    return poll


def send(connection, frames):
    connection.sendall(b"".join(pack("IMAGE", "MR", 1 + f.time_s, encode_image(f.image)) for f in frames))


def is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def test_the_phantom_is_followed_with_no_thread_in_the_parent(scan, files, tmp_path, watch, rows):
    threads = set(threading.enumerate())
    with Engine(Phantom(0, small=True, changes={"frames": 110}), TrackingOptions(), tmp_path) as engine:
        states = watch(engine)
        assert set(threading.enumerate()) <= threads
    last, truth = states[-1], scan.truth()
    assert (last.phase, last.labels, last.gate_open) == (Phase.FINISHED, tuple(scan.labels), False)
    assert (last.received, last.total, last.skipped, last.frame, last.summary["frames"]) == (110, 110, 0, 109, 110)
    assert any(state.reference is not None for state in states)
    assert (tmp_path / "report.html").exists()
    estimates = [state for state in states if state.field is not None]
    error = np.mean([np.linalg.norm(state.positions - truth[state.frame], axis=1) for state in estimates])
    assert error < 0.5 * np.linalg.norm(truth - scan.points, axis=2).mean()
    for state in estimates:
        np.testing.assert_array_equal(state.slice.array, scan[state.frame].image.array)
        assert np.linalg.norm(state.field.map(state.positions) - scan.points, axis=1).mean() < 0.5
    descent = np.interp(last.trace[:, 0], scan.times_s, scan.states[:, 0])
    assert np.corrcoef(last.trace[-20:, 1], -descent[-20:])[0, 1] > 0.9

    inputs = ["--reference", files / "reference", "--points", files / "points.csv"]
    assert main(["track", *map(str, [tmp_path / "recording", "--out", tmp_path / "again", *inputs])]) == 0
    assert rows(tmp_path / "again" / "points.csv") == rows(tmp_path / "points.csv")


def test_pushed_slices_are_tracked_frozen_and_saved(scan, options, tmp_path, watch):
    with Engine(Pushed(every_slice=True), options, tmp_path / "out") as engine:
        for frame in list(scan)[:80]:
            grid = frame.image.grid
            upright = Grid((1, *grid.size[:2]), grid.origin, grid.axes[:, [2, 0, 1]])
            engine.push(Frame(Image(upright, frame.image.array.reshape(upright.shape)), frame.time_s))
        engine.push(Frame(scan.anatomy, 0.0))
        assert engine.backlog == 81
        watch(engine, lambda state: state.frame == 79 and engine.backlog == 0)
        assert (engine.state.status, engine.state.refused, engine.state.time_s) == ("ok", 1, pytest.approx(15.8))
        engine.freeze()
        engine.save_model(tmp_path / "before.mmodel")
        engine.save_model(tmp_path)
        watch(engine, lambda state: state.saves == 2)
        assert (engine.state.learning, engine.state.saved) == (False, None)
        assert "not saved" in engine.state.message
        for index in range(80, 90):
            engine.push(scan[index])
        engine.finish()
        assert watch(engine)[-1].summary["frames"] == 90
    before, after = (load_tracker(path) for path in (tmp_path / "before.mmodel", tmp_path / "out/model.mmodel"))
    np.testing.assert_allclose(*(tracker.revisit(scan[95]).move(scan.points) for tracker in (before, after)), atol=0.02)


def test_files_wait_during_a_pause_and_stop_writes_the_results(files, options, tmp_path, watch):
    with Engine(Files(files / "slices"), options, tmp_path) as engine:
        watch(engine, lambda state: state.frame >= 1)
        engine.pause()
        watch(engine, lambda state: state.phase == Phase.PAUSED)
        held = engine.state.received
        time.sleep(1)
        engine.poll()
        assert (engine.state.status, engine.state.gate_open) == ("paused", False)
        assert engine.state.received <= held + 1
        engine.resume()
        watch(engine, lambda state: state.frame > held + 1)
        engine.stop()
        summary = watch(engine)[-1].summary
    assert summary["finished"]
    assert held < summary["frames"] == len(read_slices(tmp_path / "recording")) < 110


def test_an_open_connection_does_not_hang_closing_or_reconnecting(scan, options, tmp_path, watch, dial):
    port = 0
    for name in ("first", "second"):
        with Engine(Endpoint("127.0.0.1", port, listen=True), options, tmp_path / name, results=ANY_PORT) as engine:
            watch(engine, lambda state: state.port)
            port, scanner = engine.state.port, dial(engine.state.port)
            dial(engine.state.results_port)
            send(scanner, [scan[0], scan[1]])
            scanner.sendall(pack("IMAGE", "MR", 9, encode_image(scan[2].image))[:999])
            watch(engine, lambda state: state.received == 2)
            closing_s = time.monotonic()
        assert time.monotonic() - closing_s < 2
        assert not engine.alive
        assert is_free(port)
        assert is_free(engine.state.results_port)
        assert len(read_slices(tmp_path / name / "recording")) == 2


@posix
def test_a_dead_child_is_reported_with_its_recording_intact(scan, options, tmp_path, watch, dial):
    with Engine(ANY_PORT, options, tmp_path) as engine:
        watch(engine, lambda state: state.port)
        send(dial(engine.state.port), [scan[index] for index in range(9)])
        watch(engine, lambda state: state.received == 9)
        os.kill(engine.pid, signal.SIGKILL)
        last = watch(engine)[-1]
    assert (last.phase, last.status, last.gate_open) == (Phase.FAILED, "stopped", False)
    assert str(tmp_path / "recording") in last.message
    np.testing.assert_array_equal(read_slices(tmp_path / "recording")[8].image.array, scan[8].image.array)


@posix
def test_a_frozen_child_is_not_trusted_and_never_holds_its_parent_up(scan, options, model, tmp_path, watch):
    with Engine(Pushed(), replace(options, prior=model), tmp_path) as engine:
        watch(engine, lambda state: state.phase == Phase.WAITING)
        engine.push(scan[0])
        watch(engine, lambda state: state.frame == 0)
        os.kill(engine.pid, signal.SIGSTOP)
        assert engine.state.status == "ok"
        assert watch(engine, lambda state: state.status == "stalled")[-1].gate_open is False
        frame = scan[0]
        for _ in range(500):  # far more than a pipe or a socket holds
            engine.push(frame)
            engine.pause()
            engine.poll()
    assert not engine.alive


ORPHANING = """
import os, sys, time
from MotionModelsLib.workflows.engine import Endpoint, Engine
from MotionModelsLib.workflows.options import TrackingOptions
engine = Engine(Endpoint("127.0.0.1", 0, listen=True), TrackingOptions(), sys.argv[1])
while not (engine.state.port or engine.state.over):
    engine.poll()
    time.sleep(0.01)
print(engine.state.port, flush=True)
os._exit(1)
"""


def test_a_dead_parent_ends_the_child_which_tidies_up(tmp_path, until):
    (temporary := tmp_path / "temporary").mkdir()
    command, environment = [sys.executable, "-c", ORPHANING, tmp_path / "out"], os.environ | {"TMPDIR": str(temporary)}
    port = int(subprocess.run(command, stdout=subprocess.PIPE, env=environment, timeout=120).stdout)
    until(lambda: is_free(port) and not list(temporary.glob("*/state-*")))


def test_bad_input_fails_with_one_message_and_no_module_comes_from_the_working_folder(tmp_path, watch, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("numpy.py").write_text("raise SystemExit(7)")
    with Engine(Files("absent"), TrackingOptions(), "out") as engine:
        last = watch(engine)[-1]
    assert last.phase == Phase.FAILED
    assert last.message.startswith("absent: ")
    assert not Path("out").exists()
