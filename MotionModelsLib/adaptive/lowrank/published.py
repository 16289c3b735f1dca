"""The model as the latency path sees it: prepared between slices, and never changed afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...geometry import Array, Frame, Grid, LinearMotion, MotionBasis, PullField
from ...geometry.folding import unfolded
from ...threads import one_blas_thread
from .detail import Detail, Refiner
from .learning import Steps
from .locating import Fit, Locator, first_look
from .model import Model
from .plane import Plane, exhale_weights
from .trust import Habit, Repertoire
from .uncertainty import Uncertainty

_DEEP, _HARD_PASSES = 1.5, 4  # a deep or surprising slice is worth more passes for its detail


@dataclass(frozen=True, eq=False)
class SliceMotion(LinearMotion):
    """The modes' motion, plus the slice's own detail if it has any. Its dense field never folds."""

    detail: Detail | None = None

    def pull(self, points: Array) -> Array:
        vectors = super().pull(points)
        return vectors if self.detail is None else vectors + self.detail(points)

    @one_blas_thread()
    def field(self, grid: Grid | None = None) -> PullField:
        vectors = super().field().vectors
        if self.detail is not None:
            vectors += self.detail(self.grid.points())
        dense = PullField(self.grid, unfolded(self.grid, vectors))
        return dense if grid is None or grid is self.grid else dense.resampled(grid)


@dataclass(frozen=True)
class View:
    """One plane. ``rest`` is the weights at which the plane's own image was taken."""

    locator: Locator
    habit: Habit
    rest: Array | float = 0.0
    refiner: Refiner | None = None


@dataclass(frozen=True)
class Published:
    """The basis, which includes the way back from the patient's shift, and a view of each plane that has slices."""

    basis: MotionBasis
    shift: Array
    views: dict[Plane, View]
    uncertainty: Uncertainty
    repertoire: Repertoire

    def fit(self, plane: Plane, frame: Frame, features: Array, recent: Fit | None = None) -> tuple[Fit, View]:
        """A slice's weights. ``recent`` is the fit of a moment ago, which leads into an unusually deep breath."""
        view = self.views.get(plane)
        if view is None:
            modes = self._modes_at(plane)
            view = View(Locator(plane, modes, [first_look(plane, frame, features, modes)]), Habit([]))
            return view.locator.fit(features), view
        deep = recent is not None and recent.weights[0] > view.habit.deepest
        fit = view.locator.fit(features, recent.weights if recent and deep else None)
        if not view.habit.allows(fit, 0.5):
            again = view.locator.fit(features, first_look(plane, frame, features, self._modes_at(plane)).weights)
            fit = min(fit, again, key=lambda fit: fit.misfit)
        return fit, view

    def motion(self, fit: Fit, view: View, features: Array) -> LinearMotion:
        """The motion of a fitted slice."""
        surprise = max(fit.misfit - 2 * view.habit.usual(fit), 0.0)
        hard = surprise > 0 or fit.weights[0] > _DEEP
        detail = view.refiner.detail(features, fit.weights, _HARD_PASSES if hard else 1) if view.refiner else None
        return SliceMotion(self.basis, fit.weights - view.rest, self.uncertainty.of(fit, surprise), detail)

    def _modes_at(self, plane: Plane) -> Array:
        modes = self.basis.sample(plane.cells()).swapaxes(1, 2).copy()
        modes[..., -1] += self.shift
        return modes


def publish(model: Model) -> Steps[Published]:
    """Prepare a model for the latency path, pausing as :meth:`Learner.cycle` does."""
    modes, planes = model.modes, [plane for plane in model.planes if plane.memories]
    fields = np.moveaxis(modes.values.reshape(*modes.grid.shape, 3, -1), -1, 0).copy()
    fields[-1] -= model.shift
    basis = MotionBasis(modes.grid, fields)
    basis.sample(modes.grid.origin)  # builds its sampler
    yield len(modes.values) / 10000
    views, rests = {}, {} if model.anchored else _rests(planes)
    for plane in planes:
        at_cells, memories = model.modes_at(plane), plane.memories
        refiner = Refiner(plane, at_cells) if len(model.planes) == 1 else None
        views[plane] = View(Locator(plane, at_cells, memories), Habit(memories), rests.get(plane, 0.0), refiner)
        yield 0.5 + plane.rest.shape[1] / 10000
    uncertainty = Uncertainty(model)
    yield len(modes.values) / 4000
    return Published(basis, model.shift, views, uncertainty, Repertoire(model.memories(), uncertainty.travel_mm))


def _rests(planes: Sequence[Plane]) -> dict[Plane, Array]:
    """Without a reference each plane's image has its own exhale. Their least deep slices show how these differ."""
    exhales = {plane: exhale_weights(plane.memories, 0.1) for plane in planes if len(plane.memories) >= 6}
    common = np.mean(list(exhales.values()), 0) if exhales else 0.0
    return {plane: exhale - common for plane, exhale in exhales.items()}
