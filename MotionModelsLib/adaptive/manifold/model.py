"""The network of overlapping groups that is the motion model, and the propagation through it (section 3.3)."""

from collections import deque
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ...geometry import Array
from .embedding import distances, embed_together, nearest, reconstruction_cost
from .layout import crossing
from .planes import Comparison, Plane

KAPPA = 3
"""How many fields of a plane are blended into its estimate."""
CAPACITY = 64
"""The most fields that a plane keeps."""

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class History:
    """A plane's fields, oldest first, with their vectors at its probes and their LLE cost matrix."""

    fields: Array
    vectors: Array
    cost: Array

    @classmethod
    def of(cls, fields: Array, vectors: Array) -> Self:
        """The history of these fields."""
        return cls(fields, vectors, reconstruction_cost(vectors))

    def dispensable(self) -> int:
        """The older of the two most alike fields. States unlike any other, as the extremes of breathing are, stay."""
        apart = distances(self.vectors, self.vectors)
        apart[np.tril_indices(len(apart))] = np.inf
        return int(apart.min(1).argmin())


@dataclass(frozen=True, eq=False)
class Group:
    """Two planes' fields as their comparison reads them, and their aligned coordinates."""

    readings: tuple[list[Array], list[Array]]
    coordinates: tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Model:
    """The planes of the stack in order, then the crossing plane if there is one. A model never changes."""

    planes: list[Plane]
    comparisons: dict[Pair, Comparison]
    histories: list[History]
    groups: dict[Pair, Group]

    @classmethod
    def form(cls, planes: list[Plane], stacked: int, fields: list[Array]) -> Self:
        """Group each of the first ``stacked`` planes with its neighbours and with the crossing plane (figure 3)."""
        comparisons = {
            (index, stacked): Comparison.of_crossing(planes[index], other)
            for other in planes[stacked:]
            for index in range(stacked)
            if len(crossing(planes[index].grid, other.grid))
        }
        comparisons |= {(p, q): Comparison.of_neighbours(planes[p], planes[q]) for p, q in pairwise(range(stacked))}
        histories = [History.of(own, plane.vectors(own)) for plane, own in zip(planes, fields, strict=True)]
        groups = {
            (p, q): _embed(histories[p], histories[q], (comparison.read(0, fields[p]), comparison.read(1, fields[q])))
            for (p, q), comparison in comparisons.items()
        }
        return cls(planes, comparisons, histories, groups)

    def adding(self, index: int, field: Array) -> Self:
        """The model with a new field as its plane's last, and that plane's groups embedded again (section 3.3.2)."""
        old, row = self.histories[index], field[None]
        kept = np.arange(len(old.fields))
        if len(kept) >= CAPACITY:
            kept = np.delete(kept, old.dispensable())
        histories, groups = list(self.histories), dict(self.groups)
        histories[index] = History.of(
            np.concatenate([old.fields[kept], row]),
            np.concatenate([old.vectors[kept], self.planes[index].vectors(row)]),
        )
        for pair in (pair for pair in groups if index in pair):
            side, readings = pair.index(index), list(groups[pair].readings)
            views = zip(readings[side], self.comparisons[pair].read(side, row), strict=True)
            readings[side] = [np.concatenate([before[kept], new]) for before, new in views]
            groups[pair] = _embed(histories[pair[0]], histories[pair[1]], (readings[0], readings[1]))
        return replace(self, histories=histories, groups=groups)

    def propagate(self, index: int) -> list[tuple[Array, Array]]:
        """For every plane, the rows of its history that match the last field of plane ``index``, and their weights.

        The search is breadth first, so it takes the fewest groups; between equal paths it goes through the crossing
        plane. Only the nearest field is carried on to the next group (figure 5).
        """
        found = {index: (np.array([len(self.histories[index].fields) - 1]), np.ones(1))}
        pending = deque([index])
        while pending:
            source = pending.popleft()
            for pair, group in self.groups.items():
                if source in pair and (target := sum(pair) - source) not in found:
                    side = pair.index(source)
                    point = group.coordinates[side][found[source][0][0]]
                    found[target] = nearest(group.coordinates[1 - side], point, KAPPA)
                    pending.append(target)
        return [found[plane] for plane in range(len(self.planes))]


def _embed(first: History, second: History, readings: tuple[list[Array], list[Array]]) -> Group:
    return Group(readings, embed_together(first.cost, second.cost, Comparison.between(*readings)))
