"""The phantom's true motion: linear modes, with organs that slide along the chest wall and the spine.

Each mode has four channels: R, A, the organs' S and the wall's S. Organs and wall share their transverse motion,
so they never part or overlap. Which S applies depends on where the tissue rests, so the sliding surface moves with
the wall, and the map can be inverted as precisely beside that surface as anywhere else.
"""

from dataclasses import dataclass

import numpy as np

from ..geometry import Array, Grid, Motion, Sampler
from .thorax_shape import EXTENT_MM, Shape, open_axes

MODES = ("diaphragm", "chest", "deep", "drift", "heart")
_SLIDING_LAYER_MM = 2.0


def _ramp(values: Array, start: float, end: float) -> Array:
    """A smooth step from 0 at ``start`` to 1 at ``end``."""
    return 0.5 - 0.5 * np.cos(np.pi * np.clip((values - start) / (end - start), 0, 1))


def _forward_modes(shape: Shape, grid: Grid) -> Array:
    """``[mode, k, j, i, 4]``: how far the tissue now at each place has come, per mm of each weight."""
    r, a, s = open_axes(grid)
    rng = np.random.default_rng([shape.seed, 2])

    def uneven(size: float) -> Array:
        """Regional variation of about this size, over distances of 10 to 20 cm."""
        waves = zip(rng.normal(0, 1 / 75, (4, 3)), rng.uniform(0, 2 * np.pi, 4), strict=True)
        return size / np.sqrt(2) * sum(np.sin(x * r + y * a + z * s + phase) for (x, y, z), phase in waves)

    x, y = r / shape.half_width, a / shape.half_depth
    front = _ramp(y, -1.1, 1.2)
    inner = _ramp(shape.beyond_cavity(r, a), 8, -45)
    low = _ramp(s, shape.apex + 15, shape.right_dome - 25)
    descent = low * (1 - 0.45 * _ramp(s, -70, -260))
    tethered = 1 - 0.45 * np.exp(-(((r - shape.heart[0]) / 50) ** 2)) * _ramp(s, -70, 10)
    belly, ribs = _ramp(s, 50, -130), _ramp(s, -200, -20)
    away = [axis - centre for axis, centre in zip((r, a, s), shape.heart, strict=True)]
    squeeze = -np.exp(0.5 - (away[0] ** 2 + away[1] ** 2 + away[2] ** 2) / (2 * 36**2)) / 36
    modes: list[tuple[Array | float, ...]] = [
        (
            descent * (0.08 * x + inner * (uneven(0.11) - 0.15)),
            0.2 * belly * front + descent * inner * (0.13 + uneven(0.06)),
            -descent * tethered * (1 - 0.16 * y) * (1 + uneven(0.07)),
            0.0,
        ),
        (
            0.45 * x * ribs * (0.4 + 0.6 * front),
            front * ribs * (1 + uneven(0.1)),
            0.35 * front * ribs,
            0.5 * front * ribs,
        ),
        (inner * low * uneven(0.05), inner * low * uneven(0.05), descent * (0.1 * y + uneven(0.08)), 0.04 * front),
        (inner * low * (0.15 + uneven(0.12)), -0.25 * belly * front, low * (0.9 + 0.1 * x + uneven(0.1)), 0.0),
        (inner * squeeze * away[0], inner * squeeze * away[1], squeeze * away[2], 0.0),
    ]
    return np.array([np.stack([np.broadcast_to(part, grid.shape) for part in mode], -1) for mode in modes], np.float32)


class BreathingModel:
    """Maps between the thorax at rest and in a state: a weight in mm for each of ``MODES``, then a bulk shift."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.grid = Grid.around(EXTENT_MM, 8.0, margin_mm=16)
        self._modes = _forward_modes(shape, self.grid)

    def to_rest(self, points: Array, state: Array) -> Array:
        """Where the tissue at ``(..., 3)`` positions rests."""
        points = np.asarray(points, np.float32) - state[len(MODES) :].astype(np.float32)
        travel = self._sampler(state)(points)
        r, a = points[..., 0] - travel[..., 0], points[..., 1] - travel[..., 1]
        return np.stack([r, a, points[..., 2] - self._along_s(travel, self._organ_share(r, a))], -1)

    def from_rest(self, points: Array, states: Array) -> Array:
        """``(states, n, 3)``: where ``(n, 3)`` resting positions are in each state."""
        rest = np.asarray(points, np.float32)
        share = self._organ_share(rest[:, 0], rest[:, 1])
        moved = np.empty((len(states), *rest.shape))
        for state, result in zip(states, moved, strict=True):
            sampler, now = self._sampler(state), rest
            for _ in range(30):  # a contraction, since no mode's gradient is steep
                travel, before = sampler(now), now
                travel[:, 2] = self._along_s(travel, share)
                now = rest + travel[:, :3]
                if np.abs(now - before).max(initial=0) < 0.005:
                    break
            result[:] = now + state[len(MODES) :]
        return moved

    def _sampler(self, state: Array) -> Sampler:
        return Sampler(self.grid, np.tensordot(state[: len(MODES)].astype(np.float32), self._modes, 1))

    def _organ_share(self, r: Array, a: Array) -> Array:
        return np.clip(0.5 - self.shape.beyond_cavity(r, a) / _SLIDING_LAYER_MM, 0, 1)

    @staticmethod
    def _along_s(travel: Array, organ_share: Array) -> Array:
        return travel[..., 3] + organ_share * (travel[..., 2] - travel[..., 3])


@dataclass(frozen=True, eq=False)
class TrueMotion(Motion):
    """The motion between the state in which the reference was taken and another. Its radius is zero."""

    model: BreathingModel
    reference_state: Array
    state: Array

    @property
    def grid(self) -> Grid:
        return self.model.grid.with_spacing(4.0)

    def pull(self, points: Array) -> Array:
        return self._carry(points, self.state, self.reference_state) - np.asarray(points, np.float32)

    def move(self, points: Array) -> Array:
        return self._carry(points, self.reference_state, self.state)

    def radius95(self, points: Array) -> Array:
        return np.zeros(np.shape(points)[:-1], np.float32)

    def _carry(self, points: Array, source: Array, target: Array) -> Array:
        rest = self.model.to_rest(points, source)
        if not target.any():
            return rest
        return self.model.from_rest(rest.reshape(-1, 3), target[None]).reshape(rest.shape).astype(np.float32)
