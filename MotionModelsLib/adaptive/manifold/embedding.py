"""Locally linear embedding of two data sets at once (Baumgartner et al. 2016, section 2)."""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import linear_sum_assignment

from ...geometry import Array

SIGMA, MU, DIMENSIONS = 0.5, 0.25, 3
"""The kernel's width, the weight of the links between data sets, and the size of the embedding (section 4.1)."""
REGULARISATION = 3e-3
"""Added to the diagonal of each local Gram matrix, as a share of its trace."""


def distances(first: Array, second: Array) -> Array:
    """The L2 distance between each row of ``first`` and each row of ``second``."""
    squares = np.einsum("nd,nd->n", first, first)[:, None] + np.einsum("nd,nd->n", second, second)
    return np.sqrt(np.maximum(squares - 2 * first @ second.T, 0), dtype=float)


def reconstruction_cost(vectors: Array) -> Array:
    """``M = (I − W)ᵀ(I − W)`` of equation 1, where each row is rebuilt from the nearest half of the others."""
    count = len(vectors)
    neighbours = (count + 1) // 2
    squares = distances(vectors, vectors) ** 2
    near = np.argsort(squares + np.diag(np.full(count, np.inf)), axis=1, kind="stable")[:, :neighbours]
    to_near = np.take_along_axis(squares, near, 1)
    gram = (to_near[:, :, None] + to_near[:, None, :] - squares[near[:, :, None], near[:, None, :]]) / 2
    gram += (REGULARISATION * to_near.sum(1) + 1e-9)[:, None, None] * np.eye(neighbours)
    weights = np.linalg.solve(gram, np.ones((count, neighbours, 1)))[..., 0]
    residual = np.eye(count)
    np.put_along_axis(residual, near, -weights / weights.sum(1, keepdims=True), 1)
    return residual.T @ residual


def sparse_kernel(apart: Array) -> Array:
    """The similarities of equation 4, kept only along the best one-to-one matching (figure 2)."""
    kernel = np.exp(-((apart / max(apart.mean(), 1e-12)) ** 2) / (2 * SIGMA**2))
    matching = linear_sum_assignment(kernel, maximize=True)
    sparse = np.zeros_like(kernel)
    sparse[matching] = kernel[matching]
    return sparse


def embed_together(first_cost: Array, second_cost: Array, apart: Array) -> tuple[Array, Array]:
    """Aligned coordinates ``(n, DIMENSIONS)`` of two data sets: the minimum of equation 2.

    A coordinate in which matched points have opposite signs is zeroed. One appears when the data varies in fewer
    ways than there are dimensions, and would lead each state to its opposite.
    """
    links = MU * sparse_kernel(apart)
    cost = np.block([[first_cost + np.diag(links.sum(1)), -links], [-links.T, second_cost + np.diag(links.sum(0))]])
    coordinates = eigh(cost, subset_by_index=(1, DIMENSIONS), overwrite_a=True, check_finite=False)[1]
    first, second = np.split(coordinates, [len(first_cost)])
    aligned = np.sum(first * (links @ second), axis=0) > 0
    return first * aligned, second * aligned


def nearest(coordinates: Array, point: Array, count: int) -> tuple[Array, Array]:
    """The nearest rows, nearest first, and their inverse-distance weights (equation 7)."""
    apart = np.linalg.norm(coordinates - point, axis=1)
    rows = np.argsort(apart, kind="stable")[:count]
    similarities = 1 / np.maximum(apart[rows], 1e-12)
    return rows, similarities / similarities.sum()
