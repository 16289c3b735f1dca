"""What keeps a deformation plausible: the energy of straining it, and the repair of folds."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import fft, ndimage

from ..geometry import Array, Field, Grid
from ..geometry.folding import least_ratio
from .separable import along_axes, transposed

AnyField = TypeVar("AnyField", bound=Field)
_SMALLEST_VOLUME_RATIO = 0.1
_CELLS = np.s_[..., :-1, :-1, :-1]
_EDGES = [(np.s_[..., :-1], np.s_[..., 1:]), (np.s_[..., :-1, :], np.s_[..., 1:, :]), (np.s_[:, :-1], np.s_[:, 1:])]


@dataclass(frozen=True)
class Material:
    """``stiffness`` weighs the mean squared strain against a correlation of at most 1.

    Strain beyond ``yield_strain`` costs only logarithmically, which lets organs slide. Change of volume never
    yields, and costs ``bulk`` times as much. Features shorter than ``bending_mm`` also pay for their curvature.
    """

    stiffness: float
    yield_strain: float = 10.0
    bulk: float = 0.0
    bending_mm: float = 0.0


class Elasticity:
    """The energy of ``[3, k, j, i]`` RAS vectors on a lattice of nodes, per ``volume_mm3`` of image."""

    def __init__(self, nodes: Grid, material: Material, volume_mm3: float, data_curvature: float) -> None:
        self._material, self._steps = material, nodes.spacing.tolist()
        self._directions = nodes.directions.T.astype(np.float32)
        self._weight = float(material.stiffness * np.prod(nodes.spacing) / volume_mm3)
        self._to_cosines = [fft.dct(np.eye(n, dtype=np.float32), axis=0, norm="ortho") for n in nodes.size]
        self._from_cosines = transposed(self._to_cosines)
        i, j, k = (
            (2 * np.sin(np.pi * np.arange(n) / (2 * n)) / step) ** 2
            for n, step in zip(nodes.size, self._steps, strict=True)
        )
        wave = k[:, None, None] + j[:, None] + i
        curvature = data_curvature + material.stiffness * (wave + (material.bending_mm * wave) ** 2)
        self._compliance = (1 / curvature).astype(np.float32)

    def __call__(self, vectors: Array) -> tuple[float, Array]:
        """The energy and its gradient."""
        material, gradient = self._material, np.zeros_like(vectors)
        strains = np.zeros((3, *vectors.shape), vectors.dtype)
        for strain, (behind, ahead), step in zip(strains, _EDGES, self._steps, strict=True):
            strain[behind] = (vectors[ahead] - vectors[behind]) / step
        excess = np.einsum("ac...,ac...->...", strains, strains) / material.yield_strain**2
        swelling = np.zeros_like(excess)
        swelling[_CELLS] = np.tensordot(self._directions, strains, 2)[_CELLS]
        energy = material.yield_strain**2 * np.log1p(excess).sum(dtype=float)
        energy += material.bulk * float(np.vdot(swelling, swelling))
        stresses = strains / (1 + excess) + np.multiply.outer(material.bulk * self._directions, swelling)
        for stress, (behind, ahead), step in zip(stresses, _EDGES, self._steps, strict=True):
            force = stress[behind] / step
            gradient[behind] -= force
            gradient[ahead] += force
        if material.bending_mm:
            energy += self._bend(vectors, gradient)
        return self._weight * energy, 2 * self._weight * gradient

    def precondition(self, gradient: Array) -> Array:
        """Divides by the whole cost's rough curvature, which is diagonal in a cosine basis."""
        return along_axes(along_axes(gradient, self._to_cosines) * self._compliance, self._from_cosines)

    def _bend(self, vectors: Array, gradient: Array) -> float:
        """The energy of curvature along each axis. Half its derivative is added to ``gradient``."""
        energy = 0.0
        for axis, step in zip((3, 2, 1), self._steps, strict=True):
            second = np.diff(np.eye(vectors.shape[axis], dtype=np.float32), 2, axis=0)
            stiffness = second.T @ second * (self._material.bending_mm / step**2) ** 2
            force = np.moveaxis(np.moveaxis(vectors, axis, -1) @ stiffness, -1, axis)
            energy += float((force * vectors).sum(dtype=float))
            gradient += force
        return energy


def unfolded(field: AnyField) -> AnyField:
    """The field, smoothed wherever a corner of a cell would be crushed or turned inside out."""
    vectors, attempts = field.vectors, 0
    while (crushed := _crushed(field.grid, vectors)).any():
        nearby = ndimage.maximum_filter(crushed, 2 + 2 * (attempts // 8))[..., None]
        vectors = np.where(nearby, (vectors + ndimage.uniform_filter(vectors, (3, 3, 3, 1))) / 2, vectors)
        attempts += 1
    return type(field)(field.grid, vectors)


def _crushed(grid: Grid, vectors: Array) -> Array:
    """Marks the first node of each cell whose Jacobian is too small at any of its eight corners."""
    moved = np.ascontiguousarray(np.moveaxis(vectors @ grid.inverse_axes.T.astype(np.float32), -1, 0))
    return np.pad(least_ratio(moved + np.indices(grid.shape, np.float32)[::-1]) < _SMALLEST_VOLUME_RATIO, (0, 1))
