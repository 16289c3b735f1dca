"""One Gauss-Newton step on the modes, with each slice's weights marginalised.

Eliminating the weights leaves a problem in the modes alone (variable projection), so that a step can rescale or
remix a whole plane at once. That is what ties the planes to one shared motion; alternating between weights and modes
would take hundreds of steps to do it.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from ...geometry import Array
from .modes import Modes
from .weighing import Evidence

_ITERATIONS = 16


class NormalEquations:
    """The step's linear system, in the coefficients of all series laid end to end.

    With ``balance``, the prior shapes the first mode but does not shrink it. Its weights would grow to make up for
    that, by more in planes whose motion is more intricate, and the planes would no longer agree on depth.
    """

    def __init__(self, modes: Modes, planes: Sequence[Evidence], *, balance: bool) -> None:
        self._series, self._planes = modes.series, planes
        self._cuts = np.cumsum([series.scale.size for series in self._series[:-1]])
        self._rows = [slice(*ends) for ends in pairwise(np.cumsum([0, *(len(plane.bent) for plane in planes)]))]
        blocks = np.concatenate([plane.curvature for plane in planes])
        columns = np.tile(np.arange(3 * len(blocks), dtype=np.int32).reshape(-1, 3), 3).ravel()
        self._curvature = sparse.csr_array((blocks.ravel(), columns, np.arange(0, blocks.size + 1, 3, dtype=np.int32)))
        diagonal = np.concatenate([np.einsum("caa,kk->cak", plane.curvature, plane.moments) for plane in planes])
        self.stiffness = np.concatenate([series.stiffness(diagonal).ravel() for series in self._series])
        descent = np.ascontiguousarray(np.concatenate([plane.descent for plane in planes]))
        if balance:
            penalty = modes.penalty_at_cells(np.sqrt(np.einsum("caa->c", blocks)))
            for plane, rows in zip(planes, self._rows, strict=True):
                force = penalty[rows.start // 3 : rows.stop // 3].sum() / plane.first
                descent.reshape(-1, descent.shape[2])[rows, 0] += force * plane.bent[:, 0]
        self.descent = self._gather(descent, [-series.coefficients for series in self._series])

    def split(self, vector: Array) -> list[Array]:
        """Each series' part of a vector."""
        return [part.reshape(s.scale.shape) for part, s in zip(np.split(vector, self._cuts), self._series, strict=True)]

    def times(self, vector: Array) -> Array:
        """The system's matrix times a vector."""
        parts = self.split(vector)
        change = self._series[0].at_cells(parts[0])
        for series, part in zip(self._series[1:], parts[1:], strict=True):
            change[series.part] += series.at_cells(part)
        flat = change.reshape(-1, change.shape[2])
        force = self._curvature @ flat
        for plane, rows in zip(self._planes, self._rows, strict=True):
            absorbed = plane.bent @ (plane.spread @ (plane.bent.T @ flat[rows]))  # by the weights
            np.matmul(force[rows] - absorbed, plane.moments, out=flat[rows])
        return self._gather(change, parts)

    def _gather(self, at_cells: Array, parts: Sequence[Array]) -> Array:
        both = zip(self._series, parts, strict=True)
        return np.concatenate([(series.from_cells(at_cells) + series.restoring(part)).ravel() for series, part in both])


def improve(modes: Modes, planes: Sequence[Evidence], *, balance: bool) -> Iterator[None]:
    """Take the step by conjugate gradients, pausing after each iteration so that a slice can be served."""
    system = NormalEquations(modes, planes, balance=balance)
    yield
    residual, step = system.descent.copy(), np.zeros_like(system.descent)
    direction = residual / system.stiffness
    size = residual @ direction
    for _ in range(_ITERATIONS):
        pushed = system.times(direction)
        if not (curvature := direction @ pushed) > 1e-12:
            break
        step += size / curvature * direction
        residual -= size / curvature * pushed
        eased = residual / system.stiffness
        size, previous = residual @ eased, size
        direction = eased + (size / previous) * direction
        yield
    for series, part in zip(modes.series, system.split(step), strict=True):
        series.coefficients += part
    modes.update()
