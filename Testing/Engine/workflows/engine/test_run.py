"""A live run over real sockets, files and a real session, with a tracker whose pace the test controls."""

import errno
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from MotionModelsLib.adaptive.tracker import Estimate, Status, Tracker
from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Grid, Image, LinearMotion, MotionBasis
from MotionModelsLib.io.recording import RecordingWriter
from MotionModelsLib.io.slices import read_slices
from MotionModelsLib.link.endpoint import Endpoint
from MotionModelsLib.link.images import encode_image
from MotionModelsLib.link.wire import Decoder, pack
from MotionModelsLib.workflows import session
from MotionModelsLib.workflows.engine.feeds import scanner_feed
from MotionModelsLib.workflows.engine.reporter import Reporter
from MotionModelsLib.workflows.engine.run import LiveRun, RunSettings
from MotionModelsLib.workflows.engine.state import Phase
from MotionModelsLib.workflows.models import Model

ANY_PORT = Endpoint("127.0.0.1", 0, listen=True)
SAGITTAL = Grid((8, 10, 1), [0, -20, -20], [[0, 0, 8], [5, 0, 0], [0, 5, 0]])
CORONAL = Grid((8, 10, 1), [-20, 0, -20], [[5, 0, 0], [0, 0, 8], [0, 5, 0]])
VOLUME = Grid((21, 21, 21), [-50, -50, -50], np.eye(3) * 5)
RISE = MotionBasis(VOLUME, np.broadcast_to([0, 0, -1], (1, *VOLUME.shape, 3)))


class Puppet(Tracker):
    """Everything has risen by a hundredth of the slice's value. It learns only while ``free`` is set."""

    def __init__(self, needed, estimate_s):
        self.needed, self.estimate_s, self.seen, self.learnt = needed, estimate_s, [], []
        self.free, self.stuck = threading.Event(), threading.Event()
        self.free.set()

    def estimate(self, frame):
        time.sleep(self.estimate_s)
        self.seen.append(int(frame.image.array.flat[0]))
        if self.calibration < 1:
            return Estimate(frame.time_s, Status.CALIBRATING)
        motion = LinearMotion(RISE, np.array([self.seen[-1] / 100]), lambda points: np.ones(len(points)))
        return Estimate(frame.time_s, Status.OK, motion)

    def learn(self):
        if not self.free.is_set():
            self.stuck.set()
            self.free.wait(120)
        self.learnt.append(self.seen[-1])

    @property
    def calibration(self):
        return min(len(self.learnt) / self.needed, 1.0) if self.needed else 1.0

    def revisit(self, frame):
        return None

    def reference(self):
        return None

    def state(self):
        return {}


def message(number, grid=SAGITTAL, stamp_s=None, device="MR"):
    image = Image(grid, np.full(grid.shape, number, np.int16))
    return pack("IMAGE", device, 100 + number / 5 if stamp_s is None else stamp_s, encode_image(image))


def results(connection):
    """Each result as (status, gate, the target's position)."""
    decoder, gate, position = Decoder(["TRANSFORM", "STRING", "STATUS"]), None, None
    while data := connection.recv(1 << 16):
        for part in decoder.feed(data):
            if part.kind == "TRANSFORM":
                position = struct.unpack(">12f", part.content)[9:]
            elif part.kind == "STRING":
                gate = part.content[4:].decode()
            else:
                yield part.content[30:-1].decode(), gate, position
                gate = position = None


@pytest.fixture
def start(tmp_path, monkeypatch, until, dial):
    (tmp_path / "points.csv").write_text("label,r,a,s\ntumour,1,2,3\n")
    runs = []

    def begin(*, needed=0, estimate_s=0.0, field_voxels=0):
        tracker, reporter, out = Puppet(needed, estimate_s), Reporter(lambda _: None, field_voxels), tmp_path / "out"
        monkeypatch.setattr(session, "start_model", lambda *_: Model(tracker, "lowrank", "given"))
        done = []
        run = LiveRun(reporter, after_learning=lambda _: done.append(tracker.seen[-1]))
        options = session.TrackingOptions(points=tmp_path / "points.csv")
        future = pool.submit(run.run, scanner_feed(ANY_PORT), options, RunSettings(out, ANY_PORT))
        until(lambda: reporter.state.port or (future.done() and future.result()))

        def send(*numbers):
            """One at a time, each after the last is done with."""
            for number in numbers:
                live.scanner.sendall(message(number))
                until(lambda number=number: number in done)

        def finish():
            tracker.free.set()
            run.stop(report=False)
            return future.result(120)

        live = SimpleNamespace(run=run, tracker=tracker, reporter=reporter, out=out, done=done, future=future)
        live.scanner, live.send, live.finish = dial(reporter.state.port), send, finish
        live.results = results(dial(reporter.state.results_port))
        next(live.results)
        runs.append(live)
        return live

    with ThreadPoolExecutor() as pool:
        yield begin
        for live in runs:
            live.tracker.free.set()
            live.run.stop(report=False)


