"""A simulated MR scanner that acquires slices of the breathing phantom, with exact truth.

>>> scan = simulate(ScanSettings.small())
>>> scan[10].image.array.shape, scan.truth(scan.points).shape
((1, 88, 72), (140, 8, 3))
"""

from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np

from ..errors import InputError
from ..geometry import Array, Frame, Grid, Image, Motion
from . import artefacts
from .breathing import continuous_states, heartbeat, sampled_states
from .scan_settings import EVENTS, LAYOUTS, NUISANCES, Event, ScanSettings
from .thorax import build_thorax, filter_along
from .thorax_motion import MODES, BreathingModel, TrueMotion
from .thorax_shape import Shape

__all__ = ["EVENTS", "LAYOUTS", "NUISANCES", "Event", "Scan", "ScanSettings", "simulate"]

_FULL_SCALE = 1000
_SAGITTAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_CORONAL = np.array([[-1.0, 0, 0], [0, 0, -1], [0, -1, 0]])
# States: the weights of MODES, then a bulk shift in RAS.
_BREATH_HOLD = np.array([1.0, -0.2, 0, 0, 0, 0, 0, 0])  # the chest sinks, unlike in any free breath
_COUGH = np.array([-14.0, 9, 0, 0, 0, 2, 4, 3])
_SHIFT = np.array([0.0, 0, 0, 0, 0, 4.8, 3.6, -8])
_COUGH_S = 1.5


def simulate(settings: ScanSettings | None = None) -> "Scan":
    """The scan with these settings. Its frames are made when they are asked for."""
    return Scan(settings or ScanSettings())


class Scan:
    """A sequence of frames, with the reference, the targets on it and their true motion.

    ``planes`` are acquired in turn. ``states[frame]`` holds the weights of the motion's modes in mm, of which the
    first two are the diaphragm and chest navigators, and then the bulk shift.
    """

    def __init__(self, settings: ScanSettings) -> None:
        self.settings = settings
        self._shape = Shape.of(settings.seed)
        self._model = BreathingModel(self._shape)
        self._reference_state = settings.reference_offset_mm * _BREATH_HOLD
        self._slabs: dict[tuple[Shape, bool, int], Image] = {}
        sagittal, self._coronal = _planes(settings, self._shape)
        self.planes = sagittal if settings.layout == "single" else [*sagittal, self._coronal]
        self.times_s = np.arange(settings.frames) / settings.rate_hz
        self.states = _states(settings, self.times_s)

    def __len__(self) -> int:
        return self.settings.frames

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Frame:
        index, settings = range(len(self))[index], self.settings
        rng = np.random.default_rng([settings.seed, 4, index])
        events = {event.kind for event in settings.events if event.frame == index}
        plane = self.planes[index % len(self.planes)]
        points = plane.points()[0].astype(np.float32)
        rest = self._model.to_rest(points, self.states[index])
        person = Shape.of(settings.seed + 1) if "foreign" in events else self._shape
        signal = self._slab(person, False, plane).sample(rest) * artefacts.coil_gain(points, settings.shading)
        if settings.heating:
            warmth = np.clip((index / len(self) - 0.3) / 0.3, 0, 1)
            signal *= artefacts.heat_gain(rest, self._shape.tumour, warmth * settings.heating)
        if settings.saturation:
            crossed = self.planes[-2] if plane is self._coronal else self._coronal
            signal *= artefacts.saturation_gain(points, crossed, settings.saturation)
        if settings.flicker:
            signal *= artefacts.flicker_gain(signal.shape, settings.flicker, rng)
        if "corrupt" in events:
            signal = artefacts.corrupted(signal, rng)
        if "blank" in events:
            signal[:] = 0
        return Frame(self._digitised(plane, signal, rng), float(self.times_s[index]))

    @cached_property
    def reference(self) -> list[Image]:
        """A breath-hold slice of every plane."""
        rng, slices = np.random.default_rng([self.settings.seed, 5]), []
        for plane in self.planes:
            points = plane.points()[0].astype(np.float32)
            slab = self._slab(self._shape, self.settings.reference_dark_blood, plane)
            signal = slab.sample(self._model.to_rest(points, self._reference_state))
            slices.append(self._digitised(plane, signal * artefacts.coil_gain(points, self.settings.shading), rng))
        return slices

    @cached_property
    def anatomy(self) -> Image:
        """The whole volume in the reference's state and contrast, free of noise and shading."""
        image = build_thorax(self._shape, self.settings.voxel_mm, self.settings.reference_dark_blood).image
        return Image(image.grid, self._as_in_reference(image) * np.float32(_FULL_SCALE))

    @cached_property
    def structures(self) -> dict[str, Image]:
        """Masks of the tumour, liver, lungs and heart in the reference, on the grid of :attr:`anatomy`."""
        masks = build_thorax(self._shape, self.settings.voxel_mm, False).structures
        return {
            name: Image(mask.grid, (self._as_in_reference(mask) > 0.5).astype(np.uint8)) for name, mask in masks.items()
        }

    @property
    def labels(self) -> list[str]:
        """The names of :attr:`points`: ``tumour``, then ``lung-1``, ``liver-2`` and so on."""
        return self._targets[0]

    @property
    def points(self) -> Array:
        """``(n, 3)`` targets on the reference: inside a sweep, on a single plane, or within 30 mm of two planes."""
        return self._targets[1]

    def true_motion(self, frame_index: int) -> Motion:
        """The motion from the reference, as it was taken, to a frame."""
        return TrueMotion(self._model, self._reference_state, self.states[frame_index])

    def truth(self, points: Array | None = None) -> Array:
        """``(frames, n, 3)``: where reference points, by default :attr:`points`, are in every frame."""
        rest = self._model.to_rest(self.points if points is None else points, self._reference_state)
        return self._model.from_rest(rest.reshape(-1, 3), self.states)

    @cached_property
    def _targets(self) -> tuple[list[str], Array]:
        settings, sagittal = self.settings, [plane for plane in self.planes if plane is not self._coronal]
        rng, count = np.random.default_rng([settings.seed, 6]), settings.point_count - 1
        across = 30 / settings.thickness_mm if settings.layout == "orthogonal" else 0.0
        low, high = (0.08 * np.array(settings.matrix), 0.92 * np.array(settings.matrix))
        index = rng.uniform([*low, -across], [*high, len(sagittal) - 1 + across], (2000 + 100 * count, 3))
        places = sagittal[0].index_to_ras(index)
        if settings.layout == "orthogonal":
            places = places[np.abs((places - self._coronal.origin) @ self._coronal.normal) < 30]
        rest = self._model.to_rest(places, self._reference_state)
        masks = build_thorax(self._shape, settings.voxel_mm, False).structures
        nearest = np.rint(masks["lungs"].grid.ras_to_index(rest)).astype(int)
        voxels = tuple(np.clip(nearest, 0, np.array(masks["lungs"].grid.size) - 1).T[::-1])
        in_lung, in_liver = masks["lungs"].array[voxels] > 0, masks["liver"].array[voxels] > 0
        chosen = np.flatnonzero((in_lung | in_liver) & (self._shape.beyond_cavity(*rest.T[:2]) < -5))[:count]
        if len(chosen) < count:
            raise InputError(f"the phantom's planes hold too little lung and liver for {count + 1} points")
        labels = [f"{'lung' if in_lung[place] else 'liver'}-{number}" for number, place in enumerate(chosen, 1)]
        tumour = self._model.from_rest(np.array([self._shape.tumour]), self._reference_state[None])[0]
        return ["tumour", *labels], np.concatenate([tumour, places[chosen]])

    def _as_in_reference(self, image: Image) -> Array:
        if not self._reference_state.any():
            return image.array
        return image.sample(self._model.to_rest(image.grid.points(), self._reference_state))

    def _slab(self, person: Shape, dark_blood: bool, plane: Grid) -> Image:
        """The anatomy averaged over a slice's thickness, along the patient axis nearest to its normal."""
        key = person, dark_blood, 2 - int(np.abs(plane.normal).argmax())
        if key not in self._slabs:
            image = build_thorax(person, self.settings.voxel_mm, dark_blood).image
            half = self.settings.thickness_mm / self.settings.voxel_mm / 2
            profile = np.clip(half + 0.5 - np.abs(np.arange(-np.ceil(half), np.ceil(half) + 1)), 0, 1)
            self._slabs[key] = Image(image.grid, filter_along(image.array, profile / profile.sum(), key[2]))
        return self._slabs[key]

    def _digitised(self, plane: Grid, signal: Array, rng: np.random.Generator) -> Image:
        magnitude = artefacts.rician(signal, self.settings.noise, rng)
        return Image(plane, np.minimum(_FULL_SCALE * magnitude + 0.5, 4095).astype(np.uint16)[None])


