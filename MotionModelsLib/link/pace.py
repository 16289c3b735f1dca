"""The timing of a stream: when each message was acquired, and when the next is overdue."""

from collections import deque

_TICK_S, _TOGETHER_S = 1e-4, 0.04
_RESTART_S, _JUMP_S = 2.0, 3600.0
_UNKNOWN_PERIOD_S, _SHORTEST_PATIENCE_S = 1.0, 0.05


class StreamClock:
    """Turns a sender's stamps into times that never fall, and that keep the stamps' intervals.

    Arrival intervals stand in where a stamp is missing, repeats or runs backwards, or the sender's clock was reset.
    Messages that come together under one stamp, as simultaneous planes do, share a time.
    """

    def __init__(self, start_s: float = 0.0) -> None:
        self._time_s = start_s
        self._arrived_s: float | None = None
        self._offset_s, self._stamp_s = 0.0, 0.0

    def time(self, stamp_s: float, arrived_s: float) -> float:
        """The time of the next message. The first is at ``start_s``."""
        if self._arrived_s is None:
            self._offset_s = stamp_s - self._time_s
        elif not (stamp_s and stamp_s == self._stamp_s and arrived_s - self._arrived_s < _TOGETHER_S):
            by_stamp = stamp_s - self._offset_s - self._time_s
            by_arrival = max(arrived_s - self._arrived_s, _TICK_S)
            same_clock = -_RESTART_S < by_stamp < by_arrival + _JUMP_S
            self._time_s += by_stamp if stamp_s and same_clock and by_stamp >= _TICK_S / 2 else by_arrival
            if stamp_s and not same_clock:
                self._offset_s = stamp_s - self._time_s
        self._arrived_s, self._stamp_s = arrived_s, stamp_s
        return self._time_s


class Pace:
    """Follows the intervals between arrivals."""

    def __init__(self) -> None:
        self._intervals_s: deque[float] = deque(maxlen=32)
        self._arrivals_s: deque[float] = deque(maxlen=64)

    def tick(self, arrived_s: float, *, same_moment: bool = False) -> None:
        """Note an arrival. One that was acquired at the ``same_moment`` as the last says nothing of the period."""
        if self._arrivals_s and not same_moment:
            self._intervals_s.append(arrived_s - self._arrivals_s[-1])
        self._arrivals_s.append(arrived_s)

    @property
    def rate_hz(self) -> float:
        """Recent arrivals a second, or 0 before the second one."""
        span_s = self._arrivals_s[-1] - self._arrivals_s[0] if self._arrivals_s else 0.0
        return (len(self._arrivals_s) - 1) / span_s if span_s else 0.0

    @property
    def patience_s(self) -> float:
        """How long after an arrival the stream counts as stalled: just under two periods.

        The period is the upper quartile of the intervals, which neither an earlier stall nor slices that come in
        pairs can mislead.
        """
        intervals = sorted(self._intervals_s) or [_UNKNOWN_PERIOD_S]
        return max(1.8 * intervals[(len(intervals) - 1) * 3 // 4], _SHORTEST_PATIENCE_S)
