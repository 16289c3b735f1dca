"""Accuracy against the phantom's true motion."""

import numpy as np
import pytest

from MotionModelsLib.adaptive.lowrank.tracker import LowRankTracker
from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Frame, Grid, Image, MotionBasis, MotionPrior
from MotionModelsLib.phantoms.scanner import NUISANCES

LATE = np.s_[80:]


def still_mm(scan):
    return np.linalg.norm(scan.truth()[LATE] - scan.points, axis=-1).mean()


def test_a_sweep_is_followed_to_a_fraction_of_a_pixel_with_an_honest_radius(scan_of, tracked):
    run = tracked()
    assert set(run.statuses[:41]) == {"calibrating"} and set(run.statuses[42:]) == {"ok"}
    assert run.errors[LATE].mean() < 0.6 < still_mm(scan_of()) / 4
    assert 0.9 <= (run.errors[LATE] <= run.radii[LATE]).mean() <= 0.995


def test_motion_across_the_planes_is_seen(scan_of, tracked):
    scan, run = scan_of(), tracked()
    estimated = np.array([estimate.motion.move(scan.points) for estimate in run.estimates[LATE]]) - scan.points
    true = scan.truth()[LATE] - scan.points
    assert np.abs(estimated - true)[..., 0].mean() < 0.6 * np.abs(true[..., 0]).mean()


@pytest.mark.parametrize(
    "changes",
    [{"layout": "orthogonal"}, {"layout": "single"}, {"drift_mm": 9.0}, {"deep_from": 0.4}, *NUISANCES.values()],
    ids=lambda changes: "-".join(map(str, changes.items())),
)
def test_other_layouts_breathing_and_nuisances_are_followed(scan_of, tracked, changes):
    run = tracked(**changes)
    assert run.errors[LATE].mean() < 0.33 * still_mm(scan_of(**changes))
    flagged = run.statuses[LATE] != "ok"
    assert flagged.mean() <= 0.05 and (run.errors[LATE][flagged].mean(1) > 2.0).all()  # only where it is really off


def test_learning_beats_a_frozen_model_on_drift(scan_of, tracked, follow):
    scan = scan_of(drift_mm=9.0)
    frozen = follow(LowRankTracker(scan.reference, adapt=False), scan, scan.truth(), scan.points)
    assert frozen.tracker.version == 1
    assert tracked(drift_mm=9.0).errors[-30:].mean() < 0.8 * frozen.errors[-30:].mean()


def test_without_a_reference_exhale_is_found(scan_of, follow):
    scan = scan_of()
    run = follow(LowRankTracker(), scan, scan.truth(), scan.points)  # the points lie at true exhale
    assert run.errors[-40:].mean() < 1.0
    assert run.tracker.reference().grid.size[2] == 6


def test_a_volume_serves_as_the_reference(scan_of, follow):
    scan = scan_of()
    assert follow(LowRankTracker([scan.anatomy]), scan, scan.truth(), scan.points).errors[LATE].mean() < 0.8


def test_mirrored_and_transposed_slices_give_the_same_motion(scan_of, tracked, follow):
    def turned(image):
        grid = image.grid
        axes = np.c_[-grid.axes[:, 1], grid.axes[:, 0], -grid.axes[:, 2]]
        origin = grid.index_to_ras([0, grid.size[1] - 1, 0])
        return Image(Grid((grid.size[1], grid.size[0], 1), origin, axes), image.array[:, ::-1].swapaxes(1, 2))

    scan = scan_of()
    frames = [Frame(turned(frame.image), frame.time_s) for frame in scan]
    run = follow(LowRankTracker([turned(image) for image in scan.reference]), frames, scan.truth(), scan.points)
    assert run.errors[LATE].mean() == pytest.approx(tracked().errors[LATE].mean(), abs=0.1)


def test_a_wrong_prior_estimates_at_once_and_is_pulled_to_the_patient(scan_of, follow):
    scan = scan_of()
    grid = scan.anatomy.grid.with_spacing(8.0)
    true = scan.true_motion(int(scan.states[:, 0].argmax())).field(grid).vectors
    skewed = true + np.abs(true[..., 2:]) * [0.25, -0.25, 0]
    prior = MotionPrior(scan.anatomy, MotionBasis(grid, skewed[None]), np.linspace(0, 1, 9)[:, None], 0.3)
    frozen, learnt = (
        follow(LowRankTracker(prior=prior, adapt=adapt), [scan[n] for n in range(60)], scan.truth()[:60], scan.points)
        for adapt in (False, True)
    )
    assert learnt.statuses[0] == "ok"
    assert learnt.errors[30:].mean() < min(0.7 * frozen.errors[30:].mean(), 1.0)


