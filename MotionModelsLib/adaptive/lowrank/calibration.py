"""The first slices: waiting for enough of them, finding exhale where no reference shows it, and the first fit."""

from collections.abc import Sequence

import cv2
import numpy as np

from ...errors import InputError
from ...geometry import Array, Frame, Grid, Image
from ...registration.flow import has_anatomy, slice_flow, to_grey
from . import contrast
from .anatomy import Anatomy
from .appearance import Features
from .learning import FIRST_CYCLES, Learner, finish
from .locating import Locator
from .model import MOST_PLANES, Model
from .modes import FREE, Modes, model_grid
from .plane import Memory

_FEWEST_SLICES = 30
_SHORTEST_S = 8.0
_VISITS, _VISITS_FOR_EXHALE = 2, 8
_MOST_KEPT = 60
_NO_OVERLAP = "the reference does not overlap the slices; is it of the same patient and session?"


class Visits:
    """The slices of one plane that wait for a model."""

    def __init__(self, grid: Grid, covered: bool) -> None:
        self.grid, self.covered = grid, covered
        self.frames: list[Frame] = []

    def add(self, frame: Frame) -> None:
        """Keep a slice. Past a limit every second one goes, so that the rest still span whole breaths."""
        self.frames.append(frame)
        if len(self.frames) > _MOST_KEPT:
            del self.frames[1:-1:2]

    @property
    def progress(self) -> float:
        """How near this plane is to being usable, from 0 to 1. Without a reference it must have shown exhale."""
        if self.covered:
            return min(len(self.frames) / _VISITS, 1.0)
        return min(len(self.frames) / _VISITS_FOR_EXHALE, _span_s(self.frames) / _SHORTEST_S, 1.0)

    def exhale(self) -> Image:
        """The slice whose moving tissue lies highest."""
        images = [frame.image for frame in self.frames]
        flows = np.array([_flow(images[0], image)[::4, ::4] for image in images]) @ self.grid.axes[:, :2].T
        textured = _texture(images[0])[::4, ::4]
        rise = flows[..., 2] if abs(self.grid.normal[2]) < 0.8 else -flows[..., 1]  # axial: the chest sinks
        heights = np.einsum("tji,ji->t", rise, textured * rise.std(0))
        return images[int(np.argsort(heights)[-1 - len(images) // 16])]


def _span_s(frames: Sequence[Frame]) -> float:
    return float(np.ptp([frame.time_s for frame in frames])) if frames else 0.0


def _flow(fixed: Image, moving: Image) -> Array:
    return slice_flow(to_grey(fixed.array[0]), to_grey(moving.array[0]), float(fixed.grid.spacing[:2].mean()))


def _texture(image: Image) -> Array:
    smooth = cv2.GaussianBlur(to_grey(image.array[0]).astype(np.float32), (0, 0), 2)
    return cv2.GaussianBlur(np.hypot(*np.gradient(smooth)), (0, 0), 4)


class Waiting:
    """The planes that the model does not follow yet."""

    def __init__(self, reference: list[Image]) -> None:
        self.reference = reference
        self.planes: list[Visits] = []

    def find(self, grid: Grid) -> Visits | None:
        """The waiting slices of a plane."""
        return next((visits for visits in self.planes if visits.grid.matches(grid)), None)

    def admits(self, frame: Frame, followed: int) -> bool:
        """Whether a slice shows anything. Raises if it can never be used. ``followed`` counts the model's planes."""
        grid = frame.image.grid
        if self.find(grid) is None:
            if len(self.planes) + followed >= MOST_PLANES:
                raise InputError(f"the slices lie in more than {MOST_PLANES} planes; each plane must keep its position")
            if self.reference and not (self.planes or followed) and not _near(self.reference, grid):
                raise InputError(_NO_OVERLAP)
        pixels = frame.image.array[0]
        return Features(grid).of_frame(pixels) is not None and has_anatomy(to_grey(pixels))

    def add(self, frame: Frame) -> Visits:
        """Keep a slice with the others of its plane."""
        grid = frame.image.grid
        if (visits := self.find(grid)) is None:
            self.planes.append(visits := Visits(grid, Anatomy(self.reference).given_on(grid) is not None))
        visits.add(frame)
        return visits

    def progress(self) -> float:
        """How near the first fit is, from 0 to 1. Planes that have stopped coming do not hold it up."""
        frames = [frame for visits in self.planes for frame in visits.frames]
        if not frames:
            return 0.0
        planes = np.array([visits.progress for visits in self.planes])
        overdue = len(frames) > 3 * _VISITS_FOR_EXHALE * len(planes) and planes.max() == 1
        return min(
            1.0 if overdue else float(planes.mean()), len(frames) / _FEWEST_SLICES, _span_s(frames) / _SHORTEST_S
        )

    def take_ready(self) -> list[Visits]:
        """Hand over the planes that are usable."""
        ready = [visits for visits in self.planes if visits.progress >= 1]
        if self.reference and not any(visits.covered for visits in ready):
            raise InputError(_NO_OVERLAP)
        self.planes = [visits for visits in self.planes if visits not in ready]
        return ready


def _near(reference: Sequence[Image], plane: Grid) -> bool:
    points = plane.with_spacing(8.0).points()
    return any(image.grid.contains(points, 30.0).any() for image in reference)


def _match_contrast(anatomy: Anatomy, ready: Sequence[Visits]) -> bool:
    """Whether the reference has another contrast than the stream. If so, its planes are given the stream's."""
    planes = [
        (visits.grid, covered[0], [frame.image.array[0] for frame in visits.frames[-6:]])
        for visits in ready
        if visits.covered and (covered := anatomy.given_on(visits.grid))
    ]
    tried = [contrast.differs(*plane) for plane in planes[:: len(planes) // 6 + 1]]
    if other := 2 * sum(tried) > len(tried):
        for plane in planes:
            anatomy.learn(plane[0], contrast.matched(*plane))
    return other


def calibrate(reference: Sequence[Image], ready: Sequence[Visits]) -> Model:
    """Fit a model to the waiting slices, starting from their optical flow."""
    anatomy = Anatomy([*reference, *(v.exhale() for v in ready if not v.covered)])
    grids = [visits.grid for visits in ready]
    modes = Modes.still(model_grid(grids, [image.grid for image in reference]))
    model = Model(anatomy, modes, anchored=bool(reference), other_contrast=_match_contrast(anatomy, ready))
    planes = model.add_planes(grids)
    arrivals = [(frame, plane) for plane, visits in zip(planes, ready, strict=True) for frame in visits.frames]
    for frame, plane in sorted(arrivals, key=lambda arrival: arrival[0].time_s):
        pixels = frame.image.array[0]
        if (features := plane.features.of_frame(pixels)) is not None:
            model.remember(plane, Memory.at_rest(features, frame.time_s, FREE + 1), plane.flow(pixels))
    learner = Learner(model)
    for _ in range(2):
        for _ in range(FIRST_CYCLES // 2):
            finish(learner.cycle())
        _screen(model)
    return model


def _screen(model: Model) -> None:
    """Give the slices, which were remembered unjudged, their misfit, and forget those that fit far worse than most."""
    planes = [plane for plane in model.planes if plane.memories]
    for plane in planes:
        locator = Locator(plane, model.modes_at(plane), plane.memories)
        for memory in plane.memories:
            memory.misfit = locator.fit(memory.features, memory.weights).misfit
    usual = np.median([memory.misfit for memory in model.memories()])
    for plane in planes:
        limit = max(4 * usual + 0.06, 2 * min(memory.misfit for memory in plane.memories))
        plane.memories = [memory for memory in plane.memories if memory.misfit <= limit]
