"""Online forecasting of a breathing signal with any number of channels and uneven sample times.

The features are the recent velocities of the signal's main components and their offset from a running mean. A
Gaussian process maps them to the coming change. Its kernel is linear, which is autoregression, plus a local part
that recalls what followed similar moments of earlier breaths.
"""

import math

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..geometry import Array
from .resumable import Resumable

OK, CALIBRATING, SPARSE = "ok", "calibrating", "sparse"
LONGEST_INTERVAL_S = 0.65
"""Samples further apart than this, about a sixth of a breath, do not show where a breath is going."""

_RUN_UP_S = 0.45
_LAGS, _COMPONENTS = 12, 5
_LAG_DECAY_PER_S, _BASELINE_S = 1.2, 4.0
_LENGTH_SCALE, _LOCAL_WEIGHT, _NOISE, _MEMORY_S = 2.0, 0.3, 0.15, 200.0
_HISTORY, _EXAMPLES, _FEWEST_EXAMPLES, _EXAMPLE_STEP_S = 2400, 400, 16, 0.14
_ERRORS, _FEWEST_ERRORS, _USUAL_S, _RECENT_S, _SMALL_MM = 300, 16, 30.0, 0.5, 0.1
_PER_SAMPLE = ("_times", "_run_start", "_values", "_baseline", "_predicted", "_expected")