def test_breathing_that_starts_after_a_still_calibration_is_learnt(scan_of, follow):
    scan = scan_of(layout="single")
    exhale = scan[int(scan.states[:, 0].argmin())].image
    tracker = LowRankTracker(scan.reference)
    for n in range(80):
        tracker.estimate(Frame(exhale, (n - 80) / 5))
        tracker.learn()
    assert follow(tracker, scan, scan.truth(), scan.points).errors[-40:].mean() < 0.4 * still_mm(scan)


def test_a_plane_that_comes_late_is_taken_up(scan_of, follow):
    scan = scan_of(layout="orthogonal", frames=200)
    kept = [n for n in range(200) if n % 2 == 0 or n > 90]
    run = follow(LowRankTracker(), [scan[n] for n in kept], scan.truth()[kept], scan.points)
    assert run.statuses[kept.index(91)] == "unknown-plane"
    assert set(run.statuses[-30:]) == {"ok"} and run.errors[-30:].mean() < 0.5 * still_mm(scan)


def test_fields_do_not_fold_and_match_the_points(scan_of, tracked):
    scan, run = scan_of(deep_from=0.4), tracked(deep_from=0.4)
    for estimate in run.estimates[60::8]:
        field = estimate.motion.field(estimate.motion.grid.with_spacing(4.0))
        assert field.determinant().min() > 0
        assert np.median(np.linalg.norm(field.map(estimate.motion.move(scan.points)) - scan.points, axis=1)) < 0.15


def test_sliding_leaves_the_chest_wall_behind(scan_of, follow):
    scan = scan_of(layout="single", matrix=(150, 150), pixel_mm=1.7, voxel_mm=2.0)  # fine enough to show the ribs
    deepest = 80 + int(scan.states[LATE, 0].argmax())
    motion = follow(LowRankTracker(scan.reference), scan, scan.truth(), scan.points).estimates[deepest].motion
    line = scan.points[0] - np.arange(130.0)[:, None] * [0, 1, 0]  # from the tumour through the back
    true, found = scan.true_motion(deepest).pull(line)[:, 2], motion.pull(line)[:, 2]

    def width_mm(profile):
        return int(np.argmax(profile < 0.2 * true[0]) - np.argmax(profile < 0.8 * true[0]))

    assert 0 < width_mm(found) <= width_mm(true) + 10
    wall = np.argmax(true < true[0] / 2)
    behind = scan.anatomy.sample(line)[wall:]
    ribs = wall + np.argmax(behind > 2 * behind[4])  # the muscle before them has no texture to place the edge by
    assert wall - 4 <= np.argmax(found < true[0] / 2) <= ribs < wall + 16


def test_the_radius_grows_away_from_a_lone_plane(scan_of, tracked):
    scan = scan_of(layout="single")
    motion = tracked(layout="single").estimates[80 + int(scan.states[LATE, 0].argmax())].motion
    near, far = (motion.radius95(scan.points + mm * scan.planes[0].normal).mean() for mm in (0, 40))
    assert far > 1.15 * near


def test_a_reference_elsewhere_is_refused_at_the_first_slice(scan_of):
    scan = scan_of()
    far = [Image(Grid(i.grid.size, i.grid.origin + 900, i.grid.axes), i.array) for i in scan.reference]
    with pytest.raises(InputError, match="does not overlap"):
        LowRankTracker(far).estimate(scan[0])


def test_slices_that_never_keep_their_plane_or_are_tiny_are_refused(scan_of):
    image, tracker = scan_of()[0].image, LowRankTracker()
    with pytest.raises(InputError, match="more than 128 planes"):
        for n in range(130):
            tracker.estimate(
                Frame(Image(Grid(image.grid.size, image.grid.origin + n, image.grid.axes), image.array), n)
            )
            tracker.learn()
    with pytest.raises(InputError, match="too small"):
        LowRankTracker().estimate(Frame(Image(Grid((8, 8, 1), [0, 0, 0], np.eye(3)), image.array[:, :8, :8]), 0))
