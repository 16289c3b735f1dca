from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from MotionModelsLib.adaptive.manifold.tracker import ManifoldTracker
from MotionModelsLib.adaptive.tracker import Status
from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Frame, Grid, Image
from MotionModelsLib.io.archive import read_archive, write_archive
from MotionModelsLib.phantoms.scanner import NUISANCES, Event, ScanSettings, simulate

SETTINGS = ScanSettings.small(frames=175, rate_hz=2.0, point_count=60, seed=1)


def run(tracker, frames):
    estimates = []
    for frame in frames:
        estimates.append(tracker.estimate(frame))
        tracker.learn()
    return estimates


def errors(estimates, scan, points=None):
    points = scan.points if points is None else points
    pairs = zip(estimates, scan.truth(), strict=True)
    return np.array([np.linalg.norm(e.motion.move(points) - true, axis=1) for e, true in pairs if e.motion])


def error_share(estimates, scan, points=None):
    """The mean error as a share of that of assuming no motion."""
    return errors(estimates, scan, points).mean() / np.linalg.norm(scan.truth() - scan.points, axis=-1).mean()


def moved(image, shift):
    return Image(Grid(image.grid.size, image.grid.origin + shift, image.grid.axes), image.array)


@pytest.fixture(scope="module")
def scan():
    return simulate(SETTINGS)


@pytest.fixture(scope="module")
def tracked(scan):
    tracker = ManifoldTracker(scan.reference)
    return tracker, run(tracker, scan)


def test_it_calibrates_on_ten_sweeps_and_then_follows_the_breath(scan, tracked):
    tracker, estimates = tracked
    assert [e.status for e in estimates] == [Status.CALIBRATING] * 70 + [Status.OK] * 105
    assert tracker.calibration == 1
    assert error_share(estimates, scan) < 0.45
    radii = np.array([e.motion.radius95(scan.points) for e in estimates[70:]])
    assert 0.88 < (errors(estimates, scan) <= radii).mean() < 0.995
    np.testing.assert_allclose(tracker.reference().resampled(scan.planes[2]).array, scan.reference[2].array, atol=1)


def test_the_dense_field_undoes_the_motion_and_the_radius_grows_outside(scan, tracked):
    motion = tracked[1][70 + int(scan.states[70:, 0].argmax())].motion
    now = motion.move(scan.points)
    assert np.abs(now - scan.points).max() > 8
    assert np.abs(motion.field().map(now) - scan.points).mean() < 0.1
    assert (motion.radius95(scan.points - [150, 0, 0]) > 12).all()


@pytest.mark.parametrize("case", ["oblique", "volume", "no coronal reference", "sga"])
def test_other_planes_references_and_sga(case):
    scan = simulate(replace(SETTINGS, **NUISANCES.get(case, {})))
    reference = {"volume": [scan.anatomy], "no coronal reference": scan.reference[:-1]}.get(case, scan.reference)
    estimates = run(ManifoldTracker(reference, coronal=case != "sga"), scan)
    assert error_share(estimates, scan) < 0.55
    assert estimates[-1].status == (Status.UNKNOWN_PLANE if case == "sga" else Status.OK)


def test_a_reference_with_a_smaller_field_of_view_limits_the_model_to_it(scan):
    tracker = ManifoldTracker([scan.anatomy.resampled(Grid.around([[0, -70, -100], [140, 110, 90]], 4.0))])
    estimates = run(tracker, scan)
    inside = tracker.reference().grid.contains(scan.points, margin_mm=-5)
    assert 15 < inside.sum() < 50
    assert errors(estimates, scan)[:, inside].mean() < 0.55 * np.linalg.norm(scan.truth() - scan.points, axis=-1).mean()
    assert ManifoldTracker.from_state(tracker.state()).estimate(scan[0]).status == Status.OK


def test_the_radius_allows_for_a_reference_of_another_contrast():
    scan = simulate(replace(SETTINGS, **NUISANCES["breath-hold"]))
    estimates = run(ManifoldTracker(scan.reference), scan)
    radii = np.array([e.motion.radius95(scan.points) for e in estimates if e.motion])
    assert (errors(estimates, scan) <= radii).mean() > 0.88


def test_without_a_reference_it_finds_exhale():
    scan = simulate(replace(SETTINGS, events=(Event("foreign", 0), Event("corrupt", 8))))
    tracker = ManifoldTracker()
    assert tracker.revisit(scan[2]) is None
    estimates = run(tracker, scan)
    assert error_share(estimates, scan) < 0.5
    assert np.abs(tracker.revisit(scan[2]).move(scan.points) - scan.truth()[2]).mean() < 1


