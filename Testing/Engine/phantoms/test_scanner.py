import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from MotionModelsLib.errors import InputError
from MotionModelsLib.phantoms.scanner import EVENTS, NUISANCES, Event, ScanSettings, simulate
from MotionModelsLib.phantoms.thorax_shape import Shape


def small(**changes):
    return simulate(ScanSettings.small(**changes))


def pixels(scan, index):
    return scan[index].image.array[0].astype(float)


def test_frames_are_repeatable_in_any_order_and_differ_by_seed():
    forwards, backwards = [frame.image.array for frame in small(frames=9)], small(frames=9)
    for index in reversed(range(9)):
        np.testing.assert_array_equal(backwards[index - 9].image.array, forwards[index])
    assert np.abs(pixels(small(seed=1), 0) - forwards[0][0]).mean() > 20
    with pytest.raises(IndexError):
        backwards[9]


@pytest.mark.parametrize(("layout", "normals"), [("sweep", [0] * 6 + [1]), ("orthogonal", [0, 1]), ("single", [0])])
def test_planes_come_in_turn_and_cut_the_tumour(layout, normals):
    scan = small(layout=layout, rate_hz=4.0)
    assert [np.abs(plane.normal).argmax() for plane in scan.planes] == normals
    assert scan[len(normals)].image.grid.matches(scan.reference[0].grid)
    assert scan[10].time_s == 2.5
    assert scan.planes[-1].contains(scan.points[0])
    assert scan.structures["tumour"].sample(scan.points[0]) == 1


def test_a_long_scan_of_large_slices_is_lazy():
    scan = small(frames=15000, rate_hz=20.0, matrix=(288, 264), pixel_mm=1.4)
    assert scan[14999].image.array.shape == (1, 264, 288)
    assert np.ptp(scan.states[-200:, 0]) > 8


@pytest.mark.parametrize("nuisance", [{}, NUISANCES["oblique"], NUISANCES["heartbeat"], {"reference_offset_mm": 5.0}])
def test_the_tumour_is_seen_where_the_truth_says(nuisance):
    """Its centroid is found in the pixels, with no use of the phantom's motion."""
    settings = {
        "voxel_mm": 2.0,
        "pixel_mm": 1.5,
        "matrix": (96, 160),
        "thickness_mm": 2.0,
        "noise": 0.0,
        "shading": 0.0,
    }
    scan = small(layout="single", frames=30, drift_mm=6.0, events=(Event("shift", 25),), **settings, **nuisance)
    plane, truth = scan.planes[0], scan.truth()[:, 0]
    for image, position in [(scan.reference[0], scan.points[0]), *((scan[n].image, truth[n]) for n in (5, 10, 20, 29))]:
        regions, _ = ndimage.label(ndimage.binary_opening(image.array[0] > 590, iterations=3))
        i, j, _ = plane.ras_to_index(position)
        region = regions[round(j), round(i)]
        assert region
        assert np.hypot(*np.subtract(ndimage.center_of_mass(regions == region), (j, i))) * 1.5 < 1.0
    assert np.ptp(truth[:, 2]) > 10


@given(st.integers(0, 139), st.floats(-8, 8))
def test_move_and_pull_are_inverses_even_at_the_sliding_surface(index, offset_mm):
    scan = small(deep_from=0.3, drift_mm=9.0, heartbeat_mm=5.0, reference_offset_mm=offset_mm)
    points = np.random.default_rng(index).uniform([-150, -100, -150], [150, 100, 150], (300, 3))
    motion = scan.true_motion(index)
    moved = motion.move(points)
    miss = np.linalg.norm(moved + motion.pull(moved) - points, axis=1)
    assert np.median(miss) < 0.05
    assert miss.max() < 0.5


def test_truth_agrees_with_itk_given_the_dense_field():
    scan = small(**NUISANCES["breath-hold"])
    index = int(scan.states[:, 0].argmax())
    field = scan.true_motion(index).field()
    image = sitk.GetImageFromArray(field.vectors.astype(float), isVector=True)
    image.SetOrigin(field.grid.origin)
    image.SetSpacing(field.grid.spacing)
    transform = sitk.DisplacementFieldTransform(image)
    np.testing.assert_allclose([transform.TransformPoint(p) for p in scan.truth()[index]], scan.points, atol=0.1)


