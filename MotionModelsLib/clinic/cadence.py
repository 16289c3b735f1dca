"""The rhythm of a stream, and when a silence in it becomes a stall."""

import math

import numpy as np

from .resumable import Resumable

_INTERVALS = 40
_NEEDED = 3


class Cadence(Resumable):
    """``period_s`` is the 90th percentile of recent intervals, so slices that come in bursts are no stall."""

    STATE = ("last_s", "period_s", "_intervals", "_count", "_gap_s", "_since_gap", "_apart", "_alike")

    def __init__(self) -> None:
        self.last_s, self.period_s = math.nan, math.nan
        self._intervals, self._count = np.zeros(_INTERVALS), 0
        self._gap_s, self._since_gap, self._apart, self._alike = math.nan, 0, 0, False

    @property
    def patience_s(self) -> float | None:
        """How long to wait for a live slice: just under two periods. None until the period is known."""
        return None if math.isnan(self.period_s) else 1.9 * self.period_s

    def tick(self, time_s: float) -> bool:
        """Note a slice, and say whether it ends a stall. One missing slice does not make a stall."""
        interval, self.last_s = time_s - self.last_s, time_s
        if interval > 0:
            self._intervals[self._count % _INTERVALS] = interval
            self._count += 1
        self._since_gap += 1
        if not interval > 2.1 * self.period_s:
            return False
        self._alike = abs(interval - self._gap_s) <= 0.2 * interval
        self._gap_s, self._apart, self._since_gap = interval, self._since_gap, 0
        return True

    def is_pause(self, planes: int) -> bool:
        """Whether the last stall was like the one before, at most a sweep earlier: the scanner's own rhythm."""
        return self._alike and self._apart <= planes

    def learn(self) -> None:
        """Bring the period up to date."""
        if self._count >= _NEEDED:
            recent = np.sort(self._intervals[: self._count])
            self.period_s = float(recent[math.ceil(0.9 * (len(recent) - 1))])
