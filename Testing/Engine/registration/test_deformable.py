import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from MotionModelsLib.geometry import Field, Grid, Image
from MotionModelsLib.registration.deformable import DeformableRegistration, Settings
from MotionModelsLib.registration.elasticity import Elasticity, Material, unfolded
from MotionModelsLib.registration.images import rescaled, translation
from MotionModelsLib.registration.optimiser import minimise
from MotionModelsLib.registration.search import search_field, search_shift
from MotionModelsLib.registration.similarity import LocalCorrelation

AXES = Rotation.from_rotvec([0.2, 0.1, -0.4]).as_matrix() * [3.0, -3.0, 4.0]
GRID = Grid((44, 40, 34), np.array([-30.0, 80.0, 10.0]), AXES)
SMALL = Grid((9, 8, 7), np.zeros(3), 2 * AXES)
TEXTURE = rescaled(Image(GRID, ndimage.gaussian_filter(np.random.default_rng(0).normal(size=GRID.shape), 1.5)))
EVERYWHERE = Image(GRID, np.ones(GRID.shape))
INNER = GRID.points()[8:-8, 8:-8, 8:-8]


def check_gradient(function, x):
    step = np.random.default_rng(2).normal(0, 0.01, x.shape).astype(np.float32)
    change = (function(x + step)[0] - function(x - step)[0]) / 2
    assert np.vdot(function(x)[1], step) == pytest.approx(change, rel=0.02)


def test_local_correlation_has_the_gradient_that_it_claims():
    fixed, values, weight = np.random.default_rng(1).random((3, *SMALL.shape), np.float32)
    check_gradient(LocalCorrelation(Image(SMALL, fixed), weight, 9.0, 0.02), values)


@pytest.mark.parametrize("material", [Material(1.0), Material(2.0, 0.1, 0.5), Material(1.0, bending_mm=15.0)])
def test_elasticity_has_the_gradient_that_it_claims(material):
    vectors = np.random.default_rng(1).normal(size=(3, *SMALL.shape)).astype(np.float32)
    check_gradient(Elasticity(SMALL, material, 1000.0, 1.0), vectors)


def test_the_optimiser_solves_a_linear_system():
    rng = np.random.default_rng(0)
    root, target = rng.normal(size=(30, 12)), rng.normal(size=12)
    matrix = root.T @ root

    def cost(x):
        return x @ matrix @ x / 2 - target @ x, matrix @ x - target

    found = minimise(cost, np.zeros(12), np.copy, iterations=60, largest_step=0.1, tolerance=1e-8)
    np.testing.assert_allclose(found, np.linalg.solve(matrix, target), atol=1e-5)


def test_a_smooth_field_is_recovered_under_shading():
    def true(points):
        return 4 * np.sin((points - GRID.centre)[..., ::-1] / 35) + [2, -1, 3]

    shading = np.linspace(0.5, 1, GRID.size[0], dtype=np.float32)
    fixed = Image(GRID, shading * TEXTURE.sample(GRID.points() + true(GRID.points())))
    settings = Settings((9.0, 6.0, 3.5), 100_000, Material(0.3), window=1.5, noise=0.01)
    match = DeformableRegistration([fixed], EVERYWHERE, settings)([TEXTURE], translation(np.zeros(3)))
    assert np.linalg.norm(match.field.sample(INNER) - true(INNER), axis=-1).mean() < 0.4
    assert match.similarity > 0.85


def test_the_search_finds_one_half_sliding_20_mm_past_the_other():
    slid = TEXTURE.array.copy()
    slid[:, :, 22:] = np.roll(slid, -5, axis=0)[:, :, 22:]
    field = search_field(TEXTURE, EVERYWHERE, Image(GRID, slid), reach_mm=24, stiffness=0.025, voxels=30_000)
    points = GRID.points()[10:-6, 5:-5]
    assert np.linalg.norm(field.sample(points[:, :, 24:]) + 5 * AXES[:, 2], axis=-1).max() < 3
    assert np.linalg.norm(field.sample(points[:, :, :12]), axis=-1).max() < 1


def test_a_part_is_found_in_a_distant_image():
    part = Image(GRID, np.linalg.norm(GRID.points() - GRID.centre - 15, axis=-1) < 35)
    away = Image(Grid(GRID.size, np.add(GRID.origin, [300, -50, 120]), GRID.axes), TEXTURE.array)
    np.testing.assert_allclose(search_shift(TEXTURE, part, away), [300, -50, 120], atol=3)


@pytest.mark.parametrize("seed", range(4))
def test_any_field_is_unfolded_even_between_its_nodes(seed):
    field = Field(SMALL, np.random.default_rng(seed).normal(0, 5, (*SMALL.shape, 3)).astype(np.float32))
    fine = SMALL.with_spacing(SMALL.spacing / 4)
    assert field.resampled(fine).determinant().min() < 0 < unfolded(field).resampled(fine).determinant().min()


def test_a_sound_field_is_left_alone():
    field = Field(SMALL, (SMALL.points() * [0.3, -0.4, 0.1]).astype(np.float32))
    np.testing.assert_array_equal(unfolded(field).vectors, field.vectors)