def _planes(settings: ScanSettings, shape: Shape) -> tuple[list[Grid], Grid]:
    """The sagittal planes and the coronal one. A sweep too narrow for the whole chest moves over to the tumour."""
    tumour, count = np.array(shape.tumour), settings.planes if settings.layout == "sweep" else 1
    turn = cv2.Rodrigues(np.radians(settings.oblique_deg) * np.array([0.48, 0.6, 0.64]))[0]
    size, spacing = (*settings.matrix, 1), [settings.pixel_mm, settings.pixel_mm, settings.thickness_mm]
    offsets = (np.arange(count) - (count - 1) / 2) * settings.thickness_mm
    middle = np.clip(116 - offsets[-1], 0, tumour[0])
    pivot = tumour * [middle / tumour[0], 1, 1]

    def plane(centre: list[float], directions: Array) -> Grid:
        axes = turn @ directions * spacing
        return Grid(size, pivot + turn @ (centre - pivot) - axes @ (np.array(size) - 1) / 2, axes)

    return [plane([middle + offset, 0, 0], _SAGITTAL) for offset in offsets], plane([0, tumour[1], 0], _CORONAL)


def _states(settings: ScanSettings, times_s: Array) -> Array:
    rng, progress = np.random.default_rng([settings.seed, 3]), np.linspace(0, 1, len(times_s))
    deep_from_s = np.inf if settings.deep_from is None else settings.deep_from * len(times_s) / settings.rate_hz
    states = np.zeros((len(times_s), len(MODES) + 3))
    if settings.sampled:
        states[:, :3] = sampled_states(times_s >= deep_from_s, rng)
    else:
        states[:, :3] = continuous_states(times_s, deep_from_s, rng)
    states[:, 3] = settings.drift_mm * np.maximum(progress - settings.drift_from, 0) / (1 - settings.drift_from)
    states[:, 4] = settings.heartbeat_mm * heartbeat(times_s)
    for event in settings.events:
        since_s = times_s[event.frame :] - times_s[event.frame]
        if event.kind == "shift":
            states[event.frame :] += _SHIFT
        elif event.kind == "cough":
            jolts = np.maximum(1 - (since_s / _COUGH_S) ** 2, 0) * (0.75 + 0.25 * np.cos(4 * np.pi * since_s))
            states[event.frame :] += jolts[:, None] * _COUGH
    return states
