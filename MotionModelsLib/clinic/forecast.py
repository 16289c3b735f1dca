"""Forecasts the whole motion field by forecasting a few weights."""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry import Array, Grid, LinearMotion, Motion, MotionBasis, PullField
from ..geometry.packing import nest, unnest, unpack_grid
from .predictor import CALIBRATING, Predictor
from .resumable import Resumable

_METRIC_EVERY = 64
_SKETCH_FRAMES = 40
_SKETCH_MODES = 3


@dataclass(frozen=True, eq=False)
class ShiftedMotion(Motion):
    """A motion of any kind, with a linear change added."""

    present: Motion
    change: LinearMotion

    @property
    def grid(self) -> Grid:
        return self.present.grid

    def pull(self, points: Array) -> Array:
        return self.present.pull(points) + self.change.pull(points)

    def radius95(self, points: Array) -> Array:
        return self.change.radius95(points)

    def field(self, grid: Grid | None = None) -> PullField:
        present = self.present.field(grid)
        return PullField(present.grid, present.vectors + self.change.pull(present.grid.points()))


class Forecaster(Resumable):
    """Feed it each trusted motion through :meth:`forecast`, deliver the result, then call :meth:`learn`.

    A :class:`LinearMotion` is forecast through its own weights, and keeps whatever else it holds. For any other
    motion, the first fields are reduced to a coarse basis of their main modes, and the change forecast in that
    basis is added to the present motion.
    """

    STATE = ("_count", "_sketch", "_matrix", "_probes", "_project")

    def __init__(self, ahead_s: float) -> None:
        self.ahead_s, self._predictor = ahead_s, Predictor(ahead_s)
        self._motion: Motion | None = None
        self._basis: MotionBasis | None = None
        self._count, self._sketch, self._matrix = 0, np.empty((0, 1, 1, 1, 3), np.float32), np.eye(4)
        self._probes, self._project = np.empty((0, 3)), np.empty((0, 0))

    def forecast(self, time_s: float, motion: Motion) -> tuple[str, Motion | None]:
        """``ok`` and the motion ``ahead_s`` later, or the reason that there is none.

        Its radius joins the estimate's with that of the recent forecast errors.
        """
        self._motion = motion
        if isinstance(motion, LinearMotion):
            basis, weights = motion.basis, motion.weights
        elif self._basis is not None:
            basis, weights = self._basis, self._project @ motion.pull(self._probes).ravel()
        else:
            return CALIBRATING, None
        status, change, errors = self._predictor.predict(time_s, weights)
        if change is None or errors is None:
            return status, None

        def radius95(points: Array) -> Array:
            spread = errors.astype(np.float32) @ basis.sample(points)
            return np.sqrt(motion.radius95(points) ** 2 + np.einsum("...mc,...mc->...", spread, spread))

        if isinstance(motion, LinearMotion):
            return status, replace(motion, weights=weights + change, uncertainty=radius95)
        return status, ShiftedMotion(motion, LinearMotion(basis, change, radius95))

    def learn(self) -> None:
        """Learn from the motion last given."""
        motion, self._motion = self._motion, None
        if motion is None:
            return
        if isinstance(motion, LinearMotion):
            if self._count % _METRIC_EVERY == 0 or len(self._predictor.metric) != len(motion.weights):
                modes = motion.basis.fields[:, ::3, ::3, ::3].reshape(len(motion.basis), -1).astype(float)
                self._predictor.metric = 3 * modes @ modes.T / modes.shape[1]
        elif self._basis is None:
            self._add_to_sketch(motion)
            return
        self._count += 1
        self._predictor.learn()

    def _add_to_sketch(self, motion: Motion) -> None:
        if not len(self._sketch):
            grid = motion.grid.with_spacing(12.0)
            self._matrix, self._sketch = grid.matrix, np.empty((0, *grid.shape, 3), np.float32)
        grid = self._sketch_grid()
        self._sketch = np.concatenate([self._sketch, motion.pull(grid.points())[None]], dtype=np.float32)
        if len(self._sketch) < _SKETCH_FRAMES:
            return
        fields = (self._sketch - self._sketch.mean(0)).reshape(_SKETCH_FRAMES, -1)
        modes = np.linalg.svd(fields, full_matrices=False)[2][:_SKETCH_MODES] * np.sqrt(fields.shape[1] / 3)
        self._sketch = modes.reshape(-1, *grid.shape, 3)
        self._basis = MotionBasis(grid, self._sketch)
        self._probes = np.random.default_rng(0).permutation(grid.points().reshape(-1, 3))[:400]
        self._project = np.linalg.pinv(self._basis.sample(self._probes).swapaxes(1, 2).reshape(-1, len(modes)))

    def _sketch_grid(self) -> Grid:
        return unpack_grid(self._matrix, self._sketch.shape[1:4])

    def state(self) -> dict[str, Array]:
        return super().state() | nest("predictor", self._predictor.state())

    def restore(self, state: dict[str, Array]) -> None:
        super().restore(state)
        self._predictor.restore(unnest("predictor", state))
        self._basis = MotionBasis(self._sketch_grid(), self._sketch) if len(self._probes) else None
