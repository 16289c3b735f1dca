"""What a slice's weights are expected to be, given the slices just before and after it.

Each plane is seen at its own times, so on its own it could mix the minor modes in any way. Expectations that hold
for all planes alike (the square of the depth, its rate of change, the neighbours in time) make them agree.
"""

from collections.abc import Sequence

import numpy as np

from ...geometry import Array
from .plane import Memory

_NEAR_S = 1.5
_SEED_PRECISION = 30.0
_FIRMNESS = 1.3


def _context(memories: Sequence[Memory]) -> tuple[Array, Array, Array]:
    """The slices' free weights, the mean of their neighbours' in time, and the neighbours' difference in depth."""
    weights = np.array([memory.weights[:-1] for memory in memories], float)
    gaps = np.abs(np.diff([memory.time_s for memory in memories]))
    near = gaps < min(1.6 * np.median(gaps), _NEAR_S)
    both = np.r_[False, near[:-1] & near[1:], False][:, None]
    before, after = np.roll(weights, 1, 0), np.roll(weights, -1, 0)
    return weights, both * (before + after) / 2, (both * (after - before))[:, 0]


def _seeded(weights: Array, rate: Array) -> tuple[Array, Array]:
    """The second mode follows the rate (hysteresis), and the third the curve of the path."""
    depth, expected, precision = weights[:, 0], np.zeros_like(weights), np.eye(weights.shape[1])
    curve = depth**2 - depth * (depth**3).sum() / (depth @ depth + 1e-9)
    for mode, values in ((1, rate), (2, curve)):
        if (size := np.sqrt(np.mean(values**2))) > 1e-3:
            expected[:, mode], precision[mode, mode] = values / size, _SEED_PRECISION
    return expected, precision


def _regressed(weights: Array, around: Array, rate: Array) -> tuple[Array, Array]:
    """The minor modes follow whatever they have been found to follow, as firmly as they have."""
    depth, minor = weights[:, 0], weights[:, 1:]
    expected, precision = np.zeros_like(weights), np.eye(weights.shape[1])
    known = np.column_stack([np.ones_like(depth), depth, depth**2, rate, around])
    expected[:, 1:] = known @ np.linalg.solve(known.T @ known + np.eye(known.shape[1]), known.T @ minor)
    miss = (minor - expected[:, 1:]) / np.sqrt(np.mean(minor**2, 0) + 0.05)
    precision[1:, 1:] = _FIRMNESS * np.linalg.inv(miss.T @ miss / len(miss) + 0.05 * np.eye(minor.shape[1]))
    return expected, precision


def expect(memories: Sequence[Memory], *, seeding: bool) -> Array:
    """Set the ``expected`` weights of slices in time order, and return their precision."""
    weights, around, rate = _context(memories)
    expected, precision = _seeded(weights, rate) if seeding else _regressed(weights, around, rate)
    for memory, values in zip(memories, expected, strict=True):
        memory.expected = values
    return precision
