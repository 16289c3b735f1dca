"""The planes' estimates stacked into a 3D motion (section 3.3.3), and how far to trust it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...geometry import Array, Grid, Image, Motion, PushField
from .calibration import Usual
from .layout import Stack
from .planes import FIELD_SPACING_MM

# The 95% radius adds these in quadrature. The paper has no radius; they were fitted to simulated sweeps.
_FLOOR_MM = 1.0
_UNLIKE_REFERENCE_MM = 40.0
_PER_MM_MOVED = 0.7
_PER_MM_MISSED = 2.8
_PER_MM_OUTSIDE = 0.15


@dataclass(frozen=True, eq=False)
class StackedMotion(Motion):
    """Motion with no component across the planes. ``mobility × novelty`` is what sparse sampling may have missed."""

    push: PushField
    mobility: Image
    novelty: float
    floor_mm: float

    @property
    def grid(self) -> Grid:
        return self.push.grid

    def move(self, points: Array) -> Array:
        return self.push.map(points)

    def pull(self, points: Array) -> Array:
        return self.push.unmap(points) - np.asarray(points, np.float32)

    def radius95(self, points: Array) -> Array:
        index = self.grid.ras_to_index(points)
        beyond = (index - np.clip(index, 0, np.array(self.grid.size) - 1)) * self.grid.spacing
        moved, outside = np.linalg.norm(self.push.sample(points), axis=-1), np.linalg.norm(beyond, axis=-1)
        missed = self.novelty * self.mobility.sample(points)
        parts = _PER_MM_MOVED * moved, _PER_MM_MISSED * missed, _PER_MM_OUTSIDE * outside
        return np.sqrt(self.floor_mm**2 + sum(part**2 for part in parts))


class Stacker:
    """Joins one field of each parallel plane."""

    def __init__(self, usual: list[Usual]) -> None:
        self._planes = planes = [each.plane for each in usual]
        unlike = max(1 - float(np.median([each.likeness for each in usual])), 0)
        self._floor_mm = float(np.hypot(_FLOOR_MM, _UNLIKE_REFERENCE_MM * unlike))
        self._stack = Stack(list(range(len(planes))), [plane.grid for plane in planes])
        self._grid = self._stack.grid([FIELD_SPACING_MM] * 2)
        self._blend, face = self._stack.blend(self._grid), self._grid.plane(0).points()[0]
        self._readers = [plane.reader(face.reshape(-1, 3), np.eye(3)[None]) for plane in planes]
        faces = [Image(each.plane.lattice, each.mobility[None]).sample(face) for each in usual]
        self._mobility = Image(self._grid, np.tensordot(self._blend, faces, 1))

    def __call__(self, fields: list[Array], novelty: float) -> StackedMotion:
        """The motion that these fields make."""
        faces = np.array([reader @ field.ravel() for reader, field in zip(self._readers, fields, strict=True)])
        vectors = (self._blend @ faces).reshape(*self._grid.shape, 3)
        return StackedMotion(PushField(self._grid, vectors), self._mobility, novelty, self._floor_mm)

    @cached_property
    def exhale(self) -> Image:
        """The exhale slices as a volume."""
        return self._stack.volume([Image(plane.grid, plane.pixels[None]) for plane in self._planes])
