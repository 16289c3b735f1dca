"""A textured thorax and upper abdomen at exhale, painted from shapes and random vessel trees."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import cv2
import numpy as np

from ..geometry import Array, Grid, Image
from .thorax_shape import EXTENT_MM, SPINE_RADIUS_MM, Shape, open_axes

# Brightness with bright blood (like a balanced steady-state cine), and with dark blood (like a T1 breath-hold).
_TISSUES = {
    "fat": (0.95, 0.80),
    "muscle": (0.30, 0.42),
    "cortex": (0.07, 0.08),
    "marrow": (0.55, 0.62),
    "disc": (0.75, 0.30),
    "fluid": (1.00, 0.15),
    "lung": (0.085, 0.07),
    "lung vessel": (0.75, 0.45),
    "blood": (0.90, 0.28),
    "liver": (0.40, 0.72),
    "tumour": (0.78, 0.36),
    "spleen": (0.58, 0.50),
    "kidney": (0.70, 0.52),
    "bowel": (0.33, 0.38),
}
TUMOUR_RADIUS_MM = 12.0


@dataclass(frozen=True, eq=False)
class Thorax:
    """An image with values of about 0 to 1, and masks of ``tumour``, ``liver``, ``lungs`` and ``heart``."""

    image: Image
    structures: dict[str, Image]


@lru_cache(maxsize=3)
def build_thorax(shape: Shape, voxel_mm: float, dark_blood: bool = False) -> Thorax:
    """The anatomy of one person in one of two contrasts. The arrays are shared, and so read-only."""
    painter = _Painter(shape, voxel_mm, dark_blood)
    painter.abdomen()
    painter.chest()
    painter.wall()
    painter.spine()
    painter.values *= 1 + 0.09 * painter.texture
    for array in (painter.values, *painter.masks.values()):
        array.flags.writeable = False
    masks = {name: Image(painter.grid, painter.masks[name]) for name in ("tumour", "liver", "lungs", "heart")}
    return Thorax(Image(painter.grid, painter.values), masks)


def filter_along(volume: Array, kernel: Array, axis: int) -> Array:
    """A float32 ``[k, j, i]`` volume filtered along one axis. Along j, the ends of neighbouring planes touch."""
    rows = volume.reshape(len(volume), -1) if axis == 0 else volume.reshape(-1, volume.shape[2])
    kernel = kernel.reshape((1, -1) if axis == 2 else (-1, 1)).astype(np.float32)
    return cv2.filter2D(rows, -1, kernel).reshape(volume.shape)


def _vessel_tree(root: Array, targets: Array, radius_mm: float, rng: np.random.Generator) -> Array:
    """``(n, 4)`` positions and radii along a tree that halves its targets at every fork until it reaches each."""
    segments, pending = [], [(root, targets, radius_mm)]
    while pending:
        start, group, radius = pending.pop()
        end = start + (group.mean(0) - start) * (0.5 if len(group) > 1 else 1.0)
        segments.append([[*start, radius], [*end, 0.85 * radius]])
        if len(group) > 1:
            order = np.argsort(group[:, np.ptp(group, axis=0).argmax()])
            pending += [(end, half, max(0.83 * radius, 1.55)) for half in np.array_split(group[order], 2)]
    first, last = np.array(segments).swapaxes(0, 1)[:, :, None]
    along = np.linspace(0, 1, 16)[:, None]
    bend = 0.08 * np.linalg.norm(last - first, axis=-1, keepdims=True) * rng.normal(size=first.shape) * [1, 1, 1, 0]
    return (first + along * (last - first) + np.sin(np.pi * along) * bend).reshape(-1, 4)


class _Painter:
    """Lays tissues over one another, with partial volume at their edges. Distances are negative inside."""

    def __init__(self, shape: Shape, voxel_mm: float, dark_blood: bool) -> None:
        self.shape, self.voxel_mm = shape, voxel_mm
        self.grid = Grid.around(EXTENT_MM, voxel_mm)
        self.r, self.a, self.s = open_axes(self.grid)
        self.rng = np.random.default_rng([shape.seed, 1])
        self.brightness = {name: values[dark_blood] for name, values in _TISSUES.items()}
        self.values = np.full(self.grid.shape, 0.8 * self.brightness["fat"], np.float32)
        self.masks: dict[str, Array] = {}
        self.texture, self.blobs = self._noise(2.5), self._noise(7.0)
        self.cavity = shape.beyond_cavity(self.r, self.a)
        self.above_diaphragm = 0.8 * (self.s - shape.diaphragm(self.r, self.a))

    def abdomen(self) -> None:
        """Bowel in fat, then the kidneys, spleen, liver and tumour."""
        shape = self.shape
        loops = np.abs(self.blobs)
        self._paint("bowel", 8 * (0.3 - loops))
        self._paint("fluid", 8 * (1.5 - loops))
        for side in (-1, 1):
            self._ellipsoid("fat", (62 * side, -42, -140), (35, 31, 58))
            self._ellipsoid("kidney", (62 * side, -42, -140), (28, 24, 50))
            self._ellipsoid("fluid", (52 * side, -38, -140), (10, 7, 20))
        self._ellipsoid("spleen", (-92, -36, shape.left_dome - 52), (40, 44, 54))
        underside = shape.right_dome - 78 - 0.48 * self.r - 0.16 * self.a + 0.001 * self.r**2
        underside = underside + 0.012 * np.minimum(self.r + 20, 0) ** 2
        liver = np.maximum(self.above_diaphragm, 0.8 * (underside - self.s))
        liver = np.maximum(liver, self.cavity)
        self._paint("liver", liver, mask="liver")
        self._vessels("blood", liver, [(32, 6, shape.right_dome - 82), (22, -26, shape.right_dome - 22)], 70, 4.5)
        self._ellipsoid("tumour", shape.tumour, (TUMOUR_RADIUS_MM,) * 3, mask="tumour")
        self._paint("muscle", np.abs(self.above_diaphragm) - 2)

    def chest(self) -> None:
        """The mediastinum, the lungs with their vessels, the aorta and the heart."""
        shape, r, a, s = self.shape, self.r, self.a, self.s
        self._paint("muscle", 2 - self.above_diaphragm)
        self._paint("fat", np.maximum(8 * (1.1 - self.blobs), 6 - self.above_diaphragm))
        height = np.maximum(s - 20, 0) / (shape.apex - 20)
        across = ((np.abs(r) - 58) / (0.66 * shape.half_width)) ** 2 + ((a + 6) / (1.25 * shape.half_depth)) ** 2
        lungs = np.maximum(45 * (across + height * height * height - 1), 2 - self.above_diaphragm)
        lungs = np.maximum(lungs, np.maximum(self.cavity, 17 - np.abs(r + 3)))
        self._paint("lung", lungs, mask="lungs")
        for side in (-1, 1):
            self._vessels("lung vessel", np.maximum(lungs, -side * r), [(24 * side, -8, 58)], 256, 5.0)
        bow = np.maximum(s - 60, 0)
        self._paint("blood", np.hypot(r + 20 - 0.2 * bow, a - shape.spine - 34 - 0.012 * bow**2) - 10 + bow**3 / 3e4)
        self._ellipsoid("lung", (2, -8, 165), (8, 8, 90))
        centre = np.array(shape.heart)
        self._ellipsoid("blood", centre + np.array([20, -8, 48]), (14, 14, 42))
        self._ellipsoid("fat", centre, (60, 48, 46))
        self._ellipsoid("muscle", centre, (56, 44, 42), mask="heart")
        self._ellipsoid("blood", centre + np.array([-20, -4, -2]), (23, 26, 27))
        self._ellipsoid("blood", centre + np.array([27, 6, 2]), (19, 28, 29))
        self.masks["lungs"] &= 1 - self.masks["heart"]
        self.masks["liver"] &= 1 - self.masks["heart"]

    def wall(self) -> None:
        """Muscle with a sheet of fat, ribs that slope down to the front, the sternum, and fat under the skin."""
        r, a, s = self.r, self.a, self.s
        depth = self.shape.beyond_ribcage(r, a)
        self._paint("muscle", -self.cavity)
        self._paint("fat", np.abs(depth - 14 - self.texture) - 0.6)
        between = (s + 0.3 * a + 3.0 * self.shape.seed) % 27 - 13.5
        ribs = np.maximum(np.sqrt((depth - 6.5) ** 2 + (0.65 * between) ** 2) - 5, -135 - s + 0.6 * a)
        self._paint("cortex", ribs)
        self._paint("marrow", ribs + 2)
        self._ellipsoid("marrow", (0, self.shape.half_depth + 7, 70), (16, 5, 85))
        self._paint("fat", 18 - depth + 1.5 * np.sin(s / 17 + r / 23))
        self.values *= self._coverage(depth - 18 - self.shape.fat - 2 * np.sin(s / 55))

    def spine(self) -> None:
        """Vertebrae and discs, and the cord in its fluid."""
        column = np.hypot(self.r, self.a - self.shape.spine) - SPINE_RADIUS_MM
        from_disc = np.abs((self.s + 3.0 * self.shape.seed) % 27 - 13.5)
        self._paint("cortex", column)
        self._paint("marrow", np.maximum(column + 2, 4.5 - from_disc))
        self._paint("disc", np.maximum(column + 1, from_disc - 2.5))
        canal = np.hypot(self.r, self.a - self.shape.spine + SPINE_RADIUS_MM + 8)
        self._paint("fluid", canal - 7)
        self._paint("muscle", canal - 3.5)

    def _noise(self, sigma_mm: float) -> Array:
        """Smooth noise of unit variance."""
        noise = self.rng.random(self.grid.shape, np.float32) - np.float32(0.5)
        sigma = sigma_mm / self.voxel_mm
        kernel = cv2.getGaussianKernel(2 * int(2.5 * sigma + 0.5) + 1, sigma)
        for axis in range(3):
            noise = filter_along(noise, kernel / np.linalg.norm(kernel), axis)
        return noise * np.float32(np.sqrt(12))

    def _coverage(self, distance: Array) -> Array:
        share = distance * np.float32(-1 / self.voxel_mm)
        share += 0.5
        return np.clip(share, 0, 1, out=share)

    def _paint(self, tissue: str, distance: Array, box: tuple[slice, ...] = (), mask: str | None = None) -> None:
        change = self.brightness[tissue] - self.values[box]
        change *= self._coverage(distance)
        self.values[box] += change
        if mask:
            self.masks[mask] = np.zeros(self.grid.shape, np.uint8)
            self.masks[mask][box] = distance < 0

    def _ellipsoid(
        self, tissue: str, centre: Array | tuple[float, ...], radii: tuple[float, ...], mask: str | None = None
    ) -> None:
        low, high = (self.grid.ras_to_index(centre + side * (np.array(radii) + 8)).astype(int) for side in (-1, 1))
        i, j, k = (slice(max(first, 0), last + 1) for first, last in zip(low, high, strict=True))
        axes = self.r[:, :, i], self.a[:, j], self.s[k]
        level = sum(
            ((axis - float(middle)) / radius) ** 2 for axis, middle, radius in zip(axes, centre, radii, strict=True)
        )
        self._paint(tissue, (np.sqrt(level) - 1) * min(radii), (k, j, i), mask)

    def _vessels(self, tissue: str, organ: Array, roots: list[tuple[float, ...]], tips: int, radius_mm: float) -> None:
        """Grow a tree from each root to random places in the organ, and paint what lies inside it."""
        places = self.rng.uniform(EXTENT_MM[0], EXTENT_MM[1], (20000, 3))
        places = places[organ[tuple(np.rint(self.grid.ras_to_index(places)).astype(int).T[::-1])] < -3]
        trees = [_vessel_tree(np.array(root), self.rng.choice(places, tips), radius_mm, self.rng) for root in roots]
        distance = np.full(self.grid.shape, 99, np.float32)
        beads = np.concatenate(trees)
        reaches = np.rint(beads[:, 3] / self.voxel_mm + 0.5).astype(int)
        for reach in np.unique(reaches):
            some = beads[reaches == reach]
            index = self.grid.ras_to_index(some[:, :3])[:, None]
            near = np.rint(index).astype(int) + list(product(range(-reach, reach + 1), repeat=3))
            apart = np.linalg.norm(near - index, axis=-1) * self.voxel_mm - some[:, 3:]
            flat = np.ravel_multi_index(tuple(near.reshape(-1, 3).T[::-1]), self.grid.shape, mode="clip")
            np.minimum.at(distance.reshape(-1), flat, apart.astype(np.float32).ravel())
        self._paint(tissue, np.maximum(distance, organ + 2))
