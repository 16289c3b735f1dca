from dataclasses import dataclass

import numpy as np
import pytest

from MotionModelsLib.clinic.forecast import Forecaster
from MotionModelsLib.clinic.predictor import Predictor
from MotionModelsLib.geometry import Motion


def breath(times_s):
    """Irregular breathing in three channels, with hysteresis."""
    phase = np.pi * (times_s / 4.1 + 0.25 * np.sin(times_s / 5.3) + 0.1 * np.sin(times_s / 1.9))
    size = 10 + 3 * np.sin(times_s / 7.7)
    return np.stack(
        [0.1 * size * np.sin(phase) ** 2, 0.3 * size * np.sin(phase - 0.3) ** 4, size * np.sin(phase) ** 4], -1
    )


def run(predictor, times_s, values):
    statuses, forecasts, radii = [], np.full(values.shape, np.nan), np.full(len(values), np.nan)
    for index, (time_s, value) in enumerate(zip(times_s, values, strict=True)):
        status, change, errors = predictor.predict(time_s, value)
        predictor.learn()
        statuses.append(status)
        if change is not None:
            forecasts[index], radii[index] = value + change, np.linalg.norm(errors)
    return np.array(statuses), forecasts, radii


@pytest.mark.parametrize(
    ("intervals_s", "ahead_s"), [((0.2, 0.2), 0.4), ((0.08, 0.4), 0.333), ((0.05, 0.05), 0.25), ((0.5, 0.5), 0.3)]
)
def test_it_halves_the_error_of_holding_and_its_radius_holds(intervals_s, ahead_s):
    random = np.random.default_rng(1)
    times_s = np.cumsum(random.uniform(*intervals_s, int(130 / np.mean(intervals_s))))
    seen = breath(times_s) + random.normal(0, 0.1, (len(times_s), 3))
    statuses, forecasts, radii = run(Predictor(ahead_s), times_s, seen)
    late, truth = times_s > 30, breath(times_s + ahead_s) + random.normal(0, 0.1, seen.shape)
    missed, held = (np.linalg.norm(values - truth, axis=1)[late] for values in (forecasts, seen))
    assert set(statuses[late]) == {"ok"}
    assert missed.mean() < 0.5 * held.mean()
    assert 0.9 <= np.mean(missed <= radii[late]) <= 0.995


def test_a_glitch_widens_the_radius_at_once_but_not_for_long():
    times_s = np.arange(400) * 0.2
    seen = breath(times_s) + np.random.default_rng(0).normal(0, 0.1, (400, 3))
    seen[250:253] += 20
    radii = run(Predictor(0.4), times_s, seen)[2]
    assert radii[252] > 5 * np.median(radii[200:250])
    assert np.median(radii[300:350]) < 2.5 * np.median(radii[200:250])


def test_one_slice_a_second_is_too_sparse():
    times_s = np.arange(80.0)
    statuses, forecasts, _ = run(Predictor(0.4), times_s, breath(times_s))
    assert set(statuses[1:]) == {"sparse"}
    assert np.isnan(forecasts).all()


@pytest.mark.parametrize("jump_s", [7.0, -40.0])
def test_it_pauses_after_a_gap_or_a_new_clock_and_keeps_what_it_learnt(jump_s):
    times_s = np.arange(300) * 0.2 + jump_s * (np.arange(300) >= 200)
    statuses, forecasts, _ = run(Predictor(0.4), times_s, breath(times_s))
    assert statuses[199:204].tolist() == ["ok", "sparse", "sparse", "sparse", "ok"]
    assert np.linalg.norm(forecasts - breath(times_s + 0.4), axis=1)[203:].mean() < 0.8


def test_a_still_signal_and_repeated_times_forecast_no_motion():
    statuses, forecasts, radii = run(Predictor(0.4), np.arange(200) // 2 * 0.2, np.ones((200, 2)))
    assert (statuses[-1], *forecasts[-1], radii[-1]) == ("ok", 1, 1, 0)


@dataclass
class Opaque(Motion):
    """A motion that does not show its weights."""

    inner: Motion
    grid = property(lambda self: self.inner.grid)

    def pull(self, points):
        return self.inner.pull(points)

    def radius95(self, points):
        return self.inner.radius95(points)


@pytest.mark.parametrize("wrap", [lambda motion: motion, Opaque], ids=["linear", "other"])
def test_the_whole_field_is_forecast_and_a_restored_forecaster_agrees(motion, wrap):
    def at(time_s):
        shift = breath(np.array(time_s))
        return motion(shift, stretch=shift[2] / 150, radius_mm=0.5)

    forecaster, restored, missed, held = Forecaster(0.4), Forecaster(0.4), [], []
    points = np.array([[0.0, 0, -40], [10, -20, 40]])
    for index, time_s in enumerate(np.arange(260) * 0.2):
        status, ahead = forecaster.forecast(time_s, wrap(at(time_s)))
        forecaster.learn()
        if index == 200:
            restored.restore(forecaster.state())
        if index > 200:
            assert status == "ok"
            assert np.array_equal(restored.forecast(time_s, wrap(at(time_s)))[1].move(points), ahead.move(points))
            restored.learn()
            truth = at(time_s + 0.4).field().vectors
            missed.append(np.abs(ahead.field().vectors - truth).mean())
            held.append(np.abs(at(time_s).field().vectors - truth).mean())
    assert np.mean(missed) < 0.3 * np.mean(held)
    assert 0.5 < ahead.radius95(points)[0] < ahead.radius95(points)[1]