def burst_while_stuck(live, until, first, count):
    live.tracker.free.clear()
    live.scanner.sendall(message(first))
    assert live.tracker.stuck.wait(120)
    live.scanner.sendall(b"".join(map(message, range(first + 1, first + 1 + count))))
    until(lambda: live.run.intake.received == first + 1 + count)
    assert len(read_slices(live.out / "recording")) == first + 1 + count
    live.tracker.free.set()
    until(lambda: first + count in live.done)


def test_a_new_message_never_overwrites_an_unread_one(start, until, rows):
    live = start(estimate_s=0.005)
    live.send(0, 1)
    burst_while_stuck(live, until, 2, 30)
    summary = live.finish()
    assert [frame.image.array.flat[0] for frame in read_slices(live.out / "recording")] == list(range(33))
    assert live.tracker.seen == [0, 1, 2, 32]
    assert (summary["frames"], summary["dropped"], live.reporter.state.skipped) == (33, 29, 29)
    written = rows(live.out / "points.csv")
    assert [row["status"] for row in written] == ["ok"] * 3 + ["skipped"] * 29 + ["ok"]
    assert (written[-1]["frame"], float(written[-1]["s"])) == ("32", pytest.approx(3.32, abs=0.01))


def test_the_backlog_of_calibrating_is_caught_up_not_skipped(start, until):
    live = start(needed=10, estimate_s=0.005)
    burst_while_stuck(live, until, 0, 30)
    assert live.finish()["dropped"] == 0
    assert live.tracker.seen == list(range(31))
    assert live.tracker.learnt == list(range(10))


def test_the_backlog_of_the_last_step_of_calibrating_is_not_skipped_either(start, until):
    live = start(needed=3, estimate_s=0.005)
    live.send(0, 1)
    burst_while_stuck(live, until, 2, 30)
    assert live.finish()["dropped"] == 0


def test_slices_that_had_to_wait_are_not_learnt_but_no_plane_starves(start, until):
    live = start()
    turns = threading.Semaphore(0)
    learn = live.tracker.learn
    live.tracker.learn = lambda: turns.acquire(timeout=120) and learn()
    for number in range(5):
        live.scanner.sendall(message(number, CORONAL if number % 2 else SAGITTAL))
        until(lambda number=number: live.run.intake.received > number)
        if number in (1, 3, 4):  # the slice before is still being learnt
            turns.release()
        until(lambda number=number: number in live.tracker.seen)
        if number == 1:
            until(lambda: 1 in live.done)
    live.finish()
    assert live.tracker.learnt == [0, 2, 3]


def test_acquisition_times_are_kept_in_a_burst(start, until, rows):
    live = start()
    live.scanner.sendall(b"".join(message(0, stamp_s=stamp_s) for stamp_s in (100.0, 100.2, 100.7)))
    until(lambda: live.run.intake.received == 3)
    live.finish()
    np.testing.assert_allclose(np.diff(read_slices(live.out / "recording").times_s), [0.2, 0.5])
    np.testing.assert_allclose(np.diff([float(row["time_s"]) for row in rows(live.out / "points.csv")]), [0.2, 0.5])


def test_streams_whose_names_differ_only_after_byte_20_are_two_planes(start, until):
    live = start()
    for number in range(4):
        grid, name = [(SAGITTAL, "sagittal"), (CORONAL, "coronal")][number % 2]
        live.scanner.sendall(message(number, grid, device=f"Real-time cine series, {name}"))
    until(lambda: live.run.intake.received == 4)
    assert live.finish()["planes"] == 2
    recording = read_slices(live.out / "recording")
    assert recording.plane_of.tolist() == [0, 1, 0, 1]
    assert recording[1].image.grid.matches(CORONAL, 1e-4)


