import numpy as np
import pytest
from scipy.special import erf

from MotionModelsLib.clinic.accumulation import accumulate, group_moments
from MotionModelsLib.clinic.anatomy import envelope, mid_position, volume_ml
from MotionModelsLib.geometry import Image


def painted(grid, function):
    return Image(grid, function(grid.points()).astype(np.float32))


def test_the_envelope_of_a_sliding_ball_is_a_capsule(ball, motion):
    result = envelope(ball(10), [motion((0, 0, depth)) for depth in np.linspace(0, 15, 12)])
    assert volume_ml(result) == pytest.approx(np.pi * 100 * (15 + 40 / 3) / 1000, rel=0.03)
    assert result.grid.points()[result.array > 0].mean(0) == pytest.approx([0, 0, -7.5], abs=0.2)


def test_a_structure_drawn_at_inhale_has_its_envelope_above_it(ball, motion):
    motions = [motion((0, 0, depth)) for depth in np.linspace(0, 15, 12)]
    result = envelope(ball(10), motions, drawn_in=motions[-1])
    assert volume_ml(result) == pytest.approx(np.pi * 100 * (15 + 40 / 3) / 1000, rel=0.03)
    assert result.grid.points()[result.array > 0].mean(0) == pytest.approx([0, 0, 7.5], abs=0.2)


def test_the_mid_position_is_each_point_s_mean_position_not_the_mean_field(motion):
    field = mid_position([motion((0, 0, 0)), motion((0, 4, 15), stretch=0.4)], np.array([3, 1]))
    rest = np.array([[0.0, 0, -20], [5, 5, 25]])
    expected = 0.75 * rest + 0.25 * (rest - [0, 4, 15]) / [1, 1, 1.4]
    assert field.unmap(rest) == pytest.approx(expected, abs=0.06)


def test_a_gaussian_dose_is_blurred_as_the_integral_says(oblique, motion):
    """Tissue sweeps evenly 16 mm downwards through a Gaussian, so it receives a difference of error functions."""
    sigma, sweep, grid = 8.0, 16.0, oblique(30)
    dose = painted(grid, lambda at: 60 * np.exp(-np.sum(at**2, -1) / (2 * sigma**2)))
    depths = np.random.default_rng(0).permutation((np.arange(500) + 0.5) / 500 * sweep)
    chosen, seconds = group_moments(depths[:, None], np.full(500, 0.2), 32)
    assert (len(chosen), seconds.sum()) == (32, pytest.approx(100))
    result = accumulate((dose, motion((0, 0, depths[index])), s) for index, s in zip(chosen, seconds, strict=True))
    r, a, s = np.moveaxis(grid.points(), -1, 0) / (sigma * np.sqrt(2))
    along = (erf(s) - erf(s - sweep / (sigma * np.sqrt(2)))) * sigma * np.sqrt(np.pi / 2) / sweep
    assert np.abs(result.array - 60 * np.exp(-(r**2) - a**2) * along).max() < 0.01 * 60


def test_a_heated_spot_that_moves_with_the_tissue_is_put_back_sharp(oblique, motion):
    grid = oblique(30)

    def spot(at):
        return np.exp(-np.sum(at**2, -1) / 128)

    moments = [
        (
            painted(grid, lambda at, d=d: 37 + 10 * spot(at * [1, 1, 1 + d / 50] + [0, 0, d])),
            motion((0, 0, d), d / 50),
            30,
        )
        for d in (0, 5, 10)
    ]
    celsius = 37 + 10 * spot(grid.points())
    assert np.abs(accumulate(moments, "max").array - celsius).max() < 0.15
    assert np.abs(accumulate(moments, "sum").array - 3 * celsius).max() < 0.45


@pytest.mark.parametrize(("celsius", "minutes"), [(43, 2), (45, 8), (41, 2 / 16)])
def test_thermal_dose_doubles_a_degree_above_43_and_quarters_a_degree_below(oblique, motion, celsius, minutes):
    volume = painted(oblique(5), lambda at: np.full(at.shape[:-1], celsius))
    moments = [(volume, motion((0, 0, 1)), 90), (volume, motion((0, 0, 2)), 30)]
    assert accumulate(moments, "cem43").array == pytest.approx(minutes, rel=1e-4)


def test_moments_that_are_all_alike_form_one_group():
    chosen, seconds = group_moments(np.full((9, 6), 0.1), np.ones(9), 32)
    assert (len(chosen), seconds.tolist()) == (1, [9])
