import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from MotionModelsLib.link.pace import Pace, StreamClock

NOW = 1.7e9


@pytest.mark.parametrize(
    ("stamps", "arrivals", "times"),
    [
        pytest.param([100.0, 100.2, 100.7], [5, 5, 5], [0, 0.2, 0.7], id="burst"),
        pytest.param([0, 0.2, 0.7], [5, 5, 5], [0, 0.2, 0.7], id="burst from zero"),
        pytest.param([0, 0, 0], [5, 5.3, 5.4], [0, 0.3, 0.4], id="no stamps"),
        pytest.param([9, 9, 9], [5, 5.3, 5.4], [0, 0.3, 0.4], id="stopped clock"),
        pytest.param([0, NOW, NOW + 0.2], [5, 5.3, 5.3], [0, 0.3, 0.5], id="stamps begin late"),
        pytest.param([NOW, 0, NOW + 0.4], [5, 5.2, 5.9], [0, 0.2, 0.4], id="one missing"),
        pytest.param([100, 100.2, 3, 3.2], [5, 5, 9, 9], [0, 0.2, 4.2, 4.4], id="restart"),
        pytest.param([100, 100.4, 100.2, 100.6], [5, 5, 5.01, 5.02], [0, 0.4, 0.41, 0.6], id="out of order"),
        pytest.param([9, 9, 9.5, 9.5], [5, 5.001, 5.5, 5.502], [0, 0, 0.5, 0.5], id="simultaneous planes"),
        pytest.param([100, 160], [5, 65.5], [0, 60], id="gap"),
    ],
)
def test_stream_times(stamps, arrivals, times):
    np.testing.assert_allclose(list(map(StreamClock().time, stamps, arrivals)), times, atol=1e-6)


@given(st.lists(st.tuples(st.floats(0, 2**32), st.floats(0, 5)), min_size=2))
def test_times_never_fall(messages):
    stamps, waits = zip(*messages, strict=True)
    assert (np.diff(list(map(StreamClock().time, stamps, np.cumsum(waits)))) >= 0).all()


@pytest.mark.parametrize("intervals", [[0.2] * 9, [0.001, 0.2] * 9, [0.2, 30, 0.2], [3] * 40 + [0.2] * 40])
def test_a_stall_is_called_between_one_and_two_periods(intervals):
    pace = Pace()
    for arrived_s in np.cumsum([0, *intervals]):
        pace.tick(arrived_s)
    assert 0.3 < pace.patience_s < 0.4


def test_simultaneous_planes_count_towards_the_rate_but_not_the_period():
    pace = Pace()
    for number in range(211):
        pace.tick(number // 7 * 0.2, same_moment=number % 7 > 0)
    assert (pace.patience_s, pace.rate_hz) == pytest.approx((0.36, 35))
