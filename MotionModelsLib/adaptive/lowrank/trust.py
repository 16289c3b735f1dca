"""Whether a fit can be believed, judged against the slices that the model remembers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..tracker import Status
from .locating import Fit
from .plane import Memory

_MOST_MISFIT = 0.3  # unless the plane is always that noisy
_MOST_GRADUAL = 0.12
_FIRST_MISFIT = 0.06  # taken as usual for a plane that is new
_FASTEST_MM_S = 80.0
_ABOVE_EXHALE_MM = 6.0
_STRANGE = 16.0  # standard deviations from the remembered weights
_FEWEST_FOR_RANGE = 30
_MOMENT_S, _WARY_S, _LONGEST_WARY_S = 0.4, 0.7, 2.0


class Habit:
    """The misfit that a plane's slices usually have, by depth of breath."""

    def __init__(self, memories: Sequence[Memory]) -> None:
        known = sorted((float(memory.weights[0]), memory.misfit) for memory in memories if np.isfinite(memory.misfit))
        self._depths, misfits = np.array(known or [(np.inf, _FIRST_MISFIT)]).T
        self._misfits = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(misfits, 2, "edge"), 5), 1)
        self.deepest = float(self._depths[-1])

    def usual(self, fit: Fit) -> float:
        """The usual misfit at a fit's depth."""
        return float(np.interp(fit.weights[0], self._depths, self._misfits))

    def allows(self, fit: Fit, patience: float = 1.0) -> bool:
        """Whether an ordinary slice leaves so much unexplained. A deeper breath than any before may leave more."""
        usual, beyond = self.usual(fit), max(float(fit.weights[0]) - self.deepest, 0.0)
        slack = patience * (0.035 + min(2.5 * usual, 0.1) + 0.05 * beyond)
        return fit.misfit <= min(usual + slack, max(_MOST_MISFIT, 1.5 * usual), 0.6)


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

    def can_step(self, before: Fit, after: Fit, seconds: float) -> bool:
        """Whether depth can change so much in so short a time."""
        if not self._known or seconds <= 0:
            return True
        limit = max((3.0 + _FASTEST_MM_S * seconds) / self.travel_mm, 4 * self._step)
        return bool(abs(after.weights[0] - before.weights[0]) <= limit)


@dataclass(frozen=True)
class _Verdict:
    time_s: float
    fit: Fit
    repertoire: Repertoire
    status: Status
    excess: float  # misfit beyond the usual


class Judge:
    """Gives each fit its status. Just after a fault it is stricter, since a cough or a shift lasts."""

    def __init__(self) -> None:
        self._last: _Verdict | None = None
        self._trusted: Fit | None = None
        self._fault_s = self._doubt_s = -np.inf

    def recent(self, time_s: float) -> Fit | None:
        """The last slice's fit, if that explained it and was only a moment ago."""
        last = self._last
        return last.fit if last and last.status != Status.MISMATCH and 0 < time_s - last.time_s < _MOMENT_S else None

    def status(self, time_s: float, fit: Fit, habit: Habit, repertoire: Repertoire) -> Status:
        """``ok``, or why not. Slices come in time order."""
        excess = fit.misfit - habit.usual(fit)
        if not (habit.allows(fit) or self._gradual(time_s, excess)):
            status, self._fault_s = Status.MISMATCH, time_s
        elif self._sudden(time_s, fit, habit, repertoire):
            status, self._fault_s = Status.SUDDEN, time_s
        elif self._wary(time_s) and (not habit.allows(fit, 0.5) or self._stranger(fit, repertoire)):
            status = Status.RECOVERING
        else:
            status = Status.OK
        if status == Status.OK:
            self._trusted = fit
        else:
            self._doubt_s = time_s
        self._last = _Verdict(time_s, fit, repertoire, status, excess)
        return status

    def _gradual(self, time_s: float, excess: float) -> bool:
        """Whether a poor fit only continues that of a trusted slice, as when the gut settles after a deep breath."""
        last = self._last
        if last is None or last.status != Status.OK or self.recent(time_s) is None:
            return False
        return excess <= min(1.3 * last.excess + 0.01, _MOST_GRADUAL)

    def _sudden(self, time_s: float, fit: Fit, habit: Habit, repertoire: Repertoire) -> bool:
        """New breathing has strange weights too, but reaches them gradually, or else still explains the slice well."""
        last = self._last
        if repertoire.above_exhale(fit):
            return True
        if last and last.status == Status.OK and not repertoire.can_step(last.fit, fit, time_s - last.time_s):
            return True
        if repertoire.strangeness(fit) <= _STRANGE:
            return False
        if last and self.recent(time_s):  # minor weights from before the model changed cannot be compared
            return last.repertoire is repertoire and repertoire.strangeness(fit, last.fit) > _STRANGE
        return not habit.allows(fit, 0.4)

    def _stranger(self, fit: Fit, repertoire: Repertoire) -> bool:
        """Whether the weights are still strange, and more so than they were before the fault."""
        before = repertoire.strangeness(self._trusted) if self._trusted else 0.0
        return repertoire.strangeness(fit) > max(_STRANGE / 4, 2 * before)

    def _wary(self, time_s: float) -> bool:
        return 0 < time_s - self._doubt_s <= _WARY_S and time_s - self._fault_s <= _LONGEST_WARY_S
