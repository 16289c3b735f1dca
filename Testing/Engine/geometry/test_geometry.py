"""Geometry against SimpleITK, SciPy and affine maps, whose inverses, products and Jacobians are known."""

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Grid, Image, LinearMotion, MotionBasis, PullField, PushField, Sampler
from MotionModelsLib.geometry.field import solve_inverse
from MotionModelsLib.geometry.folding import unfolded

seeds = st.integers(0, 10**6)


def oblique_grid(seed, size=(19, 16, 13)):
    """Rotated, anisotropic, off centre and, for odd seeds, left-handed."""
    rng = np.random.default_rng(seed)
    axes = Rotation.from_quat(rng.normal(size=4)).as_matrix() * rng.uniform(2, 6, 3) * [1, 1, (-1) ** seed]
    return Grid(size, rng.uniform(-100, 100, 3), axes)


def affine_field(kind, grid, seed, strain=0.08):
    rng = np.random.default_rng(seed + 1)
    matrix, shift = rng.uniform(-strain, strain, (3, 3)), rng.uniform(-2, 2, 3)

    def exact(points):
        return points + (points - grid.centre) @ matrix.T + shift

    return kind(grid, (exact(grid.points()) - grid.points()).astype(np.float32)), exact, np.eye(3) + matrix


def inner_points(grid, seed):
    return grid.centre + np.random.default_rng(seed).uniform(-3, 3, (20, 3))


@given(seeds)
def test_positions_agree_with_simpleitk(seed):
    grid = oblique_grid(seed)
    image = sitk.Image(grid.size, sitk.sitkUInt8)
    image.SetOrigin(grid.origin.tolist())
    image.SetSpacing(grid.spacing.tolist())
    image.SetDirection(grid.directions.ravel().tolist())
    position = image.TransformIndexToPhysicalPoint((3, 5, 7))
    np.testing.assert_allclose(grid.points()[7, 5, 3], position, atol=1e-9)
    np.testing.assert_allclose(grid.ras_to_index(position), [3, 5, 7], atol=1e-9)


@given(seeds)
def test_a_grid_at_another_spacing_covers_the_same_region(seed):
    grid = oblique_grid(seed)
    other = grid.with_spacing(7.0)
    assert other.contains(grid.corners(), -3.49).all()
    np.testing.assert_allclose(other.centre, grid.centre, atol=1e-9)


def test_a_plane_is_recognised_by_its_geometry():
    plane = oblique_grid(0).plane(2)
    assert plane.matches(Grid(plane.size, plane.origin + 0.01, plane.axes.round(4)))
    assert not plane.matches(oblique_grid(0).plane(3))
    assert not plane.matches(Grid(plane.size, plane.origin, plane.axes * 1.01))


@pytest.mark.parametrize("axes", [np.diag([1, 1, 0]), np.ones((3, 3)), np.diag([1, np.nan, 1])])
def test_degenerate_axes_are_refused(axes):
    with pytest.raises(InputError, match="geometry"):
        Grid((4, 4, 4), [0, 0, 0], axes)


@pytest.mark.parametrize("size", [(19, 16, 13), (19, 16, 1), (3, 300, 120)], ids=["volume", "slice", "tiled"])
@pytest.mark.parametrize("count", [0, 7, 40_001])
def test_sampling_agrees_with_scipy_inside_and_outside(size, count):
    grid, rng = oblique_grid(1, size), np.random.default_rng(0)
    array, index = rng.random((*grid.shape, 2)), rng.uniform(-2, np.array(size) + 2, (count, 3))
    expected = ndimage.map_coordinates(array[..., 1], index.T[::-1], order=1, mode="nearest")
    np.testing.assert_allclose(Sampler(grid, array)(grid.index_to_ras(index))[:, 1], expected, atol=0.035)


