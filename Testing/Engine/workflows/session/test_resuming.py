import errno

import pytest

from MotionModelsLib.errors import InputError
from MotionModelsLib.workflows import checkpoint
from MotionModelsLib.workflows.session import Session, TrackingOptions
from MotionModelsLib.workflows.track import track

pytestmark = pytest.mark.usefixtures("no_pictures")


def interrupt_at(frame):
    def progress(done, total):
        if done == frame:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("interval_s", [0, 1e6], ids=["recent checkpoint", "early checkpoint"])
def test_ctrl_c_then_the_same_command_gives_the_results_of_one_run(bench, monkeypatch, interval_s):
    slices, options = bench.record(bench.frames(130)), TrackingOptions(points=bench.points, ahead_ms=400)
    whole = track(slices, bench.folder / "whole", options)
    monkeypatch.setattr(checkpoint, "INTERVAL_S", interval_s)
    with pytest.raises(KeyboardInterrupt):
        track(slices, bench.out, options, progress=interrupt_at(110))
    assert len(bench.rows()) == 220
    with (bench.out / "points.csv").open("a") as table:
        table.write("110,22.0,tumo")
    done = []
    resumed = track(slices, bench.out, options, progress=lambda count, _: done.append(count))
    assert done[0] > 1
    assert resumed | {"latency_ms": 0} == whole | {"latency_ms": 0}
    for name in ("points.csv", "forecast.csv", "model.mmodel"):
        assert (bench.out / name).read_bytes() == (bench.folder / "whole" / name).read_bytes()
    assert not (bench.out / "checkpoint.npz").exists()


def test_a_checkpoint_ahead_of_the_tables_is_not_used(bench):
    slices, options = bench.record(bench.frames(30)), TrackingOptions(points=bench.points)
    with pytest.raises(KeyboardInterrupt):
        track(slices, bench.out, options, progress=interrupt_at(20))
    (bench.out / "frames.csv").write_text("")
    track(slices, bench.out, options)
    assert [int(row["frame"]) for row in bench.rows()[::2]] == list(range(30))


def test_a_full_disk_at_the_end_leaves_the_run_resumable(bench, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    slices, options = bench.record(bench.frames(30)), TrackingOptions(**bench.given)
    with monkeypatch.context() as patch:
        patch.setattr("MotionModelsLib.workflows.results.Outcome._write_pictures", fail)
        with pytest.raises(OSError, match="No space"):
            track(slices, bench.out, options)
    assert len(bench.rows()) == 60
    assert track(slices, bench.out, options)["finished"]
    assert len(bench.rows()) == 60


def test_a_live_run_keeps_every_row_and_its_model_and_carries_on_with_a_new_clock(bench):
    options = TrackingOptions(points=bench.points)
    first = Session(options, bench.out)
    bench.feed(first, bench.frames(20))
    first.close(finished=False, report=False)
    second = Session(options, bench.out)
    bench.feed(second, [bench.frame(time_s) for time_s in (4.0, 4.2)])
    second.abandon()
    with Session(options, bench.out) as third:
        (update,) = bench.feed(third, [bench.frame(1.0)])
    assert (update.frame, update.status) == (22, "ok")
    assert update.positions[0, 2] == pytest.approx(10 - bench.depth(1) + bench.depth(0), abs=0.01)
    assert [int(row["frame"]) for row in bench.rows()[::2]] == list(range(23))
    with pytest.raises(InputError, match="finished run"):
        Session(options, bench.out)


@pytest.mark.parametrize("finish", [True, False])
@pytest.mark.parametrize("change", ["points", "options", "slices"])
def test_a_folder_of_other_results_is_refused_untouched(bench, contents, finish, change):
    slices, options = bench.record(bench.frames(12)), TrackingOptions(**bench.given)
    if finish:
        track(slices, bench.out, options)
    else:
        with pytest.raises(KeyboardInterrupt):
            track(slices, bench.out, options, progress=interrupt_at(9))
    before = contents(bench.out)
    if change == "points":
        bench.points.write_text(bench.points.read_text().replace("10", "11"))
    elif change == "options":
        options = TrackingOptions(adapt=False, **bench.given)
    else:
        slices = bench.record([bench.frame(0.2 * index, drift_mm=1) for index in range(12)], "others")
    with pytest.raises(InputError, match="other results"):
        track(slices, bench.out, options)
    assert contents(bench.out) == before


def test_a_finished_run_is_left_as_it_is(bench, contents):
    slices, options = bench.record(bench.frames(12)), TrackingOptions(**bench.given)
    summary, before = track(slices, bench.out, options), contents(bench.out)
    assert track(slices, bench.out, options) == summary
    assert contents(bench.out) == before


def test_two_runs_cannot_write_into_one_folder(bench):
    with Session(TrackingOptions(), bench.out), pytest.raises(InputError, match="another run"):
        Session(TrackingOptions(), bench.out)
