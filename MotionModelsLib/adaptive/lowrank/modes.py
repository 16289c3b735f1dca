"""The modes and their prior.

The first mode's motion along S, its travel, is a field of its own at full resolution. Everything else is
``plain + mobility × sliding``: two smooth fields, one of them scaled by the travel. Travel falls sharply where organs
slide on the chest wall, so every mode and component inherits that edge from the field that slices show best.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import ndimage

from ...errors import InputError
from ...geometry import Array, Grid
from .anatomy import largest_family
from .plane import CELL_MM
from .series import Series, Spectrum, TensionedSeries, interpolation

FREE = 5
"""How many weights each slice sets. One more mode, the offset from the reference, always has the weight one."""

_SMOOTH = Spectrum(length_mm=60.0, smoothness=2.0, shortest_mm=60.0)
_TRAVEL = Spectrum(length_mm=60.0, smoothness=1.0, shortest_mm=2 * CELL_MM)
_TRAVEL_MM = 8.0
_PLAIN_MM = (0.7, 0.03, 0.1)  # prior sizes of the first mode, of each minor one, and of the offset
_SLIDING_MM = (0.7, 0.15, 0.15)
_AT_REFERENCE_MM, _LOOSEST = 0.6, 5.0
_LEAST_TRAVEL_MM = 1.0
_DEAD_MM = 0.01
_REACH_MM = 48.0  # to each side of a lone plane
_MOST_NODES = 1_000_000


def model_grid(planes: Sequence[Grid], others: Sequence[Grid]) -> Grid:
    """A grid around the planes and other grids, whose nodes are the cells of the largest family of planes."""
    family = [planes[n] for n in largest_family(planes)]
    first = family[0].with_spacing(CELL_MM)
    gap = abs(np.median(np.diff([plane.origin @ first.normal for plane in family]))) if len(family) > 1 else CELL_MM
    gap *= 2.0 ** np.round(np.log2(CELL_MM / gap))
    frame = Grid((1, 1, 1), first.origin, np.c_[first.axes[:, :2], first.normal * gap])
    index = frame.ras_to_index(np.concatenate([grid.corners() for grid in (*planes, *others)]))
    low, high = np.floor(index.min(0) + 0.01), np.ceil(index.max(0) - 0.01)
    margin = np.ceil(np.maximum(_REACH_MM / frame.spacing - (high - low) / 2, 0))
    size = high - low + 2 * margin + 1
    if size.prod() > _MOST_NODES:
        span = " × ".join(f"{mm:.0f}" for mm in size * frame.spacing)
        raise InputError(f"the slices and reference span {span} mm; the limit is the volume of an 800 mm cube")
    return Grid(tuple(size), frame.index_to_ras(low - margin), frame.axes)


def _sizes(first: float, minor: float, offset: float) -> Array:
    sizes = np.tile([first, *[minor] * (FREE - 1), offset], (3, 1))
    sizes[2, 0] = 0  # that is the travel
    return sizes


class Modes:
    """``values[node, component, mode]`` in RAS mm: a fixed ``base`` plus three series that learning sets.

    ``apart_mm`` is how far exhale lies from the reference.
    """

    def __init__(self, grid: Grid, base: Array) -> None:
        self.grid, self._base, self.values = grid, base.copy(), base.copy()
        self._plain = Series(grid, _SMOOTH, _sizes(*_PLAIN_MM), 2)
        self._sliding = Series(grid, _SMOOTH, _sizes(*_SLIDING_MM), 2)
        self._travel = TensionedSeries(grid, _TRAVEL, _TRAVEL_MM)
        self.series = (self._plain, self._sliding, self._travel)
        self._looseness, self.apart_mm = 1.0, 0.0

    @classmethod
    def still(cls, grid: Grid) -> Self:
        """Modes that know no motion yet."""
        return cls(grid, np.zeros((int(np.prod(grid.size)), 3, FREE + 1), np.float32))

    def sample(self, points: Array) -> Array:
        """The modes at ``(..., 3)`` positions, ``(n, 3, modes)``."""
        flat = interpolation(self.grid, points.reshape(-1, 3)) @ self.values.reshape(len(self.values), -1)
        return flat.reshape(-1, *self.values.shape[1:])

    def observe(self, cells: Array) -> None:
        """Set the ``(n, 3)`` positions at which the slices give evidence."""
        self._sampling = interpolation(self.grid, cells)
        for series in self.series:
            series.observe(cells)

    def update(self) -> None:
        """Recompute the values from the coefficients."""
        values = self._base.copy()
        for series in self.series:
            values[series.part] += series.dense()
        self.values = values

    def rescale_first(self, factor: float) -> None:
        """Make the first mode larger, for weights that are made smaller."""
        for array in (self.values[..., 0], self._base[..., 0], *(series.of_mode(0) for series in self.series)):
            array *= factor

    def refresh(self, evidence: Array, exhale: Array, seed: int | None) -> None:
        """Take mobility from the travel, which is judged where cells have ``evidence``.

        The further the weights of ``exhale`` put tissue from the reference, the freer the offset is.
        A mode of zero would never learn. A travel that has faded restarts as a plain shift and, given a ``seed``, a
        minor mode as a random one that is smooth enough to mean the same in every plane.
        """
        shown = evidence >= np.median(evidence)
        seen = (self._sampling @ self.values.reshape(len(self.values), -1))[shown].reshape(-1, 3, FREE + 1)
        travel, travel_mm = self.values[:, 2, 0], float(np.quantile(np.abs(seen[:, 2, 0]), 0.95))
        if travel_mm < _LEAST_TRAVEL_MM:
            self._travel.coefficients.flat[0] += 3 * _LEAST_TRAVEL_MM / self._travel.scale.flat[0]
            travel, travel_mm = travel + 3 * _LEAST_TRAVEL_MM, travel_mm + 3 * _LEAST_TRAVEL_MM
        for mode in range(1, FREE):
            if seed is not None and np.abs(seen[..., mode]).mean() < _DEAD_MM:
                self._sliding.of_mode(mode)[:, :2, :2, :2] = np.random.default_rng([seed, mode]).normal(
                    size=(3, 2, 2, 2)
                )
        self.apart_mm = float(np.sqrt(np.square(seen @ exhale).sum(1).mean()))
        looseness = min(max(self.apart_mm / _AT_REFERENCE_MM, 1.0), _LOOSEST)
        for series in (self._plain, self._sliding):
            series.loosen(FREE, looseness / self._looseness)
        self._looseness = looseness
        mobility = np.minimum(np.abs(travel) / travel_mm, 1.3)
        self._sliding.set_envelope(mobility, self._sampling @ mobility)
        self._travel.retension(travel, travel_mm)
        self.update()

    def penalty_at_cells(self, evidence: Array) -> Array:
        """Twice the prior's penalty on the first mode, shared out among nearby cells by their ``evidence``."""

        def blur(values: Array) -> Array:
            return ndimage.gaussian_filter(values.reshape(self.grid.shape), 1.0).ravel()

        penalty, total = np.sum([series.penalty() for series in self.series], 0), blur(self._sampling.T @ evidence)
        return evidence * (self._sampling @ blur(penalty / (total + 1e-3 * total.mean() + 1e-20)))
