"""What a slice's weights are expected to be, given the slices just before and after it.

Each plane is seen at its own times, so on its own it could mix the minor modes in any way. Expectations that hold
for all planes alike (the square of the depth, its rate of change, the neighbours in time) make them agree.
"""

from collections.abc import Sequence

import numpy as np

from ...geometry import Array
from .plane import Memory
from .tuning import T


def _context(memories: Sequence[Memory], free: int) -> tuple[Array, Array, Array]:
    """The slices' weights, the mean of their neighbours' in time, and the neighbours' difference in depth."""
    weights = np.array([memory.weights[:free] for memory in memories], float)
    gaps = np.diff([memory.time_s for memory in memories])
    near = gaps < min(1.6 * np.median(gaps), 1.5)
    both = np.r_[False, near[:-1] & near[1:], False][:, None]
    before, after = np.roll(weights, 1, 0), np.roll(weights, -1, 0)
    return weights, both * (before + after) / 2, (both * (after - before))[:, 0]


def expect(memories: Sequence[Memory], free: int, seed: bool) -> Array:
    """Set each slice's ``expected`` weights, and return their precision. Slices come in time order."""
    weights, around, rate = _context(memories, free)
    depth = weights[:, 0]
    expected, precision = np.zeros_like(weights), np.eye(free)
    if seed:
        bend = depth**2 - depth * (depth**3).sum() / (depth @ depth + 1e-9)
        for mode, values in ((1, rate), (2, bend)):
            if values.any():
                expected[:, mode], precision[mode, mode] = values / np.sqrt(np.mean(values**2)), T.seed_p
    elif T.dyn:
        known = np.column_stack([np.ones_like(depth), depth, depth**2, rate, around])
        if T.dyn == 2:
            known = known[:, :4]
        minor = weights[:, 1:]
        expected[:, 1:] = known @ np.linalg.solve(known.T @ known + np.eye(known.shape[1]), known.T @ minor)
        size = np.sqrt(np.mean(minor**2, 0) + 0.05)
        miss = (minor - expected[:, 1:]) / size
        precision[1:, 1:] = T.dyn_p * np.linalg.inv(miss.T @ miss / len(miss) + T.dyn_floor * np.eye(free - 1))
    for memory, values in zip(memories, expected, strict=True):
        memory.expected = values
    return precision
