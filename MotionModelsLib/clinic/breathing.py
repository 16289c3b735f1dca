"""Splits the targets' motion into breathing and baseline drift."""

import math

import numpy as np

from ..geometry import Array
from .resumable import Resumable

WINDOW_S = 30.0
SETTLE_S = 20.0
_ONE_BREATH_S = 6.0
_STEP_S = 0.19
_SLOTS = int(WINDOW_S / _STEP_S) + 1
_EXHALE_SHARE = 0.25
_TOWARDS_EXHALE = np.array([0.0, -0.5, 1.0])  # the diaphragm rises and the chest wall falls back


class BreathingMonitor(Resumable):
    """Follows the exhale position of each target: its mean over the most exhaled quarter of the last 30 s.

    Drift is the shift of that baseline since the first 20 s. Breathing is the targets' mean offset from it, along
    their main direction of motion. Deeper breaths leave exhale where it is, so they are not drift.
    """

    STATE = (
        *("drift", "drift_mm", "_origin", "_direction", "_projection", "_offset"),
        *("_times", "_window", "_count", "_refreshed_s", "_moments", "_sums", "_extent"),
    )

    def __init__(self) -> None:
        self.drift, self.drift_mm = np.empty((0, 3)), math.nan
        self._origin, self._direction = np.empty((0, 3)), np.array([0.0, 0.0, 1.0])
        self._projection, self._offset = np.empty(0), math.nan
        self._times, self._window = np.full(_SLOTS, -np.inf), np.empty((_SLOTS, 0, 3), np.float32)
        self._count, self._refreshed_s = 0, -math.inf
        self._moments, self._sums, self._extent = np.zeros(3), np.empty((3, 0, 3)), np.empty((2, 0, 3))

    def level(self, positions: Array) -> float:
        """Breathing in mm: about 0 at exhale and negative on inhaling. NaN before the first observation."""
        return float(self._projection @ positions.ravel()) - self._offset if self._count else math.nan

    def observe(self, time_s: float, positions: Array) -> None:
        """Learn from trusted ``(targets, 3)`` positions."""
        if not self._count:
            self._window = np.zeros((_SLOTS, *positions.shape), np.float32)
            self._sums, self._extent = np.zeros((3, *positions.shape)), np.array([positions, positions], float)
        last_s = self._times[(self._count - 1) % _SLOTS]
        if time_s < last_s:  # a new stream, with its own clock
            self._times[:], self._refreshed_s = -np.inf, -math.inf
        if not 0 <= time_s - last_s < _STEP_S:
            self._times[self._count % _SLOTS], self._window[self._count % _SLOTS] = time_s, positions
            self._count += 1
        if time_s - self._refreshed_s >= 1.9 or self._count * _STEP_S < _ONE_BREATH_S:
            self._refresh(time_s)
        if self._count * _STEP_S >= _ONE_BREATH_S:  # until exhale has been seen, the level has no fixed zero
            level, steady = self.level(positions), positions - (self.drift if len(self.drift) else np.zeros(3))
            self._moments += (1.0, level, level**2)
            self._sums += (positions, steady, level * steady)
        np.minimum(self._extent[0], positions, out=self._extent[0])
        np.maximum(self._extent[1], positions, out=self._extent[1])

    def _refresh(self, time_s: float) -> None:
        recent = self._times > time_s - WINDOW_S
        window, span_s = self._window[recent], time_s - self._times[recent].min()
        self._refreshed_s, settled = time_s, span_s >= SETTLE_S
        if len(self._origin) and not settled:  # after a long silence, a few frames say nothing of exhale
            return
        centres = np.full(window.shape[1], 1 / window.shape[1]) @ window
        if not len(self._origin) and len(window) > 2:
            direction = np.linalg.eigh(np.cov(centres.T))[1][:, -1]
            self._direction = direction * math.copysign(1, direction @ _TOWARDS_EXHALE)
        kept = math.ceil(_EXHALE_SHARE * len(window)) if span_s >= _ONE_BREATH_S else 1
        exhaled = np.argsort(centres @ self._direction)[-kept:]
        baseline = window[exhaled].mean(0, dtype=float)
        self._projection = np.tile(self._direction / len(baseline), len(baseline))
        self._offset = float(self._projection @ baseline.ravel())
        if settled:
            self._origin = self._origin if len(self._origin) else baseline
            self.drift = baseline - self._origin
            self.drift_mm = float(np.linalg.norm(self.drift, axis=1).max())

    def statistics(self) -> dict[str, Array]:
        """Per target: ``mean``, ``low`` and ``high`` positions, and ``gain``, its motion per mm of breathing."""
        count, total, squares = self._moments
        if not count:
            return {}
        mean, steady, product = self._sums / count
        variance = squares / count - (total / count) ** 2
        gain = (product - steady * total / count) / max(variance, 1e-9)
        return {"mean": mean, "low": self._extent[0], "high": self._extent[1], "gain": gain}


def amplitude_and_period(times_s: Array, levels_mm: Array) -> tuple[float, float]:
    """The range from the 5th to the 95th percentile, and the median time between breaths. NaN where unknown."""
    known = np.isfinite(levels_mm)
    times_s, levels_mm = times_s[known], levels_mm[known]
    if len(levels_mm) < 8:
        return math.nan, math.nan
    deep, shallow = np.percentile(levels_mm, [5, 95])
    # A breath passes from above one line to below another. Both are set by the usual depth, not by the deepest.
    usual = shallow - np.percentile(levels_mm, 30)
    above, below = levels_mm > shallow - 0.35 * usual, levels_mm < (line := shallow - 0.6 * usual)
    decided = np.flatnonzero(above | below)
    after = decided[1:][above[decided[:-1]] & below[decided[1:]]]
    share = (levels_mm[after - 1] - line) / (levels_mm[after - 1] - levels_mm[after])
    periods = np.diff(times_s[after - 1] + share * (times_s[after] - times_s[after - 1]))
    return float(shallow - deep), float(np.median(periods)) if len(periods) >= 2 else math.nan
