import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from MotionModelsLib.registration.flow import agreement, has_anatomy, slice_flow, to_grey


def texture(seed, shape=(120, 150)):
    return np.exp(6 * ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3))


@pytest.mark.parametrize("pixel_mm", [1.4, 3.0])
def test_flow_recovers_an_analytic_field_at_another_gain(pixel_mm):
    moving = texture(0)
    j, i = np.indices(moving.shape)
    truth = np.stack([2 * np.sin(j / 40), 5 - i / 40], -1)
    fixed = to_grey(ndimage.map_coordinates(moving, [j + truth[..., 1], i + truth[..., 0]], mode="nearest"))
    flow = slice_flow(fixed, to_grey(900 * moving), pixel_mm)
    assert np.linalg.norm(flow - truth, axis=-1)[10:-10, 10:-10].mean() < 0.25
    assert agreement(fixed, to_grey(moving), flow, pixel_mm) > 0.85
    other = to_grey(texture(1))
    assert agreement(fixed, other, slice_flow(fixed, other, pixel_mm), pixel_mm) < 0.6


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([1.0, 3.0]))
def test_any_shape_has_no_flow_to_itself(rows, columns, pixel_mm):
    grey = to_grey(texture(0, (rows, columns)))
    flow = slice_flow(grey, grey, pixel_mm)
    assert flow.shape == (rows, columns, 2)
    assert np.abs(flow).max() < 0.01


def test_constants_and_noise_have_no_anatomy():
    noise = np.random.default_rng(0).rayleigh(size=(120, 150))
    assert not any(has_anatomy(to_grey(pixels)) for pixels in (0 * noise, 0 * noise + 7, noise))
    assert has_anatomy(to_grey(texture(0) + 0.3 * noise))
