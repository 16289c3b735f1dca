"""Smooth random fields, held as cosine series whose coefficients have a unit normal prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage, sparse

from ...geometry import Array, Grid

_TENSION = 0.03
_STEEP = 0.06  # slope from node to node, as the same share, past which there is an edge
_FLAT = 0.01  # bending, as a share of the organs' travel, up to which a field counts as smooth


def interpolation(grid: Grid, points: Array) -> sparse.csr_array:
    """The matrix that samples values on a grid's nodes trilinearly at ``(n, 3)`` points.

    Weights of 1% are dropped, so that a point on a node costs one entry.
    """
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
    """``(channels, k, j, i)`` coefficients to ``(nodes, channels)`` values. Each product moves an axis to the front."""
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

    def deviations(self, extent_mm: Array, counts: Array) -> Array:
        """The size ``[k, j, i]`` of each cosine over a box, such that their sum has a variance of about one."""
        k, j, i = np.ix_(*(np.pi * np.arange(n) / mm for n, mm in zip(counts[::-1], extent_mm[::-1], strict=True)))
        power = (1 + self.length_mm**2 * (i**2 + j**2 + k**2) / (2 * self.smoothness)) ** (-self.smoothness - 1.5)
        return np.sqrt(power / power.sum() * 2.0 ** (np.sign(i) + np.sign(j) + np.sign(k)))


class Series:
    """One random field for each of the last components of the first modes, of ``sizes[components, modes]`` in mm.

    For speed, the slices' cells are reached through every ``step``-th node of the grid.
    """

    def __init__(self, grid: Grid, spectrum: Spectrum, sizes: Array, step: int) -> None:
        extent = np.array(grid.size) * grid.spacing
        counts = np.minimum(np.ceil(2 * extent / spectrum.shortest_mm).astype(int) + 1, grid.size)
        nodes = np.array(grid.size) // step + (step > 1)

        def cosines(nodes: Sequence[int] | Array, step: int) -> list[Array]:
            return [
                np.cos(np.pi * np.outer(np.arange(n) * step + 0.5, np.arange(count)) / size).astype(np.float32)
                for n, count, size in zip(nodes, counts, grid.size, strict=True)
            ]

        self._shape, self.part = sizes.shape, np.s_[:, -sizes.shape[0] :, : sizes.shape[1]]
        self._lattice = Grid(tuple(nodes), grid.origin, grid.axes * step)
        self._dense, self._coarse = cosines(grid.size, 1), cosines(nodes, step)
        self.scale = (sizes.reshape(-1, 1, 1, 1) * spectrum.deviations(extent, counts)).astype(np.float32)
        self.coefficients = np.zeros_like(self.scale)
        self._envelope: Array | None = None

    def of_mode(self, mode: int) -> Array:
        """A writable view of one mode's coefficients, ``(components, k, j, i)``."""
        return self.coefficients[mode :: self._shape[1]]

    def loosen(self, mode: int, factor: float) -> None:
        """Scale the prior size of a mode, leaving its field as it is."""
        self.scale[mode :: self._shape[1]] *= factor
        self.of_mode(mode)[:] /= factor

    def observe(self, cells: Array) -> None:
        """Set the ``(n, 3)`` positions at which :meth:`at_cells` evaluates."""
        self._plain = self._sampling = interpolation(self._lattice, cells)

    def set_envelope(self, on_grid: Array, at_cells: Array) -> None:
        """Multiply the field by a scalar one."""
        self._envelope, self._sampling = on_grid, self._plain.copy()
        self._sampling.data *= np.repeat(at_cells, np.diff(self._plain.indptr))

    def dense(self) -> Array:
        """The field at every node of the grid, ``(nodes, components, modes)``."""
        values = _synthesise(self.scale * self.coefficients, self._dense)
        if self._envelope is not None:
            values *= self._envelope[:, None]
        return values.reshape(-1, *self._shape)

    def at_cells(self, coefficients: Array) -> Array:
        """The field of these coefficients, ``(cells, components, modes)``."""
        return (self._sampling @ _synthesise(self.scale * coefficients, self._coarse)).reshape(-1, *self._shape)

    def from_cells(self, values: Array) -> Array:
        """The transpose of :meth:`at_cells`, for values of all components and modes."""
        return self.scale * _analyse(self._sampling.T @ values[self.part].reshape(len(values), -1), self._coarse)

    def restoring(self, coefficients: Array) -> Array:
        """The prior's precision times these coefficients."""
        return coefficients

    def stiffness(self, curvature: Array) -> Array:
        """Roughly the whole curvature along each coefficient, from the data's diagonal ``(cells, 3, modes)``."""
        flat = curvature[self.part].reshape(len(curvature), -1) * self._sampling.sum(1)[:, None]
        return 1 + self.scale**2 * _analyse(self._sampling.T @ flat, [matrix**2 for matrix in self._coarse])

    def penalty(self) -> Array:
        """Twice the prior's penalty on the first mode, node by node."""
        white = _synthesise(self.of_mode(0), [matrix / np.linalg.norm(matrix, axis=0) for matrix in self._dense])
        return np.einsum("nc,nc->n", white, white)


def _laplacian(values: Array) -> Array:
    result = np.zeros_like(values)
    for axis in range(3):
        steps, view = np.moveaxis(np.diff(values, axis=axis), axis, 0), np.moveaxis(result, axis, 0)
        view[:-1] += steps
        view[1:] -= steps
    return result


class TensionedSeries(Series):
    """One scalar field at full resolution that is also held flat, except where it already bends sharply."""

    def __init__(self, grid: Grid, spectrum: Spectrum, size_mm: float) -> None:
        super().__init__(grid, spectrum, np.array([[size_mm]]), 1)
        self._tension = np.zeros(grid.shape, np.float32)

    def retension(self, values: Array, travel_mm: float) -> None:
        """Slacken the tension where ``values`` bends, so that an edge once found stays sharp."""
        bend = ndimage.gaussian_filter(_laplacian(values.reshape(self._tension.shape)) ** 2, 1.0)
        slope = sum(np.square(slope) for slope in np.gradient(values.reshape(bend.shape))) / travel_mm**2
        self._tension = _TENSION / ((_FLAT * travel_mm) ** 2 + bend) / (1 + (slope / _STEEP**2) ** 2)

    def restoring(self, coefficients: Array) -> Array:
        return coefficients + self.scale * _analyse(_laplacian(self._tension * self._bend(coefficients)), self._dense)

    def stiffness(self, curvature: Array) -> Array:
        waves = [np.arange(n) / size for n, size in zip(self.scale.shape[1:], self._tension.shape, strict=True)]
        bend = sum(np.ix_(*((2 - 2 * np.cos(np.pi * wave)).astype(np.float32) for wave in waves)))
        tension = _analyse(self._tension, [matrix**2 for matrix in self._dense])
        return super().stiffness(curvature) + (self.scale * bend) ** 2 * tension

    def penalty(self) -> Array:
        return super().penalty() + (self._tension * self._bend(self.coefficients) ** 2).ravel()

    def _bend(self, coefficients: Array) -> Array:
        return _laplacian(_synthesise(self.scale * coefficients, self._dense).reshape(self._tension.shape))