class Predictor(Resumable):
    """Call :meth:`predict` with each sample, deliver the result, then call :meth:`learn`."""

    STATE = (
        *_PER_SAMPLE,
        *("_count", "_judged", "_shift_s", "_fitted_s", "_step_s", "_axes", "_examples", "_norms"),
        *("_linear", "_local", "_covariance", "_recent", "_scores", "_scored", "_scale", "_errors"),
    )

    def __init__(self, ahead_s: float) -> None:
        self.ahead_s = ahead_s
        self._reset(0)

    def _reset(self, channels: int) -> None:
        self._times, self._run_start, self._expected = np.zeros((3, _HISTORY))
        self._values, self._baseline, self._predicted = np.zeros((3, _HISTORY, channels))
        self._count, self._judged, self._shift_s, self._fitted_s, self._step_s = 0, 0, 0.0, -math.inf, 0.2
        self._axes, self._examples, self._norms = np.empty((channels, 0)), np.empty((0, 0)), np.empty(0)
        self._linear, self._local = np.empty((2, 0, channels))
        self._covariance, self._recent = np.zeros((channels, channels)), 0.0
        self._scores, self._scored = np.zeros(_ERRORS), 0
        self._scale, self._errors = 0.0, np.empty((0, channels))

    def predict(self, time_s: float, value: Array) -> tuple[str, Array | None, Array | None]:
        """The status, the change over ``ahead_s``, and its uncertainty as rows of likely errors.

        The root sum of squares of the rows, or of any linear map of them, is a 95% radius.
        """
        now = self._append(time_s, value)
        if self._times[now] - self._run_start[now] < _RUN_UP_S:
            return SPARSE if self._run_start[now] > self._times[0] else CALIBRATING, None, None
        if not len(self._examples):
            return CALIBRATING, None, None
        features = self._features(np.array([now]))[0]
        products = self._examples @ features
        change = features @ self._linear + _local_kernel(products, features @ features, self._norms) @ self._local
        self._predicted[now], self._expected[now] = value + change, self._scale
        return (OK, change, self._errors) if len(self._errors) else (CALIBRATING, None, None)

    def learn(self) -> None:
        """Judge the forecasts whose time has come, and refit every second or two."""
        if not self._count:
            return
        now_s = self._times[self._count - 1]
        while self._judged < self._count and self._times[self._judged] + self.ahead_s <= now_s + 1e-3:
            self._judge(self._judged)
            self._judged += 1
        if now_s - self._fitted_s >= (2.0 if len(self._examples) > _EXAMPLES / 4 else 0.9):
            self._fitted_s = now_s
            self._fit()

    def _append(self, time_s: float, value: Array) -> int:
        if len(value) != self._values.shape[1]:
            self._reset(len(value))
        if self._count == _HISTORY:
            for name in _PER_SAMPLE:
                setattr(self, name, np.roll(getattr(self, name), -(_HISTORY // 8), 0))
            self._count, self._judged = self._count - _HISTORY // 8, max(self._judged - _HISTORY // 8, 0)
        now = self._count
        interval = time_s + self._shift_s - self._times[now - 1] if now else math.inf
        if interval < 0:  # a new stream, with its own clock, is placed after a pause
            self._shift_s, interval = self._shift_s + _BASELINE_S - interval, _BASELINE_S
        elif interval < 1e-3:  # slices of one moment: the last one stands for it
            self._values[now - 1] = value
            return now - 1
        self._times[now], self._values[now], self._predicted[now] = time_s + self._shift_s, value, np.nan
        self._run_start[now] = self._run_start[now - 1] if interval <= LONGEST_INTERVAL_S else self._times[now]
        keep = math.exp(-interval / _BASELINE_S)
        self._baseline[now] = keep * self._baseline[now - 1] + (1 - keep) * value
        self._count += 1
        return now

    def _features(self, samples: Array) -> Array:
        """One row per sample, from that sample and those before it."""
        lags_s = self._step_s * np.arange(_LAGS + 1)
        times = np.maximum(self._times[samples, None] - lags_s, self._run_start[samples, None])
        after = np.maximum(self._times[: self._count].searchsorted(times), 1)
        back = ((self._times[after] - times) / (self._times[after] - self._times[after - 1]))[..., None]
        past = ((1 - back) * self._values[after] + back * self._values[after - 1]) @ self._axes
        features = np.empty_like(past)
        features[:, 0] = past[:, 0] - self._baseline[samples] @ self._axes
        weights = np.exp(-_LAG_DECAY_PER_S * lags_s[:-1, None]) * (1.1 / math.sqrt(self._step_s))
        features[:, 1:] = (past[:, :-1] - past[:, 1:]) * weights
        return features.reshape(len(samples), -1)

    def _outcomes(self, samples: Array) -> tuple[Array, Array]:
        """The signal ``ahead_s`` after each sample, by cubic interpolation, and whether it was seen without a gap."""
        times, values, last = self._times[: self._count], self._values, self._count - 1
        wanted = times[samples] + self.ahead_s
        after = times.searchsorted(wanted - 1e-3).clip(1, last)
        before, earlier, later = after - 1, np.maximum(after - 2, 0), np.minimum(after + 1, last)
        span = (times[after] - times[before])[:, None]
        u, rise = (wanted - times[before])[:, None] / span, values[after] - values[before]
        leaving = (values[after] - values[earlier]) * span / (times[after] - times[earlier])[:, None]
        arriving = (values[later] - values[before]) * span / (times[later] - times[before])[:, None]
        outcomes = values[before] + u * rise + u * (1 - u) * ((1 - u) * (leaving - rise) - u * (arriving - rise))
        return outcomes, (wanted <= times[last] + 1e-3) & (self._run_start[after] == self._run_start[samples])

    def _fit(self) -> None:
        times = self._times[: self._count]
        samples = np.flatnonzero(times - self._run_start[: self._count] >= _RUN_UP_S)
        if len(samples) < _FEWEST_EXAMPLES:
            return
        outcomes, seen = self._outcomes(samples)
        interval = float(np.median(times[samples] - times[samples - 1]))
        chosen = np.flatnonzero(seen)[:: -math.ceil(_EXAMPLE_STEP_S / interval)][:_EXAMPLES]
        if len(chosen) < _FEWEST_EXAMPLES:
            return
        samples, changes = samples[chosen], outcomes[chosen] - self._values[samples[chosen]]
        _, sizes, directions = np.linalg.svd(outcomes[chosen] - outcomes[chosen].mean(0), full_matrices=False)
        self._axes = directions[:_COMPONENTS].T / max(sizes[0] / math.sqrt(len(chosen)), 1e-3)
        self._step_s = interval * math.ceil(0.095 / interval)
        self._examples = self._features(samples)
        products = self._examples @ self._examples.T
        self._norms = products.diagonal().copy()
        age = (times[-1] - times[samples]) / _MEMORY_S
        kernel = products + _local_kernel(products, self._norms[:, None], self._norms) * np.exp(
            -abs(age[:, None] - age)
        )
        weights = _robust_solve(kernel, changes)
        self._linear, self._local = self._examples.T @ weights, weights * np.exp(-age)[:, None]

    def _judge(self, sample: int) -> None:
        """Set the radius by a forecast's error: the usual errors' shape, their recent size, and their 95% rank."""
        if np.isnan(self._predicted[sample, 0]):
            return
        outcomes, seen = self._outcomes(np.array([sample]))
        if not seen[0]:
            return
        error = outcomes[0] - self._predicted[sample]
        size = float(error @ error)
        self._scores[self._scored % _ERRORS] = math.sqrt(size) / self._expected[sample] if self._expected[sample] else 1
        self._scored += 1
        interval = self._times[sample] - self._times[sample - 1]
        # A wild error widens the radius at once, through the recent size, but does not linger in the usual one.
        limit = 4 * np.trace(self._covariance) + _SMALL_MM**2 if self._scored > _FEWEST_ERRORS else size
        tamed = np.outer(error, error) * (limit / size if size > limit else 1)
        self._covariance += max(1 / self._scored, interval / _USUAL_S) * (tamed - self._covariance)
        self._recent += max(1 / self._scored, -math.expm1(-interval / _RECENT_S)) * (size - self._recent)
        usual = max(float(np.trace(self._covariance)), 1e-12)
        self._scale = math.sqrt((usual + self._recent) / 2)
        if self._scored >= _FEWEST_ERRORS:
            scores = np.sort(self._scores[: self._scored])
            rank = min(math.ceil(0.95 * (len(scores) + 1)), len(scores)) - 1
            shape = np.linalg.cholesky(self._covariance / usual + 1e-10 * np.eye(len(error)))
            self._errors = shape.T * (self._scale * scores[rank])


def _local_kernel(products: Array, norms: Array, example_norms: Array) -> Array:
    """Falls off with the distance between features, and carries a linear term so that it scales with depth."""
    distances = np.sqrt(np.maximum(norms + example_norms - 2 * products, 0))
    return np.exp(distances * (-1 / _LENGTH_SCALE)) * (products * (_LOCAL_WEIGHT / 2) + _LOCAL_WEIGHT)


def _robust_solve(kernel: Array, changes: Array) -> Array:
    """Kernel weights, solved a second time with less trust in the examples that fitted worst."""
    first = cho_solve(cho_factor(kernel + _NOISE * np.eye(len(kernel)), check_finite=False), changes)
    misfit = np.linalg.norm(first, axis=1)
    noise = _NOISE * np.clip(misfit / (np.median(misfit) + 1e-12), 0.5, 1e3)
    return cho_solve(cho_factor(kernel + np.diag(noise), check_finite=False), changes)
