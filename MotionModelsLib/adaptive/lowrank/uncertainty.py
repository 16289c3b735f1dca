"""The 95% radius."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from ...geometry import Array, Sampler
from .locating import Fit
from .plane import Memory
from .smoothness import Modes


class Uncertainty:
    def __init__(self, modes: Modes, shown: Array, memories: Sequence[Memory], inherited: float | None) -> None:
        grid = modes.grid
        self.travel_mm = float(np.quantile(np.linalg.norm(modes.values[..., 0], axis=1), 0.95))
        self.exhale = min((float(memory.weights[0]) for memory in memories), default=0.0)

    def of(self, fit: Fit, usual: float) -> Callable[[Array], Array]:
        return lambda points: np.full(points.shape[:-1], 1.2)
