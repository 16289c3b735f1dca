"""Whether a fit can be believed, judged against the slices that the model remembers."""

from collections.abc import Sequence

import numpy as np

from ..tracker import Status
from .locating import Fit
from .plane import Memory

FOREIGN_MISFIT = 0.3
"""Past this share of unexplained contrast a slice does not show the model's anatomy, however new the plane."""
_FASTEST_MM_S = 80.0
_ABOVE_EXHALE_MM = 6.0
_STRANGE = 12.0  # standard deviations from the remembered weights
_FEWEST_FOR_RANGE = 30
_WARY_S, _LONGEST_WARY_S = 0.7, 3.0


class Habit:
    """The misfit that a plane's slices usually have, by depth of breath."""

    def __init__(self, memories: Sequence[Memory]) -> None:
        known = sorted((float(memory.weights[0]), memory.misfit) for memory in memories if np.isfinite(memory.misfit))
        self._depths, misfits = np.array(known or [(np.inf, FOREIGN_MISFIT / 3)]).T
        self._misfits = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(misfits, 2, "edge"), 5), 1)
        self.deepest = float(self._depths[-1])

    def usual(self, fit: Fit) -> float:
        """The usual misfit at a fit's depth."""
        return float(np.interp(fit.weights[0], self._depths, self._misfits))

    def allows(self, fit: Fit, patience: float = 1.0) -> bool:
        """Whether an ordinary slice leaves so much unexplained. A deeper breath than any before may leave more."""
        usual, beyond = self.usual(fit), max(float(fit.weights[0]) - self.deepest, 0.0)
        slack = patience * (0.035 + min(2.5 * usual, 0.1) + 0.05 * beyond)
        return fit.misfit <= min(usual + slack, max(FOREIGN_MISFIT, 1.5 * usual), 0.6)


class Repertoire:
    """The breathing that has been seen. ``travel_mm`` is the organs' motion per unit of depth, the first weight."""

    def __init__(self, memories: Sequence[Memory], travel_mm: float) -> None:
        self.travel_mm, self._known = travel_mm, len(memories) >= _FEWEST_FOR_RANGE
        if self._known:
            weights = np.array([memory.weights[:-1] for memory in memories], float)
            self._mean, self._lowest, self._deepest = weights.mean(0), weights[:, 0].min(), weights[:, 0].max()
            self._whiten = np.linalg.inv(np.linalg.cholesky(np.cov(weights.T) + 0.1 * np.eye(weights.shape[1])))
            self._step = float(np.sqrt(np.mean(np.diff(weights[:, 0]) ** 2)))

    def holds(self, fit: Fit, patience: float = 1.0) -> bool:
        """Whether the weights are those of a breath: not far above exhale, and no stranger than their depth explains."""
        if not self._known:
            return True
        depth, strangeness = float(fit.weights[0]), self._whiten @ (fit.weights[:-1] - self._mean)
        limit = patience * _STRANGE * (1 + max(depth - self._deepest, 0.0))
        return (self._lowest - depth) * self.travel_mm <= _ABOVE_EXHALE_MM and strangeness @ strangeness <= limit**2

    def can_step(self, change: float, seconds: float) -> bool:
        """Whether depth can change so much in so short a time."""
        return not self._known or abs(change) <= max((3.0 + _FASTEST_MM_S * seconds) / self.travel_mm, 4 * self._step)


class Judge:
    """Gives each fit its status. Just after a fault it is stricter, since a cough or a shift lasts."""

    def __init__(self) -> None:
        self.last: tuple[float, Fit] | None = None
        self._fault_s = self._doubt_s = -np.inf

    def status(self, time_s: float, fit: Fit, habit: Habit, repertoire: Repertoire) -> Status:
        """``ok``, or why not. Slices come in time order."""
        last, self.last = self.last, None
        if not habit.allows(fit):
            status = Status.MISMATCH
        elif not repertoire.holds(fit) or (
            last and time_s > last[0] and not repertoire.can_step(fit.weights[0] - last[1].weights[0], time_s - last[0])
        ):
            status = Status.SUDDEN
        elif self._wary(time_s) and not (habit.allows(fit, 0.5) and repertoire.holds(fit, 0.35)):
            self._doubt_s = time_s
            return Status.RECOVERING
        else:
            self.last = time_s, fit
            return Status.OK
        self._fault_s = self._doubt_s = time_s
        return status

    def _wary(self, time_s: float) -> bool:
        return 0 < time_s - self._doubt_s <= _WARY_S and time_s - self._fault_s <= _LONGEST_WARY_S
