"""The prior on the modes: sums of smooth random fields, held as cosine series with unit-variance coefficients.

Each mode is ``plain + mobility × sliding``, and the first also has a fine part. Mobility is how far the first mode
moves tissue along S. It falls sharply where organs slide on the chest wall, so every mode and every component
inherits that edge from the one field that the slices show best.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from ...geometry import Array, Grid
from .tuning import T


def interpolation(grid: Grid, points: Array) -> sparse.csr_array:
    """The matrix that samples values on a grid's nodes trilinearly at ``(n, 3)`` points."""
    last = np.array(grid.size) - 1
    index = np.clip(grid.ras_to_index(points), 0, last)
    corners = np.floor(index + 0.01)[:, None] + np.array(list(product((0, 1), repeat=3)))
    weights = np.prod(np.maximum(1 - np.abs(corners - index[:, None]), 0), -1) * (corners <= last).all(-1)
    weights *= weights > 0.011
    weights /= weights.sum(1, keepdims=True)
    rows, corner = np.nonzero(weights)
    columns = np.ravel_multi_index(tuple(corners[rows, corner].astype(int).T[::-1]), grid.shape)
    entries = weights[rows, corner].astype(np.float32), (rows.astype(np.int32), columns.astype(np.int32))
    return sparse.csr_array(entries, shape=(len(points), int(np.prod(grid.size))))


def _synthesise(coefficients: Array, cosines: Sequence[Array]) -> Array:
    """``(channels, k, j, i)`` coefficients to ``(nodes, channels)`` values. Each product moves one axis to the front."""
    values = coefficients
    for matrix in cosines:
        values = matrix @ values.reshape(-1, matrix.shape[1]).T
    return values.reshape(-1, len(coefficients))


def _analyse(values: Array, cosines: Sequence[Array]) -> Array:
    """The transpose of :func:`_synthesise`."""
    for matrix in reversed(cosines):
        values = values.reshape(len(matrix), -1).T @ matrix
    return values.reshape(-1, *(matrix.shape[1] for matrix in reversed(cosines)))


@dataclass(frozen=True)
class Spectrum:
    """A Matérn field: its length scale, its smoothness, and the shortest wave that is kept."""

    length_mm: float
    smoothness: float
    shortest_mm: float


