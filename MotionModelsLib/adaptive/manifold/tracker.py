"""The autoadaptive motion model of Baumgartner et al. (2016) as a tracker."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ...geometry import Array, Frame, Image, Motion
from ...geometry.packing import nest, nest_each, unnest, unnest_each
from ...registration.flow import has_anatomy, to_grey
from ...threads import one_blas_thread
from ..tracker import Estimate, Status, Tracker
from .calibration import Calibration, Usual
from .embedding import distances
from .layout import crop
from .model import KAPPA, Model
from .planes import is_genuine
from .stacking import Stacker


class ManifoldTracker(Tracker):
    """Matches each slice's 2D motion to stored motions of the other planes of a sweep, and stacks those.

    ``reference`` is exhale slices or one volume; without it, each plane's exhale is found among its first slices.
    With ``coronal`` off this is the paper's SGA, which ignores the plane that crosses the sweep.
    """

    def __init__(self, reference: Sequence[Image] | None = None, *, coronal: bool = True, adapt: bool = True) -> None:
        self.coronal, self.adapt = coronal, adapt
        self._calibration = Calibration(list(reference or []))
        self._model: Model | None = None
        self._usual: list[Usual] = []
        self._lesson: Model | Image | None = None

    @one_blas_thread()
    def estimate(self, frame: Frame) -> Estimate:
        self._lesson = None
        if fault := _fault(frame.image):
            return Estimate(frame.time_s, fault)
        if self._model is None:
            self._calibration.check_overlap(frame.image.grid)
            self._lesson = frame.image
            return Estimate(frame.time_s, Status.CALIBRATING)
        status, motion, model = self._apply(self._model, frame.image)
        if status is Status.OK:
            self._lesson = model
        return Estimate(frame.time_s, status, motion)

    @one_blas_thread()
    def learn(self) -> None:
        lesson, self._lesson = self._lesson, None
        if isinstance(lesson, Image):
            self._calibration.add(lesson)
            if self._calibration.progress == 1 and (calibrated := self._calibration.finish(self.coronal)):
                self._form(*calibrated)
                self.version += 1
        elif lesson is not None and self.adapt:
            self._model = lesson
            self.version += 1

    @one_blas_thread()
    def revisit(self, frame: Frame) -> Motion | None:
        return None if self._model is None or _fault(frame.image) else self._apply(self._model, frame.image)[1]

    @property
    def calibration(self) -> float:
        return min(self._calibration.progress, 0.99) if self._model is None else 1.0

    def reference(self) -> Image | None:
        return None if self._model is None else self._stacker.exhale

    def state(self) -> dict[str, Array]:
        histories = self._model.histories if self._model else []
        planes = [usual.pack() | {"fields": own.fields} for usual, own in zip(self._usual, histories, strict=True)]
        settings = np.array([self.coronal, self.adapt, self.version], np.int64)
        return {"settings": settings, **nest("calibration", self._calibration.pack()), **nest_each("plane", planes)}

    @classmethod
    def from_state(cls, state: dict[str, Array]) -> Self:
        """The tracker that :meth:`state` was taken from. It also takes a new stream of the same planes."""
        coronal, adapt, version = state["settings"].tolist()
        tracker = cls(coronal=bool(coronal), adapt=bool(adapt))
        tracker.version, tracker._calibration = version, Calibration.unpack(unnest("calibration", state))
        if planes := unnest_each("plane", state):
            tracker._form([Usual.unpack(plane) for plane in planes], [plane["fields"] for plane in planes])
        return tracker

    def _form(self, usual: list[Usual], fields: list[Array]) -> None:
        planes, self._stacked = [each.plane for each in usual], len(usual) - self.coronal
        self._usual, self._model = usual, Model.form(planes, self._stacked, fields)
        self._stacker = Stacker(usual[: self._stacked])
        self._calibration = Calibration([])

    def _apply(self, model: Model, image: Image) -> tuple[Status, Motion | None, Model]:
        """The status and motion of a slice, and the model that includes it."""
        index = next((index for index, usual in enumerate(self._usual) if usual.acquired.matches(image.grid)), None)
        if index is None:
            return Status.UNKNOWN_PLANE, None, model
        usual, known = self._usual[index], model.histories[index]
        field, agreement = usual.plane.register(crop(image.array[0], usual.acquired, usual.plane.grid))
        vector = usual.plane.vectors(field[None])
        if not is_genuine(agreement / usual.agreement, vector[0], known.vectors):
            return Status.MISMATCH, None, model
        apart = distances(vector, known.vectors)[0]
        novelty = np.sort(apart)[:KAPPA].mean() / np.sqrt(len(usual.plane.probes)) / usual.rms_mm
        moved = usual.body_has_moved(np.subtract(field, known.fields[apart.argmin()], dtype=np.float32))
        model = model.adding(index, field)
        matches = zip(model.propagate(index)[: self._stacked], model.histories, strict=False)
        fields = [np.tensordot(weights.astype(np.float32), own.fields[rows], 1) for (rows, weights), own in matches]
        return Status.SUDDEN if moved else Status.OK, self._stacker(fields, float(novelty)), model


def _fault(image: Image) -> Status | None:
    if not np.isfinite(image.array).all():
        return Status.MISMATCH
    return None if has_anatomy(to_grey(image.array[0])) else Status.BLANK
