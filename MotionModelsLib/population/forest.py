"""Neighbourhood approximation forests (Konukoglu et al. 2013), with the paper's vector features and thresholds."""

from dataclasses import dataclass

import numpy as np

from ..geometry import Array

_THRESHOLDS = 8  # tried per feature
_BAG = 0.65  # the share of the subjects that each tree sees


@dataclass(frozen=True, eq=False)
class _Split:
    """Vectors of ``feature`` that reach the plane ``vector · normal = level`` go to ``beyond``."""

    feature: int
    normal: Array
    level: float
    beyond: "_Split | Array"
    before: "_Split | Array"


class NeighbourhoodForest:
    """Learns which of ``features[subject, feature, 3]`` group subjects that are close under ``distances``.

    Each node tries the square root of the number of features. A threshold is the vector halfway between two
    subjects', and the rest are compared with it along the line through those two. No leaf has under ``leaf_size``
    subjects.
    ``frequency`` is the share of all nodes that chose each feature.
    """

    def __init__(
        self, features: Array, distances: Array, *, trees: int = 500, leaf_size: int = 3, seed: int = 0
    ) -> None:
        self._features = np.ascontiguousarray(features.swapaxes(0, 1), np.float32)
        self._distances, self._leaf_size = distances.astype(np.float32), leaf_size
        self._rng, self._counts = np.random.default_rng(seed), np.zeros(len(self._features))
        seen = max(round(_BAG * len(features)), 2 * leaf_size)
        self._trees = [self._grow(self._rng.permutation(len(features))[:seen]) for _ in range(trees)]
        self.frequency = self._counts / max(self._counts.sum(), 1)

    def affinity(self, features: Array) -> Array:
        """For each subject, the number of trees in which it shares a leaf with these ``[feature, 3]`` vectors."""
        counts = np.zeros(len(self._distances))
        for node in self._trees:
            while isinstance(node, _Split):
                node = node.beyond if features[node.feature] @ node.normal >= node.level else node.before
            counts[node] += 1
        return counts

    def _grow(self, members: Array) -> _Split | Array:
        count, total = len(members), len(self._features)
        if count < 2 * self._leaf_size:
            return members
        tried = self._rng.choice(total, round(total**0.5), replace=False)
        vectors = self._features[tried[:, None], members]
        ones = self._rng.permutation(count)[:_THRESHOLDS]
        others = (ones + self._rng.integers(1, count, len(ones))) % count
        normals = vectors[:, ones] - vectors[:, others]
        levels = np.einsum("ftc,ftc->ft", normals, vectors[:, ones] - normals / 2)
        sides = normals @ vectors.swapaxes(1, 2) >= levels[..., None]
        gains = self._gains(sides.reshape(-1, count).astype(np.float32), members)
        if gains.max() <= 0:
            return members
        best = np.unravel_index(gains.argmax(), sides.shape[:2])
        side, feature = sides[best], int(tried[best[0]])
        self._counts[feature] += 1
        branches = self._grow(members[side]), self._grow(members[~side])
        return _Split(feature, normals[best].copy(), float(levels[best]), *branches)

    def _gains(self, sides: Array, members: Array) -> Array:
        """By how much each split lowers the mean distance within a group, weighted by the groups' sizes."""
        distances, count = self._distances[members[:, None], members], len(members)
        sizes, total = sides.sum(1), distances.sum()
        beyond = np.einsum("sn,sn->s", sides @ distances, sides)
        before = total - 2 * sides @ distances.sum(1) + beyond
        gains = total / count - beyond / np.maximum(sizes, 1) - before / np.maximum(count - sizes, 1)
        return np.where(np.minimum(sizes, count - sizes) >= self._leaf_size, gains, -1)
