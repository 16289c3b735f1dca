import numpy as np
import pytest

from MotionModelsLib.clinic.breathing import BreathingMonitor, amplitude_and_period
from MotionModelsLib.clinic.cadence import Cadence
from MotionModelsLib.clinic.states import CAPACITY, BreathingStates
from MotionModelsLib.geometry import Frame, Grid, Image

REST, PER_MM = np.array([[10.0, 0, 0], [0, 20, 50]]), np.array([[0, 0.6, -0.8], [0, 0.3, -0.4]])


def depth(times_s, period_s=4.3):
    return np.sin(np.pi * times_s / period_s) ** 4


def follow(times_s, depths_mm, offsets=0.0):
    monitor, levels, drifts = BreathingMonitor(), [], []
    for time_s, positions in zip(times_s, REST + depths_mm[:, None, None] * PER_MM + offsets, strict=True):
        levels.append(monitor.level(positions))
        monitor.observe(time_s, positions)
        drifts.append(monitor.drift_mm)
    return monitor, np.array(levels), np.array(drifts)


@pytest.mark.parametrize("rate_hz", [1, 5, 20])
def test_drift_is_told_apart_from_breathing(rate_hz):
    times_s = np.arange(0, 150, 1 / rate_hz)
    offsets = np.interp(times_s, [40, 100], [0, 1])[:, None, None] * np.array([2.0, 0, -4])
    monitor, levels, drifts = follow(times_s, 12 * depth(times_s), offsets)
    assert np.nanmax(drifts[times_s < 40]) < 0.3
    assert monitor.drift == pytest.approx(np.tile([2, 0, -4], (2, 1)), abs=0.3)
    late = times_s > 135
    assert levels[late] == pytest.approx(-9 * depth(times_s[late]), abs=0.3)
    assert np.linalg.norm(monitor.statistics()["gain"], axis=1) * 9 == pytest.approx([12, 6], rel=0.06)


def test_deep_breathing_is_not_drift():
    times_s = np.arange(0, 150, 0.2)
    assert np.nanmax(follow(times_s, np.where(times_s < 60, 8, 30) * depth(times_s))[2]) < 0.3


def test_the_first_frames_after_a_long_silence_are_not_drift():
    times_s = np.concatenate([np.arange(0, 40, 0.2), np.arange(23.5 * 4.3, 140, 0.2)])
    assert np.nanmax(follow(times_s, 12 * depth(times_s))[2]) < 0.3


@pytest.mark.parametrize(("rate_hz", "period_s"), [(1, 4.3), (6, 2.7), (20, 7.0)])
def test_amplitude_and_period_survive_noise_and_a_sigh(rate_hz, period_s):
    times_s = np.arange(0, 200, 1 / rate_hz)
    levels = -10 * depth(times_s, period_s) * np.where(times_s // period_s == 9, 3, 1)
    amplitude, period = amplitude_and_period(times_s, levels + np.random.default_rng(0).normal(0, 0.2, len(levels)))
    assert (amplitude, period) == pytest.approx((10, period_s), rel=0.06)


@pytest.mark.parametrize(
    ("intervals", "stalls"),
    [
        ([0.2] * 30 + [0.4] + [0.2] * 5, []),
        ([0.2] * 30 + [0.6, 0.2, 5.0, 0.2, 0.6], [30, 32, 34]),
        ([0.0, 0.0, 1.0] * 20, []),
        ([0.5, 0.05, 0.05] * 20 + [1.2], [60]),
    ],
    ids=["one missing slice", "repeated stalls", "planes that share a time", "bursts"],
)
def test_which_gaps_are_stalls(intervals, stalls):
    cadence, found = Cadence(), []
    cadence.tick(0.0)
    for index, time_s in enumerate(np.cumsum(intervals)):
        found += [index] * bool(cadence.tick(time_s))
        cadence.learn()
    assert found == stalls


def test_a_few_states_keep_the_mean_and_the_extremes_of_a_long_stream():
    times_s, states = np.arange(0, 600, 0.2), BreathingStates()
    centres = np.outer(depth(times_s) * (10 + 4 * np.sin(times_s / 17)), [0.1, 0.3, -1])
    image = Image(Grid((2, 2, 1), [0, 0, 0], np.eye(3)), np.zeros((1, 2, 2)))
    for index, centre in enumerate(centres):
        states.observe(Frame(image, index), None, centre)
    kept = centres[[snapshot.frame.time_s for snapshot, _ in states.weighted()]]
    counts = [count for _, count in states.weighted()]
    assert len(kept) <= CAPACITY
    assert sum(counts) == len(centres)
    assert (kept[0, 2], kept[-1, 2]) == (centres[:, 2].max(), centres[:, 2].min())
    assert np.average(kept, 0, counts) == pytest.approx(centres.mean(0), abs=0.1)
