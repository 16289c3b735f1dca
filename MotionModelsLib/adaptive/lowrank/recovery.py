"""Getting going again after the patient has moved for good."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...geometry import Array, Frame, Grid, Image
from . import contrast
from .anatomy import Anatomy, parallel
from .locating import Locator, first_look
from .model import Model
from .modes import Modes
from .plane import Plane

_SHIFT_MM = 10.0  # the size that a shift is expected to have
_SETTLED_S, _PATIENCE_S = 2.5, 12.0
_FEWEST, _MOST_REPORTS = 6, 40
_AGREEMENT_MM = 2.0
_SAME_PATIENT = 0.08  # the most misfit, beyond the usual, that a shift may leave
_EXCUSED_PER_MM, _MOST_EXCUSED = 0.035, 0.2  # more misfit, where the shift has brought unknown tissue into a plane
_ERROR_SHARE = 0.15
_BEYOND_MM = 1.5


@dataclass(frozen=True)
class _Report:
    frame: Frame
    plane: Plane
    shift: Array
    excess: float

    @property
    def blind(self) -> Array:
        """The direction in which the slice cannot show a shift: its normal, or none where the anatomy has depth."""
        return self.plane.grid.normal * (self.plane.slab.layers == 1)

    def unseen_mm(self, shift: Array) -> float:
        """How far a shift runs in that direction."""
        return abs(float(self.blind @ shift))


class Recovery:
    """Watches slices that do not fit, for one shift of the whole body that would make them fit."""

    def __init__(self) -> None:
        self._reports: deque[_Report] = deque(maxlen=_MOST_REPORTS)
        self._fits: deque[bool] = deque(maxlen=8)
        self._since_s = 0.0

    def fitted(self) -> None:
        """Note a slice that fitted. Once most do, the trouble is over."""
        self._fits.append(True)
        if sum(self._fits) > 4:
            self._reports.clear()

    def misfitted(self, model: Model, plane: Plane, frame: Frame, features: Array) -> Model | None:
        """Note a slice that did not fit. Once a shift has lasted, returns the model of the shifted patient."""
        report = _Report(frame, plane, *_fit_shift(model, plane, frame, features))
        if not plane.memories and self._fits and self._fits[-1] and report.excess < _SAME_PATIENT + _MOST_EXCUSED:
            # The other planes fit, so it is this one's look that is wrong, having been pieced together from theirs.
            _take_look(model.anatomy, plane.grid, plane.given, [report])
            model.build_slab(plane)
        if not self._reports:
            self._since_s = frame.time_s
            self._fits.clear()
        self._fits.append(False)
        self._reports.append(report)
        lasted_s = abs(frame.time_s - self._since_s)
        lately = [report for report in self._reports if abs(frame.time_s - report.frame.time_s) < _SETTLED_S / 2]
        lately = max(lately, list(self._reports)[-_FEWEST:], key=len)
        if lasted_s < _SETTLED_S or len(lately) < _FEWEST:
            return None
        shift, scatter_mm = _consensus(lately)
        steady = scatter_mm < _AGREEMENT_MM < np.linalg.norm(shift)
        unseen_mm = np.array([report.unseen_mm(shift) for report in lately])
        excused = np.minimum(_EXCUSED_PER_MM * unseen_mm, _MOST_EXCUSED) * steady
        if np.median([report.excess for report in lately] - excused) > _SAME_PATIENT:
            return None
        if not steady and lasted_s < _PATIENCE_S:
            return None
        self._reports.clear()
        return _moved(model, shift, lately)


def _consensus(reports: Sequence[_Report]) -> tuple[Array, float]:
    """The geometric median of shifts that are each known in some directions only, and how far most lie from it."""
    seen = np.array([np.eye(3) - np.outer(report.blind, report.blind) for report in reports])
    shifts, weights = np.array([report.shift for report in reports])[..., None], np.ones((len(reports), 1, 1))
    for _ in range(10):
        shift = np.linalg.pinv((weights * seen).sum(0), 1e-2) @ (weights * seen @ shifts).sum(0)
        apart = np.linalg.norm(seen @ (shifts - shift), axis=1, keepdims=True)
        weights = 1 / (apart + 0.5)
    return shift[:, 0], float(np.quantile(apart, 0.7))


def _fit_shift(model: Model, plane: Plane, frame: Frame, features: Array) -> tuple[Array, float]:
    """The shift that best explains a slice, together with breathing, and the unusual misfit that is left."""
    modes = model.modes_at(plane)
    shifts = np.broadcast_to(np.eye(3, dtype=np.float32) * -_SHIFT_MM, (len(modes), 3, 3))
    modes = np.concatenate([modes[..., :1], shifts, modes[..., -1:]], 2)
    guide = first_look(plane, frame, features, modes)
    fit = Locator(plane, modes, plane.memories or [guide]).fit(features, guide.weights)
    usual = np.median([memory.misfit for memory in plane.memories] or [0.0])
    return _SHIFT_MM * fit.weights[1:4].astype(float), fit.misfit - float(usual)


def _moved(model: Model, shift: Array, reports: Sequence[_Report]) -> Model:
    """A model of the shifted patient, with the same modes and no memory of the slices before.

    A plane without depth that now shows other tissue takes its look from the latest slices.
    """
    grids = [plane.grid for plane in model.planes if _still_known(model.anatomy, plane, shift)]
    slices = [_shifted_slice(model.anatomy, grid, shift) for grid in grids]
    volumes = [_translated(image, shift) for image in model.anatomy.given if image.grid.size[2] > 1]
    modes = Modes(model.modes.grid, model.modes.sample(model.modes.grid.points() - shift))
    fresh = Model(Anatomy([*volumes, *slices]), modes, inherited=_ERROR_SHARE, shift=model.shift + shift)
    changed = [report for report in reports if report.unseen_mm(shift) > _BEYOND_MM]
    for grid, image in zip(grids, slices, strict=True):
        if own := [report for report in changed if report.plane.grid is grid]:
            fresh.other_contrast = True
            _take_look(fresh.anatomy, grid, image.array[0], own)
    fresh.add_planes(grids)
    return fresh


def _take_look(anatomy: Anatomy, plane: Grid, given: Array, reports: Sequence[_Report]) -> None:
    """Give a plane the look of its reported slices, while its anatomy stays where ``given`` has it."""
    anatomy.learn(plane, contrast.matched(plane, given, [report.frame.image.array[0] for report in reports]))


def _still_known(anatomy: Anatomy, plane: Plane, shift: Array) -> bool:
    """False for a plane at the end of a stack that now shows tissue from beyond it, and so must be met as a new one."""
    volume = anatomy.volume().grid
    if plane.slab.layers == 1 or not parallel(volume, plane.grid):
        return True
    layer = volume.ras_to_index(plane.grid.centre - shift)[2]
    return bool(max(-layer, layer + 1 - volume.size[2]) * volume.spacing[2] <= _BEYOND_MM)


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
