import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from MotionModelsLib.clinic.gate import Gate, signed_distance
from MotionModelsLib.clinic.targets import Targets
from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Grid, Image
from MotionModelsLib.io.targets import Points, Structure

POINTS = Points(["a", "b"], np.array([[1.0, 2, 3], [30, 0, -9]]))


def decide(gate, targets, shift, radius_mm=0.0):
    return gate.decide(targets.samples + shift, np.full(len(targets.samples), radius_mm))


def share_of_ball_outside(inner, outer, apart):
    lens = np.pi * (inner + outer - apart) ** 2 * (apart**2 + 2 * apart * (inner + outer) - 3 * (outer - inner) ** 2)
    return 1 - lens / (12 * apart) / (4 / 3 * np.pi * inner**3)


@given(st.tuples(*[st.floats(-6, 6)] * 3), st.floats(0, 4))
def test_a_point_passes_only_if_its_whole_sphere_is_within_the_margin(shift, radius_mm):
    targets, reach = Targets(POINTS), np.linalg.norm(shift) + radius_mm
    if abs(reach - 5) > 1e-4:
        assert decide(Gate(targets, 5, 0.5), targets, shift, radius_mm).open == (reach < 5)


@pytest.mark.parametrize(("shift", "radius_mm"), [((0, 0, -7), 0), ((6, 0, 8), 0), ((0, -6, 0), 2), ((0, 0, 14), 1)])
def test_the_share_outside_is_that_of_two_overlapping_spheres(ball, shift, radius_mm):
    targets = Targets(None, [Structure("GTV", ball(12, (3, -2, 4)))])
    expected = share_of_ball_outside(12, 12 + 4 - radius_mm, np.linalg.norm(shift))
    assert decide(Gate(targets, 4, 0), targets, shift, radius_mm).share_outside == pytest.approx(expected, abs=0.05)
    assert decide(Gate(targets, 4, expected + 0.06), targets, shift, radius_mm).open
    assert decide(Gate(targets, 4, expected - 0.06), targets, shift, radius_mm)[:2] == (False, "beyond-margin")


def test_a_structure_far_beyond_its_distance_map_is_outside(ball):
    targets = Targets(None, [Structure("GTV", ball(6))])
    assert decide(Gate(targets, 4, 0.05), targets, (0, 0, -200)).share_outside == 1


def test_only_the_named_targets_count_and_by_default_all(ball):
    targets = Targets(POINTS, [Structure("GTV", ball(6))])
    shift = np.zeros_like(targets.samples)
    shift[1] = 20
    assert decide(Gate(targets, 5, 0.05, ["a", "GTV"]), targets, shift).open
    assert not decide(Gate(targets, 5, 0.05), targets, shift).open
    with pytest.raises(InputError, match=r"'CTV'.*a, b, GTV"):
        Gate(targets, 5, 0.05, ["CTV"])


@pytest.mark.parametrize("label", ["a", "GTV"])
def test_an_unknown_radius_closes_the_gate(ball, label):
    targets = Targets(POINTS, [Structure("GTV", ball(6))])
    assert not decide(Gate(targets, 5, 0.05, [label]), targets, 0, np.nan).open


def test_distances_to_one_thick_voxel_run_from_its_faces():
    voxel = Image(Grid((1, 1, 1), [0, 0, 0], np.diag([2.0, 2, 8])), np.ones((1, 1, 1), np.uint8))
    assert signed_distance(voxel, 5).sample(np.array([[4.0, 0, 0], [0, 0, 7]])) == pytest.approx([3, 3], abs=0.25)


def test_a_centroid_is_exact_at_rest_and_follows_a_stretch(ball):
    targets = Targets(POINTS, [Structure("a", ball(10, (3, -2, 4)))])
    assert len(set(targets.labels)) == 3
    assert targets.centres_of(targets.samples)[2] == pytest.approx([3, -2, 4], abs=0.03)
    assert targets.centres_of(targets.samples * [1, 1, 1.2] + 5)[2] == pytest.approx([8, 3, 9.8], abs=0.05)
