"""The anatomy at rest, held as one image per plane and, where they stack or one was given, a volume."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...geometry import Array, Grid, Image

_PARALLEL = 0.9999
_REACH_MM = 12.0
_COPLANAR_MM = 0.5


def parallel(first: Grid, second: Grid) -> bool:
    """Whether two planes have the same normal."""
    return bool(abs(first.normal @ second.normal) > _PARALLEL)


def _coplanar(first: Grid, second: Grid) -> bool:
    return parallel(first, second) and bool(abs((first.origin - second.origin) @ first.normal) < _COPLANAR_MM)


def largest_family(grids: Sequence[Grid]) -> list[int]:
    """The indices of the largest set of parallel planes at distinct positions, in order along their normal."""
    normals = np.array([grid.normal for grid in grids])
    alike = np.abs(normals @ normals.T) > _PARALLEL
    first = int(alike.sum(1).argmax())
    heights = {n: float(grid.origin @ normals[first]) for n, grid in enumerate(grids) if alike[first, n]}
    order = sorted(heights, key=heights.__getitem__)
    return [order[0], *(b for a, b in pairwise(order) if heights[b] - heights[a] >= _COPLANAR_MM)]


def stack(slices: Sequence[Image]) -> Image:
    """The largest family of parallel slices as an evenly spaced volume, or else the first slice."""
    family = [slices[n] for n in largest_family([image.grid for image in slices])]
    first = family[0].grid
    if len(family) == 1:
        return family[0]
    heights = np.array([(image.grid.origin - first.origin) @ first.normal for image in family])
    count = min(round(abs(heights[-1]) / np.median(np.abs(np.diff(heights)))) + 1, 4 * len(family))
    grid = Grid(
        (*first.size[:2], count), first.origin, np.c_[first.axes[:, :2], first.normal * heights[-1] / (count - 1)]
    )
    planes = []
    for k, place in enumerate(np.interp(np.linspace(0, 1, count), heights / heights[-1], np.arange(len(family)))):
        plane, below = grid.plane(k), min(int(place), len(family) - 2)
        low, high = (_on(image, plane) for image in family[below : below + 2])
        planes.append(low + np.float32(place - below) * (high - low))
    return Image(grid, np.array(planes))


def _on(image: Image, plane: Grid) -> Array:
    """A slice's pixels on a parallel plane, carried along the normal."""
    slid = Grid(
        plane.size, plane.origin + plane.normal * ((image.grid.origin - plane.origin) @ plane.normal), plane.axes
    )
    same = (
        image.grid.size == plane.size
        and np.abs(
            image.grid.ras_to_index(slid.corners()[[0, 2, 4]]) - slid.ras_to_index(slid.corners()[[0, 2, 4]])
        ).max()
        < 0.01
    )
    return np.asarray(image.array if same else image.sample(slid.points()), np.float32)[0]


class Anatomy:
    """What is known of the anatomy at rest: ``given`` by the user, and ``learnt`` for each plane of the stream."""

    def __init__(self, given: Sequence[Image]) -> None:
        self.given = list(given)
        self.learnt: dict[Grid, Image] = {}
        self._volume: Image | None = None

    @property
    def _given_volume(self) -> Image | None:
        return next((image for image in self.given if image.grid.size[2] > 1), None)

    def learn(self, plane: Grid, pixels: Array) -> None:
        """Replace a plane's appearance at rest."""
        self.learnt[plane] = Image(plane, np.asarray(pixels, np.float32)[None])
        self._volume = None

    def volume(self) -> Image:
        """The given volume, or else the stack of slices, each learnt one in place of the given one."""
        if self._volume is None:
            self._volume = self._given_volume or stack([*self.learnt.values(), *self._unobserved()])
        return self._volume

    def _unobserved(self) -> list[Image]:
        return [image for image in self.given if not any(_coplanar(image.grid, plane) for plane in self.learnt)]

    def given_on(self, plane: Grid) -> tuple[Array, Array] | None:
        """The given reference on a plane, and which pixels it covers; None if it covers too few."""
        match = next((g for g in self.given if g.grid.size[2] == 1 and _coplanar(g.grid, plane)), None)
        if match is not None:
            pixels, known = _on(match, plane), match.grid.contains(plane.points()[0])
        elif self.given:
            volume = self._given_volume or stack(self.given)
            if not _is_dense(volume.grid, plane):
                return None
            pixels, known = _through(volume, plane, 0.0), volume.grid.contains(plane.points()[0])
        else:
            return None
        return (pixels, known) if known.mean() > 0.05 and pixels[known].std() > 0 and pixels.mean() > 0 else None

    def layers(self, plane: Grid) -> tuple[Array, float]:
        """The anatomy in layers to both sides of a plane that has been learnt, and their distance in mm."""
        own, volume, thickness = self.learnt[plane].array[0], self.volume(), plane.spacing[2]
        gap = volume.grid.spacing[2]
        if not _is_dense(volume.grid, plane):
            return own[None], thickness
        index = volume.grid.ras_to_index(plane.centre)[2]
        if (
            self._given_volume is None
            and parallel(volume.grid, plane)
            and abs(index - round(index)) * gap < _COPLANAR_MM
        ):
            reach = int(np.ceil(_REACH_MM / gap)) * int(np.sign(volume.grid.axes[:, 2] @ plane.normal))
            ks = np.clip(
                round(index) + np.linspace(-reach, reach, 2 * abs(reach) + 1).astype(int), 0, volume.grid.size[2] - 1
            )
            return np.array([_on(Image(volume.grid.plane(k), volume.array[k : k + 1]), plane) for k in ks]), gap
        return _layers_from_volume(volume, plane, own)


def _is_dense(volume: Grid, plane: Grid) -> bool:
    """Whether a volume's planes lie close enough together to say what is between them."""
    return volume.size[2] >= 3 and bool(volume.spacing[2] <= 2 * max(plane.spacing[2], 5.0))


def _through(volume: Image, plane: Grid, offset_mm: float) -> Array:
    """What a slice of this thickness would show, moved along its normal."""
    thickness = plane.spacing[2]
    voxel = np.linalg.norm(volume.grid.axes.T @ plane.normal)
    count = int(np.clip(round(thickness / voxel), 1, 5))
    depths = offset_mm + thickness * ((np.arange(count) + 0.5) / count - 0.5)
    points = plane.points()[0].astype(np.float32)
    return np.mean([volume.sample(points + np.float32(depth * plane.normal)) for depth in depths], axis=0)


def _layers_from_volume(volume: Image, plane: Grid, own: Array) -> tuple[Array, float]:
    """The volume's layers in the plane's own contrast. What only the plane shows fades over its thickness."""
    thickness = plane.spacing[2]
    step = max(0.6 * thickness, 2.5)
    reach = int(np.ceil(_REACH_MM / step))
    offsets = step * np.arange(-reach, reach + 1)
    layers = np.array([_through(volume, plane, offset) for offset in offsets])
    inside = volume.grid.contains(plane.points()[0])
    middle = layers[reach][inside]
    if middle.size < 100 or middle.std() == 0:
        return own[None], thickness
    contrast = np.polynomial.Polynomial.fit(middle[::3], own[inside][::3], 3)
    layers = contrast(np.clip(layers, middle.min(), middle.max())).astype(np.float32)
    fade = np.maximum(1 - np.abs(offsets) / max(1.5 * thickness, 6.0), 0).astype(np.float32)[:, None, None]
    return np.where(inside, layers + fade * (own - layers[reach]), own), step