def test_reconnection_keeps_the_model_and_refusals_are_counted(start, until, dial):
    live = start(needed=2)
    live.send(0, 1)
    live.scanner.sendall(message(2)[:-1] + b"!")
    until(lambda: live.reporter.state.refused == 1)
    assert "checksum" in live.reporter.state.message
    live.scanner.close()
    until(lambda: not live.reporter.state.connected)
    live.scanner = dial(live.reporter.state.port)
    live.send(2)
    summary = live.finish()
    assert (summary["statuses"], summary["link"]["refused"]) == ({"calibrating": 2, "ok": 1}, 1)


def test_a_stall_closes_the_gate_even_while_the_model_is_stuck(start, until):
    live = start()
    live.tracker.free.clear()
    live.scanner.sendall(message(50))
    trusted = next(result for result in live.results if result[0] != "calibrating")
    assert trusted == ("ok", "open", pytest.approx((1, 2, 3.5), abs=0.01))
    assert next(live.results) == ("stalled", "closed", None)
    live.tracker.free.set()
    until(lambda: live.reporter.state.status == "stalled")
    assert (live.reporter.state.gate_open, live.reporter.state.target_status) == (False, ("stalled",))
    assert live.finish()["stalls"] == 1


def test_an_estimate_that_is_ready_too_late_is_not_sent(start, until):
    live = start()
    live.tracker.free.clear()
    live.scanner.sendall(message(0))
    assert live.tracker.stuck.wait(120)
    live.scanner.sendall(message(1))
    until(lambda: live.run.intake.received == 2)
    time.sleep(live.run.intake.pace.patience_s + 0.5)
    live.tracker.free.set()
    until(lambda: 1 in live.done)
    assert live.finish()["link"]["unsent"] == 1
    assert [position for _, _, position in live.results if position] == [pytest.approx((1, 2, 3))]


def test_a_paused_scanner_is_recorded_but_not_tracked(start, until):
    live = start()
    live.send(0)
    live.run.pause(True)
    live.scanner.sendall(message(1) + message(2))
    until(lambda: live.reporter.state.skipped == 2)
    assert ("paused", "closed", None) in live.results
    assert live.reporter.state.phase == Phase.PAUSED
    live.run.pause(False)
    live.send(3)
    live.finish()
    assert (live.tracker.seen, len(read_slices(live.out / "recording"))) == ([0, 3], 4)


def test_stopping_frees_the_ports_while_the_model_is_stuck(start):
    live = start()
    live.tracker.free.clear()
    live.scanner.sendall(message(0))
    assert live.tracker.stuck.wait(120)
    live.run.stop(report=False)
    state = live.reporter.state
    assert (state.phase, state.gate_open) == (Phase.FINISHING, False)
    assert list(live.results)[-1] == ("stopped", "closed", None)
    for port in (state.port, state.results_port):
        socket.create_server(("127.0.0.1", port)).close()


def test_the_dense_field_is_coarsened_to_fit(start, until):
    live = start(field_voxels=2000)
    live.send(250)
    field = live.reporter.state.field
    assert 500 < np.prod(field.grid.size) <= 2000
    assert field.grid.contains(VOLUME.corners()).all()
    np.testing.assert_allclose(field.vectors, np.broadcast_to([0, 0, -2.5], field.vectors.shape), atol=1e-5)


def test_a_failed_recording_ends_the_run_with_the_gate_closed(start, monkeypatch, rows):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    live = start()
    live.send(0, 1)
    monkeypatch.setattr(RecordingWriter, "write", full)
    live.scanner.sendall(message(2))
    with pytest.raises(OSError, match="No space"):
        live.future.result(120)
    assert list(live.results)[-1] == ("stopped", "closed", None)
    assert len(read_slices(live.out / "recording")) == len(rows(live.out / "points.csv")) == 2
    with pytest.raises(InputError, match="--resume"):
        RunSettings(live.out)


def test_a_run_that_gets_no_slice_leaves_its_folder_usable(start):
    assert start().finish()["frames"] == 0
    again = start()
    again.send(0)
    assert again.finish()["frames"] == 1
