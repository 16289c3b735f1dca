"""Faults change the status on their own frame, and teach the model nothing."""

import numpy as np
import pytest

from MotionModelsLib.adaptive.lowrank.tracker import LowRankTracker
from MotionModelsLib.geometry import Frame, Image
from MotionModelsLib.phantoms.scanner import Event


def test_a_bad_frame_is_flagged_and_leaves_no_trace(scan_of, tracked, follow):
    bad = {70: "blank", 90: "corrupt", 110: "foreign"}
    scan, run = scan_of(), tracked(events=tuple(Event(kind, frame) for frame, kind in bad.items()))
    assert "ok" not in run.statuses[list(bad)]
    kept = [n for n in range(len(scan)) if run.statuses[n] in ("ok", "calibrating")]
    assert len(kept) >= len(scan) - 6
    without = follow(LowRankTracker(scan.reference), [scan[n] for n in kept], scan.truth()[kept], scan.points)
    np.testing.assert_array_equal(run.errors[kept], without.errors)


@pytest.mark.parametrize("layout", ["sweep", "orthogonal", "single"])
def test_a_cough_is_flagged_until_it_is_over(tracked, layout):
    run = tracked(layout=layout, events=(Event("cough", 100),))
    assert "ok" not in run.statuses[100:104] and set(run.statuses[115:]) == {"ok"}
    assert run.errors[100:115][run.statuses[100:115] == "ok"].mean(1).max() < 3.0


def test_a_lasting_shift_is_flagged_and_then_followed_also_after_saving(scan_of, tracked):
    changes = {"frames": 200, "events": (Event("shift", 90),)}
    scan, run = scan_of(**changes), tracked(**changes)
    stacked = np.arange(130, 200)[np.arange(130, 200) % 7 > 0]  # all but the plane that has left the stack
    assert "ok" not in run.statuses[90:102] and set(run.statuses[stacked]) == {"ok"}
    assert run.errors[stacked].mean() < 1.5 and (run.errors[stacked] <= run.radii[stacked]).mean() > 0.9
    motion = LowRankTracker.from_state(run.tracker.state()).revisit(scan[169])
    assert np.linalg.norm(motion.move(scan.points) - scan.truth()[169], axis=1).mean() < 1.5


def test_a_plane_that_a_shift_carries_out_of_the_stack_is_met_as_a_new_one(scan_of, tracked):
    changes = {"frames": 200, "events": (Event("shift", 90),)}
    scan, run = scan_of(**changes), tracked(**changes)
    unknown = [scan[n].image.grid.centre[0] for n in np.flatnonzero(run.statuses == "unknown-plane")]
    assert len(unknown) == 8 and set(unknown) == {min(scan[n].image.grid.centre[0] for n in range(6))}
    assert set(run.statuses[175:]) == {"ok"} and run.errors[90:][run.statuses[90:] == "ok"].mean(1).max() < 3.0


def test_crossing_planes_each_show_the_part_of_a_shift_that_the_other_cannot(scan_of, tracked):
    changes = {"layout": "orthogonal", "frames": 170, "events": (Event("shift", 90),)}
    scan, run = scan_of(**changes), tracked(**changes)
    assert "ok" not in run.statuses[90:102] and set(run.statuses[130:]) == {"ok"}
    miss = run.estimates[-1].motion.move(scan.points) - scan.truth()[-1]
    assert np.abs(miss.mean(0)).max() < 1.0 and (run.errors[130:] <= run.radii[130:]).mean() > 0.9


@pytest.mark.parametrize("layout", ["sweep", "orthogonal", "single"])
def test_another_patient_is_never_taken_for_a_shift(tracked, layout):
    run = tracked(layout=layout, frames=150, events=tuple(Event("foreign", frame) for frame in range(60, 150)))
    assert "ok" not in run.statuses[60:]


@pytest.mark.parametrize("fill", [0.0, 7.0, np.nan, np.inf])
@pytest.mark.parametrize("calibrated", [False, True])
def test_empty_pixels_give_no_estimate(scan_of, tracked, fill, calibrated):
    tracker = LowRankTracker.from_state(tracked().tracker.state()) if calibrated else LowRankTracker()
    image = scan_of()[0].image
    pixels = (
        np.full(image.array.shape, fill) if np.isfinite(fill) else np.where(image.array > image.array.mean(), fill, 1)
    )
    estimate = tracker.estimate(Frame(Image(image.grid, pixels), 0.0))
    assert (estimate.status, estimate.motion) == ("blank", None)


def test_faults_during_calibration_do_not_spoil_the_model(tracked):
    run = tracked(events=(Event("foreign", 0), Event("corrupt", 17), Event("blank", 25)))
    assert run.errors[80:].mean() < 1.25 * tracked().errors[80:].mean()
