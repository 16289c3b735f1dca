"""The proportions of one synthetic person, which the anatomy and its motion share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..geometry import Array, Grid

EXTENT_MM = np.array([[-176.0, -128.0, -216.0], [176.0, 128.0, 204.0]])
"""Opposite corners of the box that holds every body. The right dome of the diaphragm is near S = 0."""
SPINE_RADIUS_MM = 19.0


def open_axes(grid: Grid) -> tuple[Array, Array, Array]:
    """R, A and S of an axis-aligned grid, as float32 arrays that broadcast to its shape."""
    r, a, s = ((grid.origin[n] + grid.axes[n, n] * np.arange(grid.size[n])).astype(np.float32) for n in range(3))
    return r[None, None, :], a[None, :, None], s[:, None, None]


@dataclass(frozen=True)
class Shape:
    """Sizes and positions at exhale, in RAS mm. The cavity is the inside of the chest wall."""

    seed: int
    half_width: float
    half_depth: float
    fat: float
    apex: float
    right_dome: float
    left_dome: float
    heart: tuple[float, float, float]
    tumour: tuple[float, float, float]

    @classmethod
    def of(cls, seed: int) -> Self:
        """The person with this seed."""
        vary = np.random.default_rng([seed, 0]).uniform(-1, 1, 11).tolist()
        right_dome = 4 + 9 * vary[4]
        return cls(
            seed=seed,
            half_width=134 + 6 * vary[0],
            half_depth=84 + 7 * vary[1],
            fat=10 + 3 * vary[2],
            apex=150 + 10 * vary[3],
            right_dome=right_dome,
            left_dome=right_dome - 14 + 5 * vary[5],
            heart=(-22 + 5 * vary[6], 30 + 4 * vary[7], right_dome + 24),
            tumour=(68 + 6 * vary[8], 2 + 6 * vary[9], right_dome - 42 + 5 * vary[10]),
        )

    @property
    def spine(self) -> float:
        """The A coordinate of the middle of the vertebrae."""
        return 20 - self.half_depth

    def beyond_ribcage(self, r: Array, a: Array) -> Array:
        """The approximate distance outside the rounded cylinder that lines the ribs; negative inside."""
        x, y = r / self.half_width, a / self.half_depth
        x, y = x * x, y * y
        level = np.sqrt(np.sqrt(x * x + 1.2 * x * y + y * y))
        return (level - 1) * np.sqrt((r * r + a * a + self.half_depth) / (level * level + 1 / self.half_depth))

    def beyond_cavity(self, r: Array, a: Array) -> Array:
        """The approximate distance outside the surface on which the organs slide: the ribcage less the spine."""
        ahead = np.maximum(a - self.spine, 0)
        return np.maximum(self.beyond_ribcage(r, a), SPINE_RADIUS_MM + 4 - np.sqrt(r * r + ahead * ahead))

    def diaphragm(self, r: Array, a: Array) -> Array:
        """The S coordinate of the diaphragm: two domes that fall away to the wall, most steeply behind."""
        fall = 48 * ((a - 8) / self.half_depth) ** 2
        right = self.right_dome - 34 * ((r - 0.45 * self.half_width) / 70) ** 2
        left = self.left_dome - 34 * ((r + 0.48 * self.half_width) / 70) ** 2
        return 10 * np.logaddexp(right / 10, left / 10) - fall