def test_organs_slide_along_the_back_without_folding():
    scan, shape = small(deep_from=0.0), Shape.of(0)
    motion = scan.true_motion(int(scan.states[:, 0].argmax()))
    line = np.column_stack([np.full(400, 60.0), np.linspace(-110, -40, 400), np.full(400, -50.0)])
    depth, rise = shape.beyond_cavity(line[:, 0], line[:, 1]), (motion.move(line) - line)[:, 2]
    assert rise[depth < -1.5].max() < -20
    assert np.abs(rise[depth > 1.5]).max() < 2
    points = line + np.random.default_rng(0).uniform([-150, 0, -100], [50, 120, 200], (400, 3))
    points = points[np.abs(shape.beyond_cavity(points[:, 0], points[:, 1])) > 4]
    steps = np.stack([motion.move(points + step) - motion.move(points - step) for step in 2 * np.eye(3)], -1) / 4
    assert np.linalg.det(steps).min() > 0.5


def test_breathing_is_irregular_then_deep_and_drifts():
    states = small(frames=3000, deep_from=0.5, drift_mm=9.0).states
    normal, deep = states[:1500, 0], states[1550:, 0]
    peaks = normal[1:-1][(np.diff(np.sign(np.diff(normal))) < 0) & (normal[1:-1] > 5)]
    assert 60 < len(peaks) < 85
    assert 0.1 < peaks.std() / peaks.mean() < 0.25
    assert 1.7 < deep.std() / normal.std() < 2.5
    assert np.abs(np.diff(states[:, 0])).max() < 8
    assert states[[0, 1190, -1], 3] == pytest.approx([0, 0, 9])


def test_sampled_states_are_all_different_and_independent():
    states = small(frames=1500, sampled=True).states
    assert len(np.unique(states[:, 0])) == 1500
    assert abs(np.corrcoef(states[1:, 0], states[:-1, 0])[0, 1]) < 0.1
    assert 0.7 < np.corrcoef(states[:, 0], states[:, 1])[0, 1] < 0.99


def test_noise_in_air_is_rayleigh():
    air = pixels(small(noise=0.05, pixel_mm=6.0), 0)[:, :12].ravel()
    assert stats.kstest(air, stats.rayleigh(scale=50).cdf).pvalue > 0.01


def test_a_thick_slice_is_the_mean_of_thin_ones():
    quiet = {"noise": 0.0, "shading": 0.0}
    thin = small(planes=3, thickness_mm=4.0, **quiet).reference[:3]
    thick = small(planes=1, thickness_mm=12.0, **quiet).reference[0]
    np.testing.assert_allclose(thick.array, np.mean([image.array for image in thin], axis=0), atol=1.5)


def test_a_breath_hold_reference_is_off_and_of_another_contrast():
    clean, held = small(), small(**NUISANCES["breath-hold"])
    assert 4 < clean.points[0, 2] - held.points[0, 2] < 6
    np.testing.assert_allclose(held.truth()[:, 0], clean.truth()[:, 0], atol=0.1)
    mask = held.structures["tumour"]
    np.testing.assert_allclose(mask.grid.points()[mask.array > 0].mean(0), held.points[0], atol=1)
    assert held.anatomy.sample(held.points[0]) < 0.6 * clean.anatomy.sample(clean.points[0])


def test_brightness_nuisances_act_where_they_should():
    def ratio(name, index):
        clean, changed = small(layout="single", noise=0.0), small(layout="single", noise=0.0, **NUISANCES[name])
        i, j, _ = np.rint(clean.planes[0].ras_to_index(clean.truth()[index, 0])).astype(int)
        change = (pixels(changed, index) + 1) / (pixels(clean, index) + 1)
        return change[j, i], change[j, i + 14]

    assert ratio("heating", 10) == (1, 1)
    assert ratio("heating", 130) == pytest.approx((0.4, 1), abs=0.04)
    assert ratio("saturation", 0) == pytest.approx((0.4, 1), abs=0.04)
    assert 0.06 < np.std([ratio("flicker", index)[0] for index in range(20)]) < 0.2


@pytest.mark.parametrize("kind", EVENTS)
def test_an_event_changes_its_frames_alone(kind):
    clean, scan = small(), small(events=(Event(kind, 50),))
    changed = [n for n in range(45, 70) if np.abs(pixels(scan, n) - pixels(clean, n)).mean() > 1]
    assert changed == list(range(50, {"shift": 70, "cough": 58}.get(kind, 51)))
    moved = np.linalg.norm(scan.truth() - clean.truth(), axis=-1)
    if kind == "shift":
        np.testing.assert_allclose(moved[50:], 10, atol=0.01)
    else:
        assert moved[50, 0] > 10 if kind == "cough" else not moved.any()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"frames": 0}, "frames"),
        ({"rate_hz": float("nan")}, "rate_hz"),
        ({"layout": "spiral"}, "layout"),
        ({"matrix": (9, 5000)}, "matrix"),
        ({"events": (Event("sneeze", 1),)}, "sneeze"),
        ({"events": (Event("cough", 140),)}, "outside"),
    ],
)
def test_bad_settings_are_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        small(**changes)