@given(seeds, st.permutations(range(3)), st.sampled_from([1, -1]))
def test_resampling_onto_a_parallel_grid_agrees_with_scipy(seed, order, sign):
    grid, array = oblique_grid(seed), np.random.default_rng(seed).random((13, 16, 19))
    other = Grid.around(grid.corners(), [2.1, 3.3, 1.7], directions=sign * grid.directions[:, order], margin_mm=4)
    index = np.moveaxis(grid.ras_to_index(other.points()), -1, 0)[::-1]
    expected = ndimage.map_coordinates(array, index, order=1, mode="nearest")
    np.testing.assert_allclose(Image(grid, array).resampled(other).array, expected, atol=0.035)


@given(seeds)
def test_the_inverse_undoes_the_map_and_points_the_other_way(seed):
    grid = oblique_grid(seed)
    field, exact, _ = affine_field(PullField, grid, seed)
    points, inverse = inner_points(grid, seed), field.inverse()
    assert type(inverse) is PushField
    np.testing.assert_allclose(inverse.map(exact(points)), points, atol=0.06)


@pytest.mark.parametrize("slope", [-0.8, 1.5, 3.0])
def test_inversion_converges_under_strong_compression_and_stretch(slope):
    targets = np.random.default_rng(0).uniform(-20, 20, (1500, 3))
    solved = solve_inverse(lambda x: x * np.float32([0, 0, slope]), targets)
    np.testing.assert_allclose(solved, targets / [1, 1, 1 + slope], atol=0.2)


@given(seeds)
def test_composition_applies_the_first_field_first(seed):
    grid = oblique_grid(seed)
    (first, f, _), (second, g, _) = (affine_field(PullField, grid, seed + n, 0.15) for n in (0, 7))
    points = inner_points(grid, seed)
    np.testing.assert_allclose(first.then(second).map(points), g(f(points)), atol=0.05)


def test_fields_of_opposite_directions_do_not_compose():
    field = affine_field(PullField, oblique_grid(0), 0)[0]
    with pytest.raises(TypeError):
        field.then(field.inverse())


@given(seeds)
def test_transport_is_conjugation_by_the_map(seed):
    grid = oblique_grid(seed)
    motion, move, _ = affine_field(PushField, grid, seed)
    to_source, send, jacobian = affine_field(PullField, grid, seed + 7, 0.15)
    points = inner_points(grid, seed)
    np.testing.assert_allclose(to_source.determinant(), np.linalg.det(jacobian), atol=1e-4)
    np.testing.assert_allclose(send(motion.transported(to_source).map(points)), move(send(points)), atol=0.05)


def test_a_pull_of_plus_five_moves_image_and_points_by_minus_five():
    grid = Grid((5, 5, 21), [0, 0, 0], np.eye(3))
    motion = LinearMotion(
        MotionBasis(grid, np.broadcast_to([0, 0, 2.5], (1, *grid.shape, 3))), np.array([2.0]), np.ones_like
    )
    bright = np.zeros(grid.shape)
    bright[12] = 1
    assert motion.field().warp(Image(grid, bright)).array[:, 2, 2].argmax() == 7
    np.testing.assert_allclose(motion.move(np.array([[2.0, 2, 12]])), [[2, 2, 7]])


@given(st.integers(0, 9))
def test_unfolding_removes_folds_and_leaves_the_rest(seed):
    grid = oblique_grid(seed, (30, 22, 20))
    vectors = affine_field(PullField, grid, seed)[0].vectors
    assert unfolded(grid, vectors) is vectors
    spoilt = vectors.copy()
    spoilt[4:7, 4:7, 4:7] += np.random.default_rng(seed).normal(0, 8, (3, 3, 3, 3))
    fine = Grid(tuple(2 * n - 1 for n in grid.size), grid.origin, grid.axes / 2)
    assert PullField(grid, spoilt).resampled(fine).determinant().min() < 0
    mended = unfolded(grid, spoilt)
    assert PullField(grid, mended).resampled(fine).determinant().min() > 0
    np.testing.assert_allclose(mended[:, :, 20:], vectors[:, :, 20:], atol=1e-4)
