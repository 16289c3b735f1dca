"""The default live method: it routes each slice to calibration, the latency path, learning or recovery."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np

from ...geometry import Array, Frame, Grid, Image, Motion, MotionPrior
from ...geometry.packing import nest, nest_each, unnest, unnest_each
from ...threads import one_blas_thread
from ..tracker import Estimate, Status, Tracker
from . import priors, recovery, storage
from .calibration import Waiting, calibrate
from .learning import Learner, Steps, finish
from .model import MOST_PLANES, Model
from .plane import Memory, Plane
from .published import Published, publish
from .trust import Judge

_WORK = 17.0  # of the learning cycle for each slice, in the units of Steps
_NEWS_SHARE, _MOST_NEWS = 1 / 12, 12  # of the remembered slices, that must be new before another cycle starts
_SPACING_S = 0.12  # between remembered slices of one plane, so that its memory spans several breaths
_PROBATION = 8  # slices that must fit a shifted model before it is believed


class LowRankTracker(Tracker):
    """Dense 3D motion from any layout of planes, as a few learnt fields whose weights each slice sets.

    ``reference`` is exhale slices, or a list holding one volume. Without it, exhale is found in the stream. With a
    ``prior`` there is no calibration, and the reference defaults to the prior's own.
    """

    def __init__(
        self, reference: Sequence[Image] | None = None, *, prior: MotionPrior | None = None, adapt: bool = True
    ) -> None:
        self.adapt = adapt
        given = list(reference or ([prior.reference] if prior else []))
        self._waiting, self._judge, self._recovery = Waiting(given), Judge(), recovery.Recovery()
        self._model: Model | None = None
        self._lesson: Callable[[], None] | None = None
        self._steps: Steps[None] | None = None
        self._credit, self._news, self._probation = 0.0, 0, 0
        if prior is not None:
            self._adopt(priors.from_prior(prior, given))

    @one_blas_thread()
    def estimate(self, frame: Frame) -> Estimate:
        self._lesson, model, time_s = None, self._model, frame.time_s
        if model is None or (plane := self._plane(model, frame.image.grid)) is None:
            if not self._waiting.admits(frame, followed=len(model.planes) if model else 0):
                return Estimate(time_s, Status.BLANK)
            self._lesson = partial(self._wait, frame)
            return Estimate(time_s, Status.UNKNOWN_PLANE if model else Status.CALIBRATING)
        if (features := plane.features.of_frame(frame.image.array[0])) is None:
            return Estimate(time_s, Status.BLANK)
        fit, view = self._published.fit(plane, frame, features, self._judge.recent(time_s))
        status = self._judge.status(time_s, fit, view.habit, self._published.repertoire)
        if status == Status.OK:
            self._lesson = partial(self._study, model, plane, Memory(features, time_s, fit.weights.copy(), fit.misfit))
            if self._probation or (plane not in self._published.views and model.shift.any()):
                status = Status.RECOVERING
        elif status != Status.RECOVERING:
            self._lesson = partial(self._recover, model, plane, frame, features)
        return Estimate(time_s, status, self._published.motion(fit, view, features))

    @one_blas_thread()
    def learn(self) -> None:
        lesson, self._lesson = self._lesson, None
        if lesson is not None:
            lesson()

    @one_blas_thread()
    def revisit(self, frame: Frame) -> Motion | None:
        if self._model is None or (plane := self._plane(self._model, frame.image.grid)) is None:
            return None
        if (features := plane.features.of_frame(frame.image.array[0])) is None:
            return None
        fit, view = self._published.fit(plane, frame, features)
        return self._published.motion(fit, view, features) if view.habit.allows(fit) else None

    @property
    def calibration(self) -> float:
        return 1.0 if self._model else self._waiting.progress()

    def reference(self) -> Image | None:
        return recovery.unshifted_anatomy(self._model) if self._model else None

    def prior(self) -> MotionPrior | None:
        """The model as the start of one on another reference. None until calibrated."""
        return priors.to_prior(self._model, self._published.basis) if self._model else None

    def state(self) -> dict[str, Array]:
        arrays = nest_each("waiting", [storage.pack_visits(visits) for visits in self._waiting.planes])
        arrays |= {"adapt": np.array(self.adapt), "probation": np.array(self._probation)}
        if self._model is None:
            return arrays | storage.pack_images("reference", self._waiting.reference)
        return arrays | nest("model", storage.pack_model(self._model))

    @classmethod
    def from_state(cls, state: dict[str, Array]) -> Self:
        """The tracker whose :meth:`state` this is. The next slice may have any time."""
        tracker = cls(storage.unpack_images("reference", state), adapt=bool(state["adapt"]))
        tracker._waiting.planes = [storage.unpack_visits(part) for part in unnest_each("waiting", state)]
        tracker._probation = int(state["probation"])
        if arrays := unnest("model", state):
            tracker._adopt(storage.unpack_model(arrays))
        return tracker

    @one_blas_thread()
    def _adopt(self, model: Model) -> None:
        self._model, self._learner, self._steps = model, Learner(model), None
        self._published: Published = finish(publish(model))
        self._waiting.reference = model.anatomy.given
        self.version += 1

    def _plane(self, model: Model, grid: Grid) -> Plane | None:
        """The plane of a slice. One that is new is followed at once if the anatomy covers it."""
        if (plane := model.find(grid)) is not None or self._waiting.find(grid) or len(model.planes) >= MOST_PLANES:
            return plane
        return next(iter(model.add_planes([grid])), None)

    def _wait(self, frame: Frame) -> None:
        visits = self._waiting.add(frame)
        if self._model is None:
            if self._waiting.progress() >= 1:
                self._adopt(calibrate(self._waiting.reference, self._waiting.take_ready()))
        elif visits.progress >= 1 and self.adapt:
            self._waiting.planes.remove(visits)
            self._model.extend(visits.exhale())
            self._adopt(self._model)

    def _recover(self, model: Model, plane: Plane, frame: Frame, features: Array) -> None:
        if self.adapt and (moved := self._recovery.misfitted(model, plane, frame, features)) is not None:
            self._adopt(moved)
            self._probation = _PROBATION

    def _study(self, model: Model, plane: Plane, memory: Memory) -> None:
        """Remember the slice, and do a fixed amount of the learning cycle, so that results ignore the clock."""
        self._recovery.fitted()
        self._probation = max(self._probation - 1, 0)
        if not self.adapt:
            return
        if not (plane.memories and 0 < memory.time_s - plane.memories[-1].time_s < _SPACING_S):
            model.remember(plane, memory)
            self._news += 1
        remembered = sum(len(plane.memories) for plane in model.planes)
        if self._steps is None and self._news >= min(_NEWS_SHARE * remembered, _MOST_NEWS):
            self._steps, self._news, self._credit = self._cycle(model), 0, 0.0
        self._credit += _WORK
        while self._steps is not None and self._credit > 0:
            if (cost := next(self._steps, None)) is None:
                self._steps = None
            else:
                self._credit -= cost

    def _cycle(self, model: Model) -> Steps[None]:
        yield from self._learner.cycle()
        self._published = yield from publish(model)
        self.version += 1
