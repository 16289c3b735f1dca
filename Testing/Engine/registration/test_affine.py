import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from MotionModelsLib.geometry import Grid, Image
from MotionModelsLib.registration.affine import AffineRegistration
from MotionModelsLib.registration.separable import coarser, smoothed

AXES = Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix() * [3.0, -2.5, 4.0]
GRID = Grid((44, 52, 34), np.array([200.0, -90.0, 40.0]), AXES)
MASK = Image(GRID, np.linalg.norm(GRID.points() - GRID.centre, axis=-1) < 42)


def blobs(points):
    centres = GRID.centre + np.random.default_rng(0).uniform(-60, 60, (60, 3))
    return sum(np.exp(-((points - centre) ** 2).sum(-1) / 200) for centre in centres)


def error(linear, shift, *, rigid, change=lambda values: values):
    """How far from the truth the estimate puts masked points, for an analytic image under a known map."""
    back = (GRID.points() - GRID.centre - shift) @ np.linalg.inv(linear).T + GRID.centre
    matrix = AffineRegistration(Image(GRID, blobs(GRID.points())), MASK, rigid=rigid)(Image(GRID, change(blobs(back))))
    points = GRID.points()[MASK.array]
    true = (points - GRID.centre) @ linear.T + GRID.centre + shift
    return np.linalg.norm(points @ matrix[:3, :3].T + matrix[:3, 3] - true, axis=1).max(), matrix


@pytest.mark.parametrize("seed", range(3))
def test_an_affine_map_is_recovered_on_an_oblique_left_handed_grid_whatever_the_gain(seed):
    rng = np.random.default_rng(seed)
    linear, shift = np.eye(3) + rng.normal(0, 0.03, (3, 3)), rng.normal(0, 5, 3)
    assert error(linear, shift, rigid=False, change=lambda values: 0.6 * values + 0.2)[0] < 0.5


def test_rigid_registration_gives_a_rotation():
    worst, matrix = error(Rotation.from_rotvec([0.05, 0.08, -0.04]).as_matrix(), np.array([6, -3, 8]), rigid=True)
    assert worst < 0.3
    np.testing.assert_allclose(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3), atol=1e-9)


def test_a_blank_image_leaves_the_start_unchanged():
    np.testing.assert_array_equal(error(np.eye(3), np.zeros(3), rigid=False, change=np.zeros_like)[1], np.eye(4))


def test_smoothing_onto_a_coarser_grid_agrees_with_scipy():
    values, grid = np.random.default_rng(1).random(GRID.shape), coarser(GRID, 7.0)
    blurred = ndimage.gaussian_filter(values, 4.0 / GRID.spacing[::-1])
    expected = ndimage.map_coordinates(blurred, np.moveaxis(GRID.ras_to_index(grid.points()), -1, 0)[::-1], order=1)
    inner = np.s_[3:-3, 3:-3, 3:-3]
    np.testing.assert_allclose(smoothed(Image(GRID, values), 4.0, grid).array[inner], expected[inner], atol=1e-3)
