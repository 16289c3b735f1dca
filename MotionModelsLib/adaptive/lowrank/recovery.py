"""Getting going again after the patient has moved for good."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from ...geometry import Array, Frame, Grid, Image
from .anatomy import Anatomy
from .locating import Locator, first_look
from .model import Model
from .modes import Modes
from .plane import Plane

_SHIFT_MM = 10.0  # the size that a shift is expected to have
_SETTLED_S, _PATIENCE_S = 2.5, 12.0
_FEWEST = 6
_AGREEMENT_MM = 2.0
_SAME_PATIENT = 0.08  # the most misfit, beyond the usual, that a shift may leave
_ERROR_SHARE = 0.15


@dataclass(frozen=True)
class _Report:
    time_s: float
    shift: Array | None  # None for a slice that fitted as it was
    excess: float


class Recovery:
    """Watches slices that do not fit, for one shift of the whole body that would make them fit."""

    def __init__(self) -> None:
        self._reports: deque[_Report] = deque(maxlen=600)

    def fitted(self, time_s: float) -> None:
        """Note a slice that fitted. Once most do, the trouble is over."""
        if self._reports:
            self._reports.append(_Report(time_s, None, 0.0))
            if sum(report.shift is None for report in list(self._reports)[-8:]) > 4:
                self._reports.clear()

    def misfitted(self, model: Model, plane: Plane, frame: Frame, features: Array) -> Array | None:
        """Note a slice that did not fit. Returns the patient's shift once it has lasted."""
        self._reports.append(_Report(frame.time_s, *_fit_shift(model, plane, frame, features)))
        since_s = abs(frame.time_s - self._reports[0].time_s)
        failed = [report for report in self._reports if report.shift is not None]
        lately = [report for report in failed if abs(frame.time_s - report.time_s) < _SETTLED_S / 2]
        lately = max(lately, failed[-_FEWEST:], key=len)
        if since_s < _SETTLED_S or len(lately) < _FEWEST or np.median([r.excess for r in lately]) > _SAME_PATIENT:
            return None
        shifts = np.array([report.shift for report in lately])
        shift = np.median(shifts, 0)
        steady = np.quantile(np.linalg.norm(shifts - shift, axis=1), 0.7) < _AGREEMENT_MM < np.linalg.norm(shift)
        if not steady and since_s < _PATIENCE_S:
            return None
        self._reports.clear()
        return shift


def _fit_shift(model: Model, plane: Plane, frame: Frame, features: Array) -> tuple[Array, float]:
    """The shift that best explains a slice, together with breathing, and the unusual misfit that is left."""
    modes = model.modes_at(plane)
    shifts = np.broadcast_to(np.eye(3, dtype=np.float32) * -_SHIFT_MM, (len(modes), 3, 3))
    modes = np.concatenate([modes[..., :1], shifts, modes[..., -1:]], 2)
    guide = first_look(plane, frame, features, modes)
    fit = Locator(plane, modes, plane.memories or [guide]).fit(features, guide.weights)
    usual = np.median([memory.misfit for memory in plane.memories] or [0.0])
    return _SHIFT_MM * fit.weights[1:4].astype(float), fit.misfit - float(usual)


def moved(model: Model, shift: Array) -> Model:
    """A model of the shifted patient, with the same modes and no memory of the slices before."""
    slices = [_shifted_slice(model.anatomy, plane.grid, shift) for plane in model.planes]
    volumes = [_translated(image, shift) for image in model.anatomy.given if image.grid.size[2] > 1]
    modes = Modes(model.modes.grid, model.modes.sample(model.modes.grid.points() - shift))
    fresh = Model(Anatomy([*volumes, *slices]), modes, inherited=_ERROR_SHARE, shift=model.shift + shift)
    fresh.add_planes([plane.grid for plane in model.planes])
    return fresh


def unshifted_anatomy(model: Model) -> Image:
    """The anatomy where the patient first lay."""
    return _translated(model.anatomy.volume(), -model.shift)


def _translated(image: Image, shift: Array) -> Image:
    return Image(Grid(image.grid.size, image.grid.origin + shift, image.grid.axes), image.array)


def _shifted_slice(anatomy: Anatomy, plane: Grid, shift: Array) -> Image:
    layers, layer_mm = anatomy.layers(plane)
    step = plane.normal * layer_mm
    slab = Grid((*plane.size[:2], len(layers)), plane.origin - len(layers) // 2 * step, np.c_[plane.axes[:, :2], step])
    return _translated(Image(slab, layers), shift).resampled(plane)
