"""A small cohort of breathing hearts with known motion, in which the shape of the apex predicts how a heart moves."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit

from ..geometry import Array, Grid, Image, PullField

_HEART_RADII_MM = np.array([52.0, 44.0, 42.0])
_APEX = np.array([-34.0, 20.0, -16.0])
# Centre, radii and brightness, painted in this order over dark lung.
_ORGANS = [
    ((38, -4, -112), (84, 92, 74), 0.50),  # liver
    ((-66, -14, -116), (56, 70, 62), 0.38),  # stomach and spleen
    ((0, 0, 0), (56, 48, 46), 0.85),  # fat around the heart
    ((0, 0, 0), (49, 41, 39), 0.35),  # muscle
    ((-18, 6, -6), (23, 19, 17), 1.00),  # left ventricle
    ((16, 18, -8), (17, 14, 19), 0.90),  # right ventricle
    ((-4, -22, 14), (20, 11, 13), 0.95),  # left atrium
    ((28, -10, 6), (12, 15, 17), 0.80),  # right atrium
    ((4, 4, 56), (11, 11, 36), 0.95),  # aorta
    ((-22, -58, 10), (10, 10, 90), 0.90),  # descending aorta
]


@dataclass(frozen=True, eq=False)
class SimulatedSubject:
    """One person's scans, and the truth: where ``points`` of the static image are in each dynamic, as ``tracks``."""

    static: Image
    mask: Image
    dynamics: list[Image]
    times_s: Array
    surrogate: Array
    points: Array
    tracks: Array


def _cube(half_mm: tuple[float, float, float], spacing_mm: float) -> Grid:
    return Grid.around(np.outer([-1, 1], half_mm), spacing_mm)


@cache
def _template() -> Image:
    grid = _cube((120, 110, 130), 3.0)
    points, values = grid.points().astype(np.float32), np.full(grid.shape, 0.06, np.float32)
    for centre, radii, brightness in _ORGANS:
        beyond_mm = (np.linalg.norm((points - np.array(centre, "f4")) / np.array(radii, "f4"), axis=-1) - 1) * min(
            radii
        )
        values += expit(-beyond_mm / 1.2) * (brightness - values)
    speckle = _cube((120, 110, 130), 10.0)
    texture = Image(speckle, np.random.default_rng(0).normal(size=speckle.shape)).sample(points)
    return Image(grid, values * (1 + 0.12 * texture) + 0.01 * texture)


def _shape(apex: Array, grid: Grid, rng: np.random.Generator) -> PullField:
    """From the subject to the template. Overall size and lean say nothing about motion; the apex does."""
    points = grid.points()
    bump = np.exp(-((points - _APEX) ** 2).sum(-1, keepdims=True) / (2 * 24.0**2))
    waves = np.sin(points @ rng.normal(0, 1 / 45, (3, 4)) + rng.uniform(0, 2 * np.pi, 4)) @ rng.normal(0, 0.7, (4, 3))
    return PullField(grid, points @ rng.normal(0, 0.035, (3, 3)) + waves + 6.0 * bump * apex)


def _tidal(apex: Array, grid: Grid, rng: np.random.Generator) -> Array:
    """Pull vectors per mm of depth: the diaphragm moves by all of it, and the heart by about half."""
    points, style = grid.points(), apex + 0.25 * rng.normal(size=3)
    shift = np.array([0.03, -0.12, 0.55]) + style * [0.13, 0.13, 0.10]
    heart = shift + np.cross(0.0015 * np.roll(style, 1), points) - 0.0015 * points * [0, 0, 1]
    outside = np.linalg.norm(points / _HEART_RADII_MM, axis=-1, keepdims=True)
    abdomen = expit(-points[..., 2:] / 12) * expit((outside - 1.4) / 0.08)
    return heart + abdomen * ([0, 0, 1] - heart)


def _scan(values: Array, grid: Grid, position: Array, noise: float, rng: np.random.Generator) -> Image:
    magnitude = 1000 * np.abs(values + rng.normal(0, noise, values.shape))
    return Image(Grid(grid.size, grid.origin + position, grid.axes), magnitude.astype(np.int16))


def simulate_subject(number: int, *, dynamics: int = 12, seed: int = 0) -> SimulatedSubject:
    """Subject ``number`` of the cohort ``seed``. The same arguments give the same subject."""
    rng = np.random.default_rng([seed, number])
    coarse, fine, fast = _cube((105, 90, 105), 7.0), _cube((88, 76, 88), 4.0), _cube((85, 70, 85), 5.0)
    apex, position = np.clip(rng.normal(size=3), -2, 2), rng.normal(0, 12, 3)
    shape, tidal = _shape(apex, coarse, rng), _tidal(apex, coarse, rng)
    source = shape.map(fine.points())
    static = _scan(_template().sample(source) * rng.uniform(0.8, 1.2), fine, position, 0.01, rng)
    heart = np.linalg.norm(source / _HEART_RADII_MM, axis=-1) < 1
    points = rng.choice(fine.points()[heart], 50, replace=False)

    times_s = 0.9 * np.arange(dynamics)
    breath = np.sin(np.pi * times_s / rng.uniform(3.7, 4.3)) ** 4
    depths = np.clip(18 + 3 * apex[2] + 2 * rng.normal(), 8, 30) * breath / breath.max()
    fields = [PullField(coarse, depth * tidal + rng.normal(0, 0.2, 3) * (depth > 0)) for depth in depths]
    images = [_scan(_template().sample(shape.map(f.map(fast.points()))), fast, position, 0.02, rng) for f in fields]
    tracks = np.array([field.unmap(points) for field in fields]) + position
    surrogate = rng.normal(0, 10) - depths + rng.normal(0, 0.1, dynamics)
    mask = Image(static.grid, heart.astype(np.uint8))
    return SimulatedSubject(static, mask, images, times_s, surrogate, points + position, tracks)
