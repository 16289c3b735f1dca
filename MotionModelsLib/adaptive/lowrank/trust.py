"""Whether a fit can be believed, judged against how the same plane has fitted at the same depth of breath."""

from collections.abc import Sequence

import numpy as np

from ..tracker import Status
from .locating import Fit
from .plane import Memory

FOREIGN_MISFIT = 0.3
"""Past this share of unexplained contrast a slice does not show the model's anatomy, however new the plane."""
_FASTEST_MM_S = 120.0
_WARY_S = 1.0


class Habit:
    """The misfit that a plane's slices usually have, by depth."""

    def __init__(self, memories: Sequence[Memory]) -> None:
        known = [(memory.weights[0], memory.misfit) for memory in memories if np.isfinite(memory.misfit)]
        self.seen = len(known)
        if known:
            self._depths, misfits = np.array(sorted(known), float).T
            windows = np.lib.stride_tricks.sliding_window_view(np.pad(misfits, 2, "edge"), 5)
            self._misfits = np.median(windows, 1)

    def usual(self, depth: float) -> tuple[float, float]:
        """The usual misfit at a depth, and how much deeper that is than any slice seen, in the mode's units."""
        if not self.seen:
            return FOREIGN_MISFIT / 3, 0.0
        return float(np.interp(depth, self._depths, self._misfits)), max(depth - float(self._depths[-1]), 0.0)

    def allows(self, fit: Fit, patience: float = 1.0) -> bool:
        """Whether an ordinary slice leaves so much unexplained. A deeper breath than any before may leave more."""
        usual, beyond = self.usual(float(fit.weights[0]))
        slack = patience * (0.035 + min(2.5 * usual, 0.1) + 0.05 * beyond)
        return fit.misfit <= min(usual + slack, max(FOREIGN_MISFIT, 1.5 * usual), 0.6)


class Judge:
    """Gives each fit its status. Just after a fault it is stricter, since a cough or a shift lasts."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None
        self._wary_until_s = -np.inf

    def status(self, time_s: float, fit: Fit, habit: Habit, exhale: float, travel_mm: float) -> Status:
        """``exhale`` is the least depth remembered, and ``travel_mm`` the organs' motion per unit of depth."""
        depth = float(fit.weights[0])
        wary = 0 < self._wary_until_s - time_s <= _WARY_S
        if not habit.allows(fit):
            status = Status.MISMATCH
        elif (exhale - depth) * travel_mm > 6.0 or self._too_fast(time_s, depth, travel_mm):
            status = Status.SUDDEN
        elif wary and not habit.allows(fit, 0.5):
            return Status.RECOVERING
        else:
            self._last = time_s, depth
            return Status.OK
        self._wary_until_s, self._last = time_s + _WARY_S, None
        return status

    def _too_fast(self, time_s: float, depth: float, travel_mm: float) -> bool:
        if self._last is None or time_s <= self._last[0]:
            return False
        return abs(depth - self._last[1]) * travel_mm > 4.0 + _FASTEST_MM_S * (time_s - self._last[0])
