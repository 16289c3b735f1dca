"""The paper's methods: choose some subjects, and pool their motion with every surrogate scaled to one range."""

import numpy as np

from ..geometry import Array
from .correspondence import least_squares, powers
from .forest import NeighbourhoodForest
from .population import Population
from .prediction import Prediction

_CLUSTERS, _GRAPH_NEIGHBOURS = 6, 3


def predict_from_neighbours(population: Population, shape: Array, method: str, count: int = 3) -> Prediction:
    """``average`` takes everyone, ``cluster`` one cluster, and ``naf`` and ``anatomy`` the ``count`` nearest."""
    weights, frequency = np.ones(len(population)), None
    if method == "cluster":
        weights = _cluster(population, shape).astype(float)
    elif method != "average":
        distances = population.motion_distances if method == "naf" else population.anatomy_distances
        forest = NeighbourhoodForest(population.shapes[:, population.within], distances)
        weights = forest.affinity(shape[population.within])
        weights[np.argsort(-weights, kind="stable")[count:]] = 0
        frequency = np.zeros(population.grid.shape, np.float32)
        frequency[population.within] = forest.frequency
    chosen = np.flatnonzero(weights)
    coefficients = np.einsum("...ab,t...b->t...a", population.jacobian(shape), _pooled(population, chosen))
    range_mm = float(population.ranges_mm[chosen].mean())
    errors, depths_mm = _blind_errors(population, len(chosen)) / range_mm, np.full(len(population), range_mm)
    return Prediction(coefficients, range_mm, range_mm, True, weights / weights.sum(), errors, depths_mm, frequency)


def _pooled(population: Population, chosen: Array) -> Array:
    """One polynomial through the chosen subjects' motion at all of their dynamics."""
    shares = [population.shares[n] for n in chosen]
    fits = np.split(least_squares(np.concatenate(shares)), np.cumsum([len(each) for each in shares])[:-1], axis=1)
    pooled = np.zeros_like(population.transported[0])
    for n, fit, own in zip(chosen, fits, shares, strict=True):
        pooled += np.tensordot((fit @ powers(own)).astype(np.float32), population.transported[n], 1)
    return pooled


def _blind_errors(population: Population, count: int) -> Array:
    """Each subject's full breath against the mean of ``count`` others chosen blindly, which any choice should beat."""
    full = population.transported[:, 1:].sum(1)
    count = min(count, len(full) - 1)
    others = sum(np.roll(np.eye(len(full), dtype=np.float32), step, axis=1) for step in range(1, count + 1))
    return np.tensordot(others / count, full, 1) - full


def _cluster(population: Population, shape: Array) -> Array:
    """PERCLUST: which subjects are in the motion cluster that a random forest predicts from affine shape."""
    from sklearn.cluster import spectral_clustering
    from sklearn.ensemble import RandomForestClassifier

    count, clusters = len(population), min(_CLUSTERS, len(population) // 3)
    if clusters < 2:
        return np.ones(count, bool)
    graph = np.zeros((count, count))
    np.put_along_axis(graph, np.argsort(population.motion_distances, axis=1)[:, : _GRAPH_NEIGHBOURS + 1], 1, axis=1)
    labels = spectral_clustering(np.maximum(graph, graph.T) + 1e-4, n_clusters=clusters, random_state=0)
    points = population.grid.points()[population.within]
    fit = np.linalg.pinv(points - points.mean(0))
    known, new = ((fit @ each[..., population.within, :]).reshape(-1, 9) for each in (population.shapes, shape))
    forest = RandomForestClassifier(500, criterion="entropy", min_samples_leaf=3, max_features="sqrt", random_state=0)
    return labels == forest.fit(known, labels).predict(new)[0]