class Series:
    """One random field for each component of the leading modes, with standard deviations ``sizes[3, modes]`` in mm."""

    def __init__(self, grid: Grid, spectrum: Spectrum, sizes: Array, step: int) -> None:
        extent = np.array(grid.size) * grid.spacing
        counts = np.minimum(np.ceil(2 * extent / spectrum.shortest_mm).astype(int) + 1, grid.size)
        self.components, self.modes = sizes.shape
        self.lattice = Grid(tuple(n // step + (step > 1) for n in grid.size), grid.origin, grid.axes * step)

        def cosines(nodes: Sequence[int], step: int) -> list[Array]:
            return [
                np.cos(np.pi * np.outer(np.arange(n) * step + 0.5, np.arange(count)) / size).astype(np.float32)
                for n, count, size in zip(nodes, counts, grid.size, strict=True)
            ]

        self._dense, self._coarse = cosines(grid.size, 1), cosines(self.lattice.size, step)
        k, j, i = np.ix_(*(np.pi * np.arange(count) / mm for count, mm in zip(counts[::-1], extent[::-1], strict=True)))
        power = (1 + spectrum.length_mm**2 * (i**2 + j**2 + k**2) / (2 * spectrum.smoothness)) ** (
            -spectrum.smoothness - 1.5
        )
        self._waves = (i**2 + j**2 + k**2) * 64
        power /= power.sum()
        power *= 2.0 ** ((i > 0) * 1 + (j > 0) + (k > 0))
        self.scale = (sizes.reshape(-1, 1, 1, 1) * np.sqrt(power)).astype(np.float32)
        self.coefficients = np.zeros_like(self.scale)
        self.envelope: Array | None = None

    def observe(self, cells: Array) -> None:
        """Set the ``(n, 3)`` positions at which :meth:`at_cells` evaluates."""
        self._plain = self._sampling = interpolation(self.lattice, cells)

    def set_envelope(self, on_grid: Array, at_cells: Array) -> None:
        """Multiply the field by a scalar one."""
        self.envelope, self._sampling = on_grid, self._plain.copy()
        self._sampling.data *= np.repeat(at_cells, np.diff(self._plain.indptr))

    def dense(self) -> Array:
        """The field at every node of the model's grid, ``(nodes, 3, modes)``."""
        values = _synthesise(self.scale * self.coefficients, self._dense)
        if self.envelope is not None:
            values *= self.envelope[:, None]
        return values.reshape(-1, self.components, self.modes)

    def penalty(self) -> Array:
        """Twice the prior's penalty, by node and mode."""
        white = _synthesise(self.coefficients, [matrix / np.linalg.norm(matrix, axis=0) for matrix in self._dense])
        white = white.reshape(-1, self.components, self.modes)
        return np.einsum("nck,nck->nk", white, white)

    def at_cells(self, coefficients: Array) -> Array:
        """The field of these coefficients, ``(cells, 3, modes)``."""
        return (self._sampling @ _synthesise(self.scale * coefficients, self._coarse)).reshape(
            -1, self.components, self.modes
        )

    def from_cells(self, values: Array) -> Array:
        """The transpose of :meth:`at_cells`."""
        flat = values[:, -self.components :, : self.modes].reshape(len(values), -1)
        return self.scale * _analyse(self._sampling.T @ flat, self._coarse)

    def stiffness(self, curvature: Array) -> Array:
        """Roughly the data's curvature along each coefficient, from its diagonal ``(cells, 3, modes)``."""
        flat = (
            curvature[:, -self.components :, : self.modes].reshape(len(curvature), -1) * self._sampling.sum(1)[:, None]
        )
        return self.scale**2 * _analyse(self._sampling.T @ flat, [matrix**2 for matrix in self._coarse])


from scipy import ndimage
import cv2


def _laplacian(v):
    out = np.zeros_like(v)
    for axis in range(3):
        d = np.diff(v, axis=axis)
        np.moveaxis(out, axis, 0)[:-1] += np.moveaxis(d, axis, 0)
        np.moveaxis(out, axis, 0)[1:] -= np.moveaxis(d, axis, 0)
    return out


class Travel(Series):
    def __init__(self, grid):
        super().__init__(grid, Spectrum(T.l_tr, T.nu_tr, 2 * T.cell), np.array([[T.s_si]]), 1)
        self.tension = np.zeros(grid.shape, np.float32)

    def retension(self, total, usual):
        v = total.reshape(self.tension.shape) / usual
        bend = ndimage.gaussian_filter(_laplacian(v) ** 2, T.t_blur)
        slope = sum(d**2 for d in np.gradient(v))
        self.tension = (T.tension / usual**2 / (T.t_eps**2 + bend + T.t_slope * slope**2)).astype(np.float32)

    def penalty(self):
        return super().penalty() + (self.tension * _laplacian(self.dense().reshape(self.tension.shape)) ** 2).reshape(
            -1, 1
        )

    def bending(self, coefficients):
        v = _synthesise(self.scale * coefficients, self._dense).reshape(self.tension.shape)
        return self.scale * _analyse(_laplacian(self.tension * _laplacian(v)), self._dense)

    def stiffness(self, curvature):
        lap = sum(
            np.ix_(
                *(2 - 2 * np.cos(np.pi * np.arange(n) / m) for n, m in zip(self.scale.shape[1:], self.tension.shape))
            )
        )
        return super().stiffness(curvature) + (self.scale * lap.astype(np.float32)) ** 2 * _analyse(
            self.tension, [m**2 for m in self._dense]
        )


class Modes:
    """The modes on the model's grid: a fixed ``base`` plus the three series. The last mode's weight is always one."""

    def __init__(self, grid: Grid, base: Array) -> None:
        self.grid, self.base = grid, base.copy()
        count = base.shape[2]
        plain, sliding = np.full((3, count), T.h_plain), np.full((3, count), T.h_env)
        plain *= T.decay ** (np.arange(count) - 1.0)
        sliding *= T.decay ** (np.arange(count) - 1.0)
        plain[:, 0], sliding[:, 0] = [T.s_plain, T.s_plain, 0], [T.s_env, T.s_env, T.env_si]
        plain[:, -1], sliding[:, -1] = T.c_plain, T.c_env
        if T.trend:
            plain[:, -2], sliding[:, -2] = T.c_plain * T.trend, T.c_env * T.trend
        fine = np.full((3, T.nfine), T.h_fine)
        fine[:, 0] = [T.s_fine_o, T.s_fine_o, T.s_fine]
        self.plain = Series(grid, Spectrum(T.l_plain, T.nu, T.wl), plain, 2)
        self.sliding = Series(grid, Spectrum(T.l_env, T.nu, T.wl), sliding, 2)
        self.travel = Travel(grid)
        self.series = (self.plain, self.sliding, self.travel)
        self.sliding.envelope = np.zeros(len(base), np.float32)
        self.values = base.copy()
        self.cost = len(base) / 5000

    @classmethod
    def downwards(cls, grid: Grid, count: int):
        modes = cls(grid, np.zeros((int(np.prod(grid.size)), 3, count), np.float32))
        modes.travel.coefficients[0, 0, 0, 0] = 3 / modes.travel.scale[0, 0, 0, 0]
        modes.update()
        return modes

    def rescale_first(self, factor):
        for series in self.series:
            series.coefficients[:: series.modes] *= factor
        self.values[..., 0] *= factor
        self.base[..., 0] *= factor

    def sample(self, points: Array) -> Array:
        """The modes at ``(n, 3)`` positions, ``(n, 3, modes)``."""
        return (interpolation(self.grid, points) @ self.values.reshape(len(self.values), -1)).reshape(
            len(points), 3, -1
        )

    def sow(self, which):
        shaped = self.sliding.coefficients.reshape(3, -1, *self.sliding.scale.shape[1:])
        rng = np.random.default_rng(0)
        for mode in which:
            shaped[:, mode, :2, :2, :2] = rng.normal(size=(3, 2, 2, 2))
        self.update()

    def observe(self, cells: Array) -> None:
        """Set the ``(n, 3)`` positions at which the slices give evidence."""
        self.sampling = interpolation(self.grid, cells)
        for series in self.series:
            series.observe(cells)

    def update(self) -> None:
        """Recompute ``values``, which is ``(nodes, 3, modes)``, from the coefficients."""
        values = self.plain.dense()
        values += self.sliding.dense()
        values += self.base
        values[:, 2:, :1] += self.travel.dense()
        self.values = values

    def refresh_mobility(self, evidence: Array) -> None:
        """Take mobility from the first mode, scaled to about one where organs move most and cells have evidence."""
        travel = np.abs(self.values[:, 2, 0])
        seen = self.sampling @ travel
        usual = np.quantile(seen[evidence >= np.median(evidence)], 0.95)
        mobility = (np.minimum(travel / max(usual, 1e-3), 1.3) ** T.env_pow).astype(np.float32)
        self.sliding.set_envelope(mobility, self.sampling @ mobility)
        self.travel.retension(self.values[:, 2, 0], max(usual, 1e-3))
        self.update()

    def cost_at_cells(self, evidence: Array) -> Array:
        cost = self.plain.penalty() + self.sliding.penalty()
        cost[:, :1] += self.travel.penalty()

        def blur(v):
            return ndimage.gaussian_filter(v.reshape(*self.grid.shape, -1), (T.cb, T.cb, T.cb, 0)).reshape(len(v), -1)

        total = blur(self.sampling.T @ evidence)
        return evidence[:, None] * (self.sampling @ blur(cost / (total + 1e-3 * total.mean())))
