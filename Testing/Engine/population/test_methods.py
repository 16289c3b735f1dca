"""The learning methods on populations made up as arrays, where what there is to learn is known exactly."""

from dataclasses import replace

import numpy as np
import pytest

from MotionModelsLib.geometry import Field, Grid, Image
from MotionModelsLib.population.atlas import Anatomy
from MotionModelsLib.population.forest import NeighbourhoodForest
from MotionModelsLib.population.neighbours import predict_from_neighbours
from MotionModelsLib.population.population import Population
from MotionModelsLib.population.prediction import calibrated_radius
from MotionModelsLib.population.regression import predict_by_regression

GRID = Grid((12, 11, 10), np.array([-44.0, -40.0, -36.0]), 8 * np.eye(3))
POINTS, SPOT = GRID.points(), np.array([20.0, -16.0, 12.0])
MASK = Image(GRID, np.linalg.norm(POINTS, axis=-1) < 42)
SHARES = np.linspace(0, 1, 9)


def people(count, seed, link=1.0):
    """Shapes with a bump at SPOT, and motion per mm that follows the bump as far as ``link`` says."""
    rng = np.random.default_rng(seed)
    bumps = rng.normal(size=(count, 1, 1, 1, 3))
    shapes = 6 * bumps * np.exp(-((POINTS - SPOT) ** 2).sum(-1, keepdims=True) / 500)
    shapes += np.array([POINTS @ rng.normal(0, 0.04, (3, 3)) for _ in range(count)]) + rng.normal(0, 0.3, shapes.shape)
    slopes = [0, 0, -0.5] + 0.1 * (link * bumps + (1.2 - link) * rng.normal(size=bumps.shape)) + 0 * POINTS
    return shapes.astype(np.float32), slopes.astype(np.float32), rng.uniform(12, 30, count)


def population_of(shapes, slopes, ranges):
    coefficients = np.stack([0 * slopes, slopes * ranges[:, None, None, None, None], 0 * slopes], 1).astype(np.float32)
    ones = np.ones(len(shapes))
    return Population(
        Anatomy(MASK, MASK, MASK), GRID, shapes, coefficients, [SHARES] * len(ones), ranges, 0.5 * ones, ones, False
    )


def misses(population, shapes, slopes):
    """Per mm of surrogate: the default's errors, and the plain mean's."""
    predictions = [predict_by_regression(population, shape) for shape in shapes]
    mean = (population.coefficients[:, 1] / population.ranges_mm[:, None, None, None, None]).mean(0)
    found = np.array([each.coefficients[1] / each.range_mm for each in predictions])
    return np.linalg.norm(found - slopes, axis=-1), np.linalg.norm(mean - slopes, axis=-1), predictions[0]


def test_the_regression_finds_the_place_that_matters_and_its_radius_holds():
    population, (shapes, slopes, ranges) = population_of(*people(28, 0)), people(20, 1)
    ours, plain, prediction = misses(population, shapes, slopes)
    assert ours.mean() < 0.35 * plain.mean()
    assert np.linalg.norm(POINTS.reshape(-1, 3)[prediction.frequency.argmax()] - SPOT) < 15
    floor, growth = calibrated_radius(population, prediction)[5, 5, 5]
    depths = np.outer(ranges, SHARES)
    errors = np.hypot(depths * ours[:, 5, 5, 5, None], 0.5)
    assert (errors < np.hypot(floor, depths * growth)).mean() > 0.88
    assert (errors < 0.5 * np.hypot(floor, depths * growth)).mean() < 0.7


@pytest.mark.parametrize("seed", [2, 3])
def test_where_anatomy_says_nothing_the_regression_is_about_the_mean(seed):
    ours, plain, _ = misses(population_of(*people(28, seed, link=0)), *people(8, 9, link=0)[:2])
    assert ours.mean() < 1.1 * plain.mean()


def test_the_forest_picks_the_informative_feature_and_the_right_group():
    features = np.random.default_rng(0).normal(size=(24, 25, 3))
    group = np.arange(24) % 2
    features[:, 7] += 5 * group[:, None] * [1, -1, 1]
    forest = NeighbourhoodForest(features[2:], np.abs(group[2:, None] - group[2:]), trees=100)
    assert forest.frequency.argmax() == 7
    for new in (0, 1):
        assert (group[2:][np.argsort(-forest.affinity(features[new]))[:3]] == group[new]).all()


def test_distances_are_the_papers_equations_3_and_4():
    rng, (shapes, slopes, ranges) = np.random.default_rng(0), people(3, 0)
    coefficients = rng.normal(size=(3, 3, *GRID.shape, 3)).astype(np.float32)
    population = replace(population_of(0 * shapes, slopes, ranges), coefficients=coefficients)
    _, linear, square = (coefficients[0] - coefficients[2])[:, MASK.array]
    errors = [np.linalg.norm(u * linear + u**2 * square, axis=-1) for u in np.linspace(0, 1, 40)]
    assert population.motion_distances[0, 2] == pytest.approx(np.percentile(errors, 95), rel=1e-3)
    expected = np.linalg.norm((shapes[0] - shapes[2])[MASK.array], axis=-1).mean()
    assert population_of(shapes, slopes, ranges).anatomy_distances[2, 0] == pytest.approx(expected, rel=1e-4)


def test_motion_is_carried_to_the_atlas_and_on_by_the_jacobians():
    turn, stretch = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 2.0]]), np.diag([1, 1, 0.5])
    shapes = np.array([POINTS @ (turn - np.eye(3)).T] * 2, np.float32)
    population = population_of(shapes, np.array([[0, 0.2, -0.8] + 0 * POINTS] * 2), np.array([10.0, 10.0]))
    np.testing.assert_allclose(population.transported[0, 1, 5, 5, 5], [2, 0, -4], atol=1e-3)
    rao = Field(GRID, population.coefficients[0, 1]).transported(Field(GRID, shapes[0]))
    np.testing.assert_allclose(population.transported[0, 1], rao.vectors, atol=1e-3)
    prediction = predict_from_neighbours(population, (POINTS @ (stretch - np.eye(3))).astype(np.float32), "average")
    np.testing.assert_allclose(prediction.coefficients[1, 5, 5, 5], [2, 0, -2], atol=1e-3)


def test_clustering_keeps_to_subjects_that_move_alike_when_size_tells_which():
    rng, large = np.random.default_rng(0), np.arange(19) % 2
    shapes = np.array([POINTS @ (0.1 * size * np.eye(3) + rng.normal(0, 0.01, (3, 3))) for size in large], np.float32)
    slopes = np.array([[0.4 * size, 0, -0.5] + rng.normal(0, 0.01, 3) + 0 * POINTS for size in large])
    weights = predict_from_neighbours(
        population_of(shapes[1:], slopes[1:], np.full(18, 20.0)), shapes[0], "cluster"
    ).weights
    assert set(large[1:][weights > 0]) == {large[0]}