def test_adapting_learns_deep_breathing_and_freezing_does_not():
    scan = simulate(replace(SETTINGS, frames=280, deep_from=0.25))
    adapting, frozen = ManifoldTracker(scan.reference), ManifoldTracker(scan.reference, adapt=False)
    late = [errors(run(tracker, scan), scan)[-60:].mean() for tracker in (adapting, frozen)]
    assert late[0] < 0.85 * late[1]
    assert frozen.version == 1


@pytest.mark.parametrize(
    ("kind", "status"),
    [("blank", Status.BLANK), ("corrupt", Status.MISMATCH), ("foreign", Status.MISMATCH), ("shift", Status.SUDDEN)],
)
def test_bad_frames_are_flagged_and_not_learnt(tracked, kind, status):
    tracker = ManifoldTracker.from_state(tracked[0].state())
    bad = simulate(replace(SETTINGS, events=tuple(Event(kind, n) for n in range(1 if kind == "shift" else 7))))
    statuses = [e.status for e in run(tracker, (bad[n] for n in range(7)))]
    assert Status.OK not in statuses
    assert statuses.count(status) >= (5 if kind == "corrupt" else 7)  # the worst corruption leaves no anatomy
    assert tracker.version == tracked[0].version


def test_missing_values_and_unknown_planes_give_no_motion(scan, tracked):
    image = scan[0].image
    holed = Image(image.grid, np.where(image.array > 500, np.nan, image.array))
    estimates = [tracked[0].estimate(Frame(each, 0.0)) for each in (holed, moved(image, [3, 0, 0]))]
    assert [(e.status, e.motion) for e in estimates] == [(Status.MISMATCH, None), (Status.UNKNOWN_PLANE, None)]


def test_a_localiser_and_a_blank_frame_do_not_stop_calibration(scan):
    blank = Frame(Image(scan.planes[0], 0 * scan[0].image.array), 0.0)
    frames = [Frame(moved(scan[3].image, [2, 0, 0]), 0.0), blank, *(scan[n] for n in range(71))]
    assert run(ManifoldTracker(scan.reference), frames)[-1].status == Status.OK


@pytest.mark.parametrize("stop", [30, 100])
def test_a_saved_state_carries_on_identically(scan, tracked, stop, tmp_path):
    first = ManifoldTracker(scan.reference)
    run(first, (scan[n] for n in range(stop)))
    write_archive(tmp_path / "model", "test", {}, first.state())
    second = ManifoldTracker.from_state(read_archive(tmp_path / "model").arrays)
    last = run(second, (scan[n] for n in range(stop, 120)))[-1].motion
    np.testing.assert_array_equal(last.move(scan.points), tracked[1][119].motion.move(scan.points))
    np.testing.assert_array_equal(last.radius95(scan.points), tracked[1][119].motion.radius95(scan.points))


def test_a_state_saved_by_the_first_release_opens_and_tracks():
    scan = simulate(ScanSettings.small(frames=60, planes=2, matrix=(40, 48), rate_hz=1.0))
    tracker = ManifoldTracker.from_state(read_archive(Path(__file__).with_name("manifold-1.mmodel")).arrays)
    estimates = run(tracker, scan)
    assert estimates[0].status == Status.OK
    assert error_share(estimates, scan) < 0.6


@pytest.mark.parametrize("layout", ["single", "orthogonal"])
def test_layouts_without_a_sweep_are_refused(layout):
    with pytest.raises(InputError, match="need a sweep"):
        run(ManifoldTracker(), simulate(replace(SETTINGS, layout=layout)))


def test_a_sweep_without_a_coronal_plane_needs_sga(scan):
    frames = [scan[n] for n in range(72) if n % 7 < 6]
    with pytest.raises(InputError, match="plane that crosses"):
        run(ManifoldTracker(scan.reference), frames)
    assert run(ManifoldTracker(scan.reference, coronal=False), frames)[-1].status == Status.OK


def test_a_reference_elsewhere_or_of_something_else_is_refused(scan):
    with pytest.raises(InputError, match="does not overlap"):
        run(ManifoldTracker([moved(image, [0, 0, 900]) for image in scan.reference]), (scan[n] for n in range(8)))
    with pytest.raises(InputError, match="blank"):
        run(ManifoldTracker([Image(image.grid, 0 * image.array) for image in scan.reference]), scan)
    with pytest.raises(InputError, match="does not resemble"):
        run(ManifoldTracker(simulate(replace(SETTINGS, seed=2)).reference), scan)
