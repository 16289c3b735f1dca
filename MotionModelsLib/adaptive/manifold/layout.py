"""The planes of a sweep: which form the stack, which crosses it, and what each looks like at exhale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from ...errors import InputError
from ...geometry import Array, Grid, Image

_PARALLEL = np.cos(np.radians(1))
_NARROWEST_MM = 30.0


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
        offsets = np.array([planes[index].centre @ normals[family[0]] for index in family.tolist()])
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


def reference_slice(reference: Sequence[Image], plane: Grid) -> Image | None:
    """The reference on the pixels of a plane that it covers: its own slice there, or else a cut through its volume."""
    for image in reference:
        parallel = image.grid.size[2] == 1 and abs(image.grid.normal @ plane.normal) > _PARALLEL
        if parallel and abs((image.grid.centre - plane.centre) @ plane.normal) < 0.5:
            if image.grid.matches(plane):
                return Image(plane, image.array)
            if window := _covered(plane, image.grid):
                return image.resampled(window)
    volume = reference[0]
    if len(reference) > 1:
        stack = Stack.largest([image.grid for image in reference])
        if len(stack.members) < 2:
            return None
        volume = stack.volume([reference[index] for index in stack.members])
    if not (window := _covered(plane, volume.grid)):
        return None
    depths = np.linspace(-0.4, 0.4, 5)[:, None, None, None] * plane.axes[:, 2]
    return Image(window, volume.sample(window.points() + depths).mean(0, keepdims=True))


def _covered(plane: Grid, region: Grid) -> Grid | None:
    """The box of a plane's pixels around those in a region, unless it is too narrow to register."""
    i, j, *size = cv2.boundingRect(region.contains(plane.points()[0]).astype(np.uint8))
    if min(size * plane.spacing[:2]) < _NARROWEST_MM:
        return None
    return Grid((size[0], size[1], 1), plane.index_to_ras([i, j, 0]), plane.axes)


def crop(pixels: Array, plane: Grid, window: Grid) -> Array:
    """The part of a plane's ``(rows, columns)`` pixels that lies on a box of them."""
    i, j, _ = np.rint(plane.ras_to_index(window.origin)).astype(int)
    return pixels[j : j + window.size[1], i : i + window.size[0]]
