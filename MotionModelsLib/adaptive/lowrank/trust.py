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
_MOMENT_S, _WARY_S, _LONGEST_WARY_S = 0.4, 0.7, 2.0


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

    def above_exhale(self, fit: Fit) -> bool:
        """Whether the organs lie far higher than any exhale has put them."""
        return self._known and (self._lowest - fit.weights[0]) * self.travel_mm > _ABOVE_EXHALE_MM

    def strangeness(self, fit: Fit, before: Fit | None = None) -> float:
        """How far the weights are from the usual, or from those ``before``, in deviations. A deep breath is excused."""
        if not self._known:
            return 0.0
        apart = self._whiten @ (fit.weights[:-1] - (self._mean if before is None else before.weights[:-1]))
        return float(apart @ apart) ** 0.5 / (1 + max(float(fit.weights[0]) - self._deepest, 0.0))

    def can_step(self, change: float, seconds: float) -> bool:
        """Whether depth can change so much in so short a time."""
        return not self._known or abs(change) <= max((3.0 + _FASTEST_MM_S * seconds) / self.travel_mm, 4 * self._step)


class Judge:
    """Gives each fit its status. Just after a fault it is stricter, since a cough or a shift lasts."""

    def __init__(self) -> None:
        self._last: tuple[float, Fit] | None = None
        self._fault_s = self._doubt_s = -np.inf

    def recent(self, time_s: float) -> Fit | None:
        """The last slice's fit, if that was trusted and only a moment ago."""
        return self._last[1] if self._last and 0 < time_s - self._last[0] < _MOMENT_S else None

    def status(self, time_s: float, fit: Fit, habit: Habit, repertoire: Repertoire) -> Status:
        """``ok``, or why not. Slices come in time order."""
        if not habit.allows(fit):
            status = Status.MISMATCH
        elif self._sudden(time_s, fit, habit, repertoire):
            status = Status.SUDDEN
        elif self._wary(time_s) and (not habit.allows(fit, 0.5) or repertoire.strangeness(fit) > _STRANGE / 3):
            self._doubt_s = time_s
            return Status.RECOVERING
        else:
            self._last = time_s, fit
            return Status.OK
        self._fault_s = self._doubt_s = time_s
        self._last = None
        return status

    def _sudden(self, time_s: float, fit: Fit, habit: Habit, repertoire: Repertoire) -> bool:
        """New breathing has strange weights too, but reaches them gradually and still explains the slice."""
        if repertoire.above_exhale(fit):
            return True
        last_s, last = self._last or (time_s, fit)
        if time_s > last_s and not repertoire.can_step(fit.weights[0] - last.weights[0], time_s - last_s):
            return True
        if repertoire.strangeness(fit) <= _STRANGE:
            return False
        recent = self.recent(time_s)
        return repertoire.strangeness(fit, recent) > _STRANGE if recent else not habit.allows(fit, 0.4)

    def _wary(self, time_s: float) -> bool:
        return 0 < time_s - self._doubt_s <= _WARY_S and time_s - self._fault_s <= _LONGEST_WARY_S
