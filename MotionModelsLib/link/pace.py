"""The timing of a stream: when each message was acquired, and when the next is overdue."""

from collections import deque

_TICK_S = 1e-4
_RESTART_S, _JUMP_S = 2.0, 3600.0
_UNKNOWN_PERIOD_S, _SHORTEST_PATIENCE_S = 1.0, 0.05


class StreamClock:
    """Turns a sender's stamps into strictly rising times that keep the stamps' intervals.

    Arrival intervals stand in where a stamp is missing, repeats or runs backwards, or the sender's clock was reset.
    """

    def __init__(self, start_s: float = 0.0) -> None:
        self._time_s = start_s
        self._arrived_s: float | None = None
        self._offset_s = 0.0

    def time(self, stamp_s: float, arrived_s: float) -> float:
        """The time of the next message. The first is at ``start_s``."""
        if self._arrived_s is None:
            self._offset_s = stamp_s - self._time_s
        else:
            by_stamp = stamp_s - self._offset_s - self._time_s
            by_arrival = max(arrived_s - self._arrived_s, _TICK_S)
            same_clock = -_RESTART_S < by_stamp < by_arrival + _JUMP_S
            self._time_s += by_stamp if stamp_s and same_clock and by_stamp >= _TICK_S / 2 else by_arrival
            if stamp_s and not same_clock:
                self._offset_s = stamp_s - self._time_s
        self._arrived_s = arrived_s
        return self._time_s


class Pace:
    """Follows the intervals between arrivals."""

    def __init__(self) -> None:
        self._intervals_s: deque[float] = deque(maxlen=32)
        self.last_s: float | None = None

    def tick(self, arrived_s: float) -> None:
        """Note an arrival."""
        if self.last_s is not None:
            self._intervals_s.append(arrived_s - self.last_s)
        self.last_s = arrived_s

    @property
    def rate_hz(self) -> float:
        """Recent arrivals a second, or 0 before the second one."""
        return len(self._intervals_s) / (sum(self._intervals_s) or float("inf"))

    @property
    def patience_s(self) -> float:
        """How long after an arrival the stream counts as stalled: just under two periods.

        The period is the upper quartile of the intervals, which neither an earlier stall nor slices that come in
        pairs can mislead.
        """
        intervals = sorted(self._intervals_s) or [_UNKNOWN_PERIOD_S]
        return max(1.8 * intervals[(len(intervals) - 1) * 3 // 4], _SHORTEST_PATIENCE_S)
