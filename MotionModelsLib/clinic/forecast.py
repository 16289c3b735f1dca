"""Forecasts the whole motion field from how it has moved at a few probes."""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry import Array, Grid, LinearMotion, Motion, MotionBasis, PullField
from ..geometry.packing import nest, unnest, unpack_grid
from .predictor import CALIBRATING, Predictor
from .resumable import Resumable

_PROBES = 32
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

    The signal is the motion at fixed probes, which keeps its meaning while a model's modes are relearnt. Its coming
    change is spread over the whole field by the modes of a :class:`LinearMotion`. For any other motion, the main
    modes of the first fields serve.
    """

    STATE = ("_probes", "_sketch", "_matrix")

    def __init__(self, ahead_s: float) -> None:
        self.ahead_s, self._predictor = ahead_s, Predictor(ahead_s)
        self._motion: Motion | None = None
        self._own_basis: MotionBasis | None = None
        self._projection: tuple[MotionBasis, Array] | None = None
        self._probes, self._sketch, self._matrix = np.empty((0, 3)), np.empty((0, 1, 1, 1, 3), np.float32), np.eye(4)

    def forecast(self, time_s: float, motion: Motion) -> tuple[str, Motion | None]:
        """``ok`` and the motion ``ahead_s`` later, or the reason that there is none.

        Its radius joins the estimate's with that of the recent forecast errors.
        """
        self._motion, basis = motion, motion.basis if isinstance(motion, LinearMotion) else self._own_basis
        if basis is None or not len(self._probes):
            return CALIBRATING, None
        status, change, errors = self._predictor.predict(time_s, motion.pull(self._probes).ravel())
        if change is None or errors is None:
            return status, None
        to_weights = self._to_weights(basis)
        weights, likely = change @ to_weights, errors @ to_weights
        covariance = (likely.T @ likely).astype(np.float32)

        def radius95(points: Array) -> Array:
            modes = basis.sample(points)
            return np.sqrt(motion.radius95(points) ** 2 + abs(np.einsum("...mc,...mc->...", covariance @ modes, modes)))

        if isinstance(motion, LinearMotion):
            return status, replace(motion, weights=motion.weights + weights, uncertainty=radius95)
        return status, ShiftedMotion(motion, LinearMotion(basis, weights, radius95))

    def learn(self) -> None:
        """Learn from the motion last given."""
        motion, self._motion = self._motion, None
        if motion is None:
            return
        if len(self._probes):
            self._predictor.learn()
        elif basis := motion.basis if isinstance(motion, LinearMotion) else self._add_to_sketch(motion):
            # Probes are drawn in proportion to the strongest mode's energy, so they lie in tissue that breathes.
            energy = np.sum(basis.fields[0].astype(float) ** 2, -1).ravel() + 1e-12
            chosen = np.random.default_rng(0).choice(len(energy), _PROBES, p=energy / energy.sum())
            self._probes = basis.grid.points().reshape(-1, 3)[chosen].astype(np.float32)

    def _to_weights(self, basis: MotionBasis) -> Array:
        """The matrix that turns vectors at the probes into the weights that best give them."""
        if self._projection is None or self._projection[0] is not basis:
            modes = basis.sample(self._probes).swapaxes(0, 1).reshape(len(basis), -1).astype(float)
            # A mode that the probes hardly see, for its size elsewhere, must not be driven by them.
            sizes = np.mean(basis.fields[:, ::4, ::4, ::4] ** 2, (1, 2, 3, 4)) * modes.shape[1]
            self._projection = basis, np.linalg.solve(modes @ modes.T + np.diag(2e-3 * sizes + 1e-12), modes).T
        return self._projection[1]

    def _add_to_sketch(self, motion: Motion) -> MotionBasis | None:
        """Keep a coarse field. With enough of them, keep and return their main modes instead."""
        if not len(self._sketch):
            grid = motion.grid.with_spacing(12.0)
            self._matrix, self._sketch = grid.matrix, np.empty((0, *grid.shape, 3), np.float32)
        grid = self._sketch_grid()
        self._sketch = np.concatenate([self._sketch, motion.pull(grid.points())[None]], dtype=np.float32)
        if len(self._sketch) == _SKETCH_FRAMES:
            fields = (self._sketch - self._sketch.mean(0)).reshape(_SKETCH_FRAMES, -1)
            self._sketch = np.linalg.svd(fields, full_matrices=False)[2][:_SKETCH_MODES].reshape(-1, *grid.shape, 3)
            self._own_basis = MotionBasis(grid, self._sketch)
        return self._own_basis

    def _sketch_grid(self) -> Grid:
        return unpack_grid(self._matrix, self._sketch.shape[1:4])

    def state(self) -> dict[str, Array]:
        return super().state() | nest("predictor", self._predictor.state())

    def restore(self, state: dict[str, Array]) -> None:
        super().restore(state)
        self._predictor.restore(unnest("predictor", state))
        if len(self._probes) and len(self._sketch):
            self._own_basis = MotionBasis(self._sketch_grid(), self._sketch)
