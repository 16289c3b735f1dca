"""Two navigator signals, the diaphragm's and the chest wall's, in mm from exhale towards inhale."""

from dataclasses import dataclass

import numpy as np

from ..geometry import Array


@dataclass(frozen=True)
class Pattern:
    """A way of breathing: the mean length of a breath and the mean excursion of each navigator."""

    period_s: float
    diaphragm_mm: float
    chest_mm: float


NORMAL = Pattern(period_s=4.2, diaphragm_mm=14.0, chest_mm=3.5)
DEEP = Pattern(period_s=6.5, diaphragm_mm=29.0, chest_mm=10.0)
_CHEST_LAG = 0.06  # of a breath; this opens the hysteresis loop


def continuous_states(times_s: Array, deep_from_s: float, rng: np.random.Generator) -> Array:
    """``(times, 3)``: both navigators, and the diaphragm again during deep breaths only.

    Every breath has its own length, depth, share of chest motion and resting level. A longer scan with the same
    generator starts with the same breaths.
    """
    count = int(times_s[-1] / (0.7 * NORMAL.period_s)) + 3
    length, depth, chest, rest = np.clip(rng.standard_normal((count, 4)), -2, 2).T
    starts, patterns = [0.0], []
    for stretch in 1 + 0.14 * length:
        patterns.append(DEEP if starts[-1] >= deep_from_s else NORMAL)
        starts.append(starts[-1] + stretch * patterns[-1].period_s)
    phase = np.interp(times_s, starts, np.arange(count + 1))
    diaphragm_mm = np.array([pattern.diaphragm_mm for pattern in patterns]) * (1 + 0.17 * depth)
    chest_mm = np.array([pattern.chest_mm for pattern in patterns]) * (1 + 0.17 * depth) * (1 + 0.2 * chest)
    is_deep = np.array([pattern is DEEP for pattern in patterns])
    resting_mm = np.interp(phase, np.arange(count), 0.6 * rest * (np.arange(count) > 0))
    return np.column_stack(
        [
            _breaths(phase, diaphragm_mm) + resting_mm,
            _breaths(np.maximum(phase - _CHEST_LAG, 0), chest_mm),
            _breaths(phase, diaphragm_mm * is_deep),
        ]
    )


def _breaths(phase: Array, depths_mm: Array) -> Array:
    """A waveform that breathes in faster than out, and lingers at exhale."""
    return depths_mm[phase.astype(int)] * np.abs(np.sin(np.pi * (phase % 1) ** 0.85)) ** 3


def sampled_states(deep: Array, rng: np.random.Generator) -> Array:
    """As :func:`continuous_states`, but each state is drawn on its own (Baumgartner et al. 2016, section 4.2.1).

    Fifty navigator pairs of each pattern, a second apart, give a Gaussian kernel density with Scott's bandwidth.
    ``deep`` says which pattern each state comes from.
    """
    drawn = []
    for deep_from_s, stream in zip((np.inf, 0.0), rng.spawn(2), strict=True):
        seen = continuous_states(np.arange(50.0), deep_from_s, stream)[:, :2]
        bandwidth = np.cov(seen.T) * len(seen) ** (-1 / 3)
        drawn.append(stream.choice(seen, len(deep)) + stream.multivariate_normal([0, 0], bandwidth, len(deep)))
    states = np.where(deep[:, None], drawn[1], drawn[0])
    return np.column_stack([states, states[:, 0] * deep])


def heartbeat(times_s: Array) -> Array:
    """Contraction from 0 to 1, at about 67 beats a minute."""
    phase = (1.12 * times_s + 0.15 * np.sin(0.37 * times_s)) % 1
    return np.sin(np.pi * np.minimum(phase / 0.65, 1)) ** 2
