"""Causality, saving and bounded memory."""

from pathlib import Path

import numpy as np

from MotionModelsLib.adaptive.lowrank import model
from MotionModelsLib.adaptive.lowrank.tracker import LowRankTracker
from MotionModelsLib.workflows.models import load_tracker


def test_a_shorter_run_gives_the_same_estimates_whatever_is_revisited_or_saved(scan_of, tracked):
    scan = scan_of()
    tracker = LowRankTracker(scan.reference)
    for n in range(70):
        motion = tracker.estimate(scan[n]).motion
        tracker.revisit(scan[3])
        tracker.state()
        tracker.learn()
    np.testing.assert_array_equal(motion.move(scan.points), tracked().estimates[69].motion.move(scan.points))


def test_saving_during_calibration_loses_nothing(scan_of, tracked, follow):
    scan = scan_of()
    early = follow(LowRankTracker(scan.reference), [scan[n] for n in range(20)], scan.truth()[:20], scan.points)
    resumed = LowRankTracker.from_state(early.tracker.state())
    run = follow(resumed, [scan[n] for n in range(20, 50)], scan.truth()[20:50], scan.points)
    np.testing.assert_array_equal(run.errors, tracked().errors[20:50])


def test_a_saved_model_takes_up_a_new_stream_at_once(scan_of, tracked, follow):
    scan, state = scan_of(), tracked().tracker.state()
    assert all(array.dtype.kind in "fiub" for array in state.values())
    run = follow(LowRankTracker.from_state(state), [scan[n] for n in range(40)], scan.truth()[:40], scan.points)
    assert set(run.statuses) == {"ok"} and run.errors.mean() < 0.6


def test_memory_is_bounded_and_keeps_the_deepest_breath(scan_of, follow, monkeypatch):
    monkeypatch.setattr(model, "_MOST_A_PLANE", 40)
    scan = scan_of(layout="single")
    state = follow(LowRankTracker(scan.reference), scan, scan.truth(), scan.points).tracker.state()
    times_s = state["model.plane0.facts"][:, 0]
    assert len(times_s) == 40 and times_s.max() == scan.times_s[-1]
    kept = np.isin(scan.times_s, times_s)
    assert kept[:100].any() and scan.states[kept, 0].max() > 0.97 * scan.states[:, 0].max()


def test_a_model_saved_in_format_1_opens_whole(scan_of, follow):
    tracker = load_tracker(Path(__file__).with_name("lowrank-1.mmodel"))
    assert len(tracker.state()["model.plane0.weights"]) == 46
    scan = scan_of(seed=0, layout="single", matrix=(36, 40), pixel_mm=4.0, frames=46, point_count=1)
    run = follow(tracker, scan, scan.truth(), scan.points)
    assert set(run.statuses) == {"ok"}
    assert run.errors.mean() < 0.2 * np.linalg.norm(scan.truth() - scan.points, axis=-1).mean()
