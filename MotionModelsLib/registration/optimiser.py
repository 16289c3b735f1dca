"""Preconditioned L-BFGS in float32. SciPy's takes no preconditioner, without which smooth fields converge slowly."""

from collections import deque
from collections.abc import Callable

import numpy as np

from ..geometry import Array


def minimise(
    cost: Callable[[Array], tuple[float, Array]],
    start: Array,
    precondition: Callable[[Array], Array],
    *,
    iterations: int,
    largest_step: float,
    tolerance: float,
) -> Array:
    """The point reached from ``start``. ``cost`` gives a value and its gradient.

    No element changes by more than ``largest_step`` at a time. It stops when none changes by ``tolerance``.
    """
    x, (value, gradient) = start, cost(start)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=8)
    for _ in range(iterations):
        step = _direction(gradient, history, precondition)
        longest = float(np.abs(step).max())
        if not longest > 0:
            break
        step *= min(1.0, largest_step / longest) if history else 0.3 * largest_step / longest
        for _ in range(4):
            new_value, new_gradient = cost(x + step)
            if new_value < value:
                break
            step *= 0.3
        else:
            break
        change = new_gradient - gradient
        if (curvature := float(np.vdot(step, change))) > 0:
            history.append((step, change, curvature))
        x, value, gradient = x + step, new_value, new_gradient
        if np.abs(step).max() < tolerance and len(history) > 2:
            break
    return x


def _direction(
    gradient: Array, history: deque[tuple[Array, Array, float]], precondition: Callable[[Array], Array]
) -> Array:
    direction, shares = -gradient, []
    for step, change, curvature in reversed(history):
        shares.append(float(np.vdot(step, direction)) / curvature)
        direction -= shares[-1] * change
    direction = precondition(direction)
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / float(np.vdot(change, precondition(change)))
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction += (share - float(np.vdot(change, direction)) / curvature) * step
    return direction
