"""``motionmodels live`` and ``replay``."""

import json
import os
import re
import signal
import socket
import sys
from contextlib import ExitStack
from subprocess import PIPE, Popen
from types import SimpleNamespace

import numpy as np
import pytest

from MotionModelsLib.cli.main import main
from MotionModelsLib.io.slices import read_slices
from MotionModelsLib.link.connection import Link
from MotionModelsLib.link.endpoint import Endpoint
from MotionModelsLib.link.images import decode_slice
from MotionModelsLib.phantoms.scanner import ScanSettings, simulate
from MotionModelsLib.workflows.replay import Player

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
LIMITED = """
import resource, sys
from MotionModelsLib.cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, (14_000, 14_000))
sys.exit(main())
"""


@pytest.fixture
def listening():
    """Starts a command on a free port, and gives the process and the port."""
    with ExitStack() as stack:

        def start(*arguments, program=("-m", "MotionModelsLib")):
            command = [sys.executable, *program, *map(str, arguments), "--listen", "0"]
            process = stack.enter_context(Popen(command, stdout=PIPE, stderr=PIPE, text=True))
            stack.callback(process.kill)
            line = process.stderr.readline()
            found = re.match(r"Listening on 127\.0\.0\.1:(\d+)", line)
            assert found, line
            return process, int(found[1])

        yield start


@pytest.fixture
def tracking(files):
    return ["--reference", str(files / "reference"), "--points", str(files / "points.csv")]


def play(port, frames):
    with Link(Endpoint("127.0.0.1", port)) as link:
        return max(Player(frames, 0).send(link, first_wait_s=60, rejoin_s=0))


def errors_mm(table, truth):
    return [
        np.linalg.norm([float(row[axis]) for axis in "ras"] - truth[int(row["frame"]), number % truth.shape[1]])
        for number, row in enumerate(table)
        if row["status"] == "ok"
    ]


def test_live_records_a_replay_exactly_and_follows_the_truth(scan, files, tracking, tmp_path, listening, rows, capsys):
    replay, port = listening("replay", files / "slices", "--speed", 8)
    assert main(["live", "--connect", f"127.0.0.1:{port}", "--frames", "110", "--out", str(tmp_path), *tracking]) == 0
    assert (replay.communicate(timeout=60)[0], replay.returncode) == ("Sent 110 of 110 slices.\n", 0)
    assert "110 slices" in capsys.readouterr().out
    recording = read_slices(tmp_path / "recording")
    np.testing.assert_allclose(recording.times_s, scan.times_s, atol=2e-6)
    for recorded, sent in zip(recording, scan, strict=True):
        np.testing.assert_array_equal(recorded.image.array, sent.image.array, strict=True)
        assert recorded.image.grid.matches(sent.image.grid, 1e-3)
    truth = scan.truth()
    assert (
        np.mean(errors_mm(rows(tmp_path / "points.csv"), truth))
        < 0.5 * np.linalg.norm(truth - scan.points, axis=2).mean()
    )
    assert json.loads((tmp_path / "summary.json").read_text())["finished"]


@posix
@pytest.mark.parametrize("fault", ["kill", "ctrl-c", "full disk"])
def test_an_interrupted_run_keeps_its_results_and_resumes(fault, scan, tracking, tmp_path, listening, until, rows):
    frames, command = list(scan)[:60], ["live", "--out", tmp_path, "--frames", 60, *tracking]
    live, port = listening(*command, **({"program": ("-c", LIMITED)} if fault == "full disk" else {}))
    play(port, frames[:59] if fault == "full disk" else frames[:20])
    if fault != "full disk":
        until(lambda: len(rows(tmp_path / "points.csv")) == 20 * len(scan.labels))
        live.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGINT)
    complaint = live.communicate(timeout=120)[1]
    assert live.returncode == {"kill": -9, "ctrl-c": 130, "full disk": 2}[fault], complaint
    assert "Traceback" not in complaint
    assert (tmp_path / "report.html").exists() == (fault == "ctrl-c")
    earlier = (tmp_path / "points.csv").read_bytes() if fault != "full disk" else b""
    recorded = len(read_slices(tmp_path / "recording"))
    assert recorded >= 20

    assert main([*map(str, command), "--listen", "0"]) == 2  # only --resume says that it is the same patient
    live, port = listening(*command, "--resume")
    play(port, frames[recorded:])
    assert live.wait(120) == 0
    assert (tmp_path / "points.csv").read_bytes().startswith(earlier)
    assert [int(row["frame"]) for row in rows(tmp_path / "points.csv")[:: len(scan.labels)]] == list(range(60))
    for kept, sent in zip(read_slices(tmp_path / "recording"), frames, strict=True):
        np.testing.assert_array_equal(kept.image.array, sent.image.array)


def test_replay_plays_the_phantom_and_ends_when_the_receiver_stays_away(listening, until):
    replay, port = listening("replay", "small-phantom")
    with Link(Endpoint("127.0.0.1", port), ["IMAGE"]) as link:
        first = until(lambda: link.poll(0.1))[0]
    np.testing.assert_array_equal(decode_slice(first.content).array, simulate(ScanSettings.small())[0].image.array)
    assert first.stamp_s > 0
    assert replay.communicate(timeout=60)[0].endswith("of 140 slices. The receiver left.\n")


def test_the_player_keeps_acquisition_intervals_and_never_runs_early(scan, monkeypatch):
    waits = []
    clock = SimpleNamespace(perf_counter=lambda: sum(waits) + 1e-9 * len(waits), time=lambda: 1000)
    monkeypatch.setattr("MotionModelsLib.workflows.replay.time", clock)
    player = Player([scan[index] for index in (3, 4, 9)], 2, hold=lambda: 0.2 < sum(waits) < 5.2)
    played = [(sum(waits), stamp_s) for _, stamp_s in player.play(waits.append)]
    np.testing.assert_allclose(played, [(0, 1000), (0.1, 1000.2), (5.6, 1001.2)], atol=0.03)


def test_bad_input_gets_one_message_and_leaves_nothing(files, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        used, closed = (str(connection.getsockname()[1]) for connection in (taken, deaf))
        live = ["live", "--out", str(tmp_path / "out"), "--listen"]
        replay = ["replay", str(files / "slices"), "--connect", closed]
        for arguments, cause in [
            ([*live, used], f"cannot listen on 127.0.0.1:{used}"),
            ([*live, "0", "--send-listen", used], f"cannot listen on 127.0.0.1:{used}"),
            ([*live, "0", "--frames", "0"], "--frames must be 1 or more"),
            ([*replay, "--speed", "-1"], "speed must be 0 or more"),
            ([*replay, "--wait", "0.2"], "no receiver"),
        ]:
            assert main(arguments) == 2
            (line,) = capsys.readouterr().err.splitlines()
            assert cause in line
            assert not list(tmp_path.glob("out/[!.]*"))
