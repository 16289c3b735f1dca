"""The planes of a sweep: which form the stack, which crosses it, and what each looks like at exhale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...errors import InputError
from ...geometry import Array, Grid, Image

_PARALLEL = np.cos(np.radians(1))
_LEAST_COVERAGE = 0.3


@dataclass(frozen=True, eq=False)
class Stack:
    """Parallel planes in order. ``members`` are their places in the list that they were chosen from."""

    members: list[int]
    planes: list[Grid]

    @classmethod
    def largest(cls, planes: Sequence[Grid]) -> Self:
        """The largest family of parallel planes, each place taken once."""
        normals = np.array([plane.normal for plane in planes])
        parallel = np.abs(normals @ normals.T) > _PARALLEL
        family = np.flatnonzero(parallel[parallel.sum(1).argmax()])
        offsets = np.array([planes[index].centre @ normals[family[0]] for index in family])
        order = np.argsort(offsets, kind="stable")
        members = family[order][np.diff(offsets[order], prepend=-np.inf) > 0.5].tolist()
        return cls(members, [planes[index] for index in members])

    @cached_property
    def _normal(self) -> Array:
        normal = self.planes[0].normal
        return -normal if (self.planes[-1].centre - self.planes[0].centre) @ normal < 0 else normal

    @cached_property
    def _offsets(self) -> Array:
        return np.array([(plane.centre - self.planes[0].centre) @ self._normal for plane in self.planes])

    def grid(self, spacing_mm: Sequence[float]) -> Grid:
        """A volume around two or more planes, with this spacing in them, and evenly spaced from first to last."""
        first, depth = self.planes[0], self._offsets[-1]
        steps = round(depth / np.median(np.diff(self._offsets)))
        corners = np.concatenate([plane.corners() for plane in self.planes])
        corners -= np.outer((corners - first.centre) @ self._normal, self._normal)
        face = Grid.around(
            corners, [*spacing_mm, 1], directions=np.column_stack([first.directions[:, :2], self._normal])
        )
        return Grid((*face.size[:2], steps + 1), face.origin, face.axes * [1, 1, depth / steps])

    def blend(self, grid: Grid) -> Array:
        """``(k, planes)`` weights that interpolate the planes onto :meth:`grid`; the identity for an even sweep."""
        places = np.arange(grid.size[2]) * grid.spacing[2]
        return np.array([np.interp(places, self._offsets, row) for row in np.eye(len(self.planes))], np.float32).T

    def volume(self, slices: Sequence[Image]) -> Image:
        """One slice of each plane, joined."""
        grid = self.grid(self.planes[0].spacing[:2].tolist())
        faces = np.array([image.sample(grid.plane(0).points()[0]) for image in slices])
        return Image(grid, np.tensordot(self.blend(grid), faces, 1))


def choose_planes(planes: Sequence[Grid], coronal: bool) -> tuple[Stack, int | None]:
    """The stack of a sweep, and the place of the plane that crosses it if ``coronal`` asks for one."""
    stack = Stack.largest(planes)
    if len(stack.members) < 2:
        raise InputError(
            f"the manifold methods need a sweep that takes two or more parallel planes in turn, but no two of the "
            f"{len(planes)} usable plane(s) here are parallel; the default method, lowrank, takes any layout"
        )
    if not coronal:
        return stack, None
    crossings = [sum(len(crossing(plane, other)) > 0 for other in stack.planes) for plane in planes]
    if not any(crossings):
        raise InputError(
            "the manifold method needs a plane that crosses the sweep, such as a coronal one, and these slices have "
            "none; the methods sga and lowrank do without it"
        )
    return stack, int(np.argmax(crossings))


def crossing(first: Grid, second: Grid, step_mm: float = 3.0) -> Array:
    """``(n, 3)`` positions along the line that two planes share; none if they meet at under 30° or not at all."""
    along = np.cross(first.normal, second.normal)
    if np.linalg.norm(along) < 0.5:
        return np.empty((0, 3))
    rows = np.array([first.normal, second.normal, along])
    middle = np.linalg.solve(rows, np.einsum("nc,nc->n", rows, [first.centre, second.centre, first.centre]))
    reach = np.linalg.norm(first.centre - first.origin)
    line = middle + np.arange(-reach, reach, step_mm)[:, None] * along / np.linalg.norm(along)
    return line[first.contains(line) & second.contains(line)]


def reference_slice(reference: Sequence[Image], plane: Grid) -> Array | None:
    """The reference's pixels on a plane: from its own slice there, or cut from its volume. None if it is not there."""
    points = plane.points()[0]
    for image in reference:
        in_plane = abs(image.grid.normal @ plane.normal) > _PARALLEL
        in_plane &= abs((image.grid.centre - plane.centre) @ plane.normal) < 0.5
        if image.grid.size[2] == 1 and in_plane and image.grid.contains(points).mean() > _LEAST_COVERAGE:
            return image.array[0] if image.grid.matches(plane) else image.sample(points)
    volume = reference[0]
    if len(reference) > 1:
        stack = Stack.largest([image.grid for image in reference])
        if len(stack.members) < 2:
            return None
        volume = stack.volume([reference[index] for index in stack.members])
    if volume.grid.contains(points).mean() <= _LEAST_COVERAGE:
        return None
    return np.mean([volume.sample(points + depth * plane.axes[:, 2]) for depth in np.linspace(-0.4, 0.4, 5)], axis=0)
