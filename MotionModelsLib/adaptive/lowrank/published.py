"""The model as the latency path sees it: prepared between slices, and never changed afterwards."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from ...geometry import Array, Frame, LinearMotion, MotionBasis
from .detail import DetailedMotion, Refiner
from .locating import Fit, Locator, first_look
from .model import Model
from .plane import Plane
from .trust import Habit, Repertoire
from .uncertainty import Uncertainty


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
        """A slice's weights. ``recent`` is the fit of a moment ago, which leads the way into an unusually deep breath."""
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
        radius = self.uncertainty.of(fit, max(fit.misfit - 2 * view.habit.usual(fit), 0.0))
        if view.refiner is None:
            return LinearMotion(self.basis, fit.weights - view.rest, radius)
        return DetailedMotion(self.basis, fit.weights, radius, view.refiner.detail(features, fit.weights))

    def _modes_at(self, plane: Plane) -> Array:
        modes = self.basis.sample(plane.lattice.points().reshape(-1, 3)).swapaxes(1, 2).copy()
        modes[..., -1] += self.shift
        return modes


def publish(model: Model) -> Generator[float, None, Published]:
    """Prepare a model for the latency path, pausing as :meth:`Model.cycle` does."""
    modes, planes = model.modes, [plane for plane in model.planes if plane.memories]
    fields = np.moveaxis(modes.values.reshape(*modes.grid.shape, 3, -1), -1, 0).copy()
    fields[-1] -= model.shift
    basis = MotionBasis(modes.grid, fields)
    basis.sample(modes.grid.origin)  # builds its sampler
    yield modes.cost / 2
    views, rests = {}, {} if model.anchored else _rests(planes)
    sums = np.zeros((len(modes.values), 3), np.float32)
    for plane in planes:
        at_cells = model.modes_at(plane)
        refiner = Refiner(plane, at_cells) if len(model.planes) == 1 else None
        views[plane] = View(Locator(plane, at_cells, plane.memories), Habit(plane.memories), rests.get(plane, 0.0), refiner)
        sums += model.sampling(plane).T @ np.column_stack([plane.evidence(), plane.stray(), np.ones(len(at_cells), "f4")])
        yield 0.7 + plane.rest.shape[1] / 10000
    stacked = any(plane.slab.layers > 1 for plane in planes)
    uncertainty = Uncertainty(modes, sums[:, 0], sums[:, 1], sums[:, 2] > 0.2, model.error_share, stacked)
    yield modes.cost
    return Published(basis, model.shift, views, uncertainty, Repertoire(model.memories(), uncertainty.travel_mm))


def _rests(planes: Sequence[Plane]) -> dict[Plane, Array]:
    """Without a reference each plane's image has its own exhale. Their least deep slices show how these differ."""
    exhales = {}
    for plane in planes:
        if len(plane.memories) >= 6:
            weights = np.array([memory.weights for memory in plane.memories])
            exhales[plane] = weights[weights[:, 0] <= np.quantile(weights[:, 0], 0.3)].mean(0)
    common = np.mean(list(exhales.values()), 0) if exhales else 0.0
    return {plane: exhale - common for plane, exhale in exhales.items()}
