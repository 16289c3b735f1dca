"""One Gauss-Newton step on the modes, with each slice's weights marginalised.

A slice's weights have a unit normal prior. Eliminating them leaves a problem in the modes alone (variable
projection), so that a step can rescale or remix a whole plane at once. Alternating between weights and modes would
take hundreds of steps to do that, and it is what ties the planes to one shared motion.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...geometry import Array
from .plane import PAIRS, UNPACK, Memory
from .smoothness import Modes
from .tuning import T


@dataclass(frozen=True)
class Evidence:
    """What one plane's slices say about the modes at its cells."""

    descent: Array  # (cells, 3, modes): minus the gradient of the misfit
    curvature: Array  # (cells, 3, 3): that of a typical slice
    moments: Array  # (modes, modes): the sum of the weights' second moments
    bent: Array  # (3 × cells, free modes): curvature times modes
    spread: Array  # (free modes, free modes): the covariance of a typical slice's weights
    own: Array


def weigh(memories: Sequence[Memory], modes: Array, precision: Array, summed=True) -> Evidence:
    """Refit the slices' first ``free`` weights to ``(cells, 3, modes)``, and sum up their evidence."""
    phi = np.ascontiguousarray(modes.transpose(1, 2, 0))
    (count, cells), free = phi.shape[1:], len(precision)
    curvature = np.stack([memory.curvature for memory in memories], 1)
    pull = np.stack([memory.pull for memory in memories], 1)
    half = np.zeros((len(memories), count * count), np.float32)
    for packed, (a, b) in zip(curvature, PAIRS, strict=True):
        half += (packed @ (phi[a][:, None] * phi[b]).reshape(-1, cells).T) * (0.5 if a == b else 1.0)
    information = half.reshape(-1, count, count).astype(float)
    information = information + information.swapaxes(1, 2)
    weights = np.array([memory.weights for memory in memories], float)
    drive = (pull @ phi.swapaxes(1, 2)).sum(0) - np.einsum("tkl,tl->tk", information[..., free:], weights[:, free:])
    covariance = np.linalg.inv(information[:, :free, :free] + precision)
    weights[:, :free] = np.einsum(
        "tkl,tl->tk", covariance, drive[:, :free] + [m.expected * np.ones(free) for m in memories] @ precision
    )
    for memory, fitted in zip(memories, weights.astype(np.float32), strict=True):
        memory.weights = fitted
    if not summed:
        return None
    moments = weights[:, :, None] * weights[:, None]
    moments[:, :free, :free] += covariance
    descent = weights.T.astype(np.float32) @ pull
    for packed, (a, b) in zip(curvature, PAIRS, strict=True):
        summed = (moments.reshape(len(memories), -1).T.astype(np.float32) @ packed).reshape(count, count, cells)
        for row, column in {(a, b), (b, a)}:
            descent[row] -= np.einsum("klc,lc->kc", summed, phi[column])
    share = 1 + weights[:, 0] ** 2 / max(np.mean(weights[:, 0] ** 2), 1e-9)
    typical = ((share * (T.safety / share.sum())).astype(np.float32) @ curvature)[UNPACK]
    bent = np.einsum("abc,bkc->akc", typical, phi[:, :free]).transpose(2, 0, 1).reshape(-1, free)
    spread = np.linalg.inv(bent.T.astype(float) @ modes[..., :free].reshape(-1, free) + precision)
    return Evidence(
        descent.transpose(2, 0, 1),
        typical.transpose(2, 0, 1),
        moments.sum(0).astype(np.float32),
        bent,
        (T.proj * spread).astype(np.float32),
        np.einsum("nk,nk->k", bent, modes[..., :free].reshape(-1, free)) + 1,
    )


class _NormalEquations:
    """The Gauss-Newton system in the coefficients of all series, laid end to end."""

    def __init__(self, modes: Modes, planes: Sequence[Evidence], balance: bool) -> None:
        self._series, self._planes = modes.series, planes
        self._ends = np.cumsum([0, *(3 * len(plane.curvature) for plane in planes)])
        blocks = np.concatenate([plane.curvature for plane in planes])
        columns = np.tile(np.arange(3 * len(blocks), dtype=np.int32).reshape(-1, 3), 3).ravel()
        self._curvature = sparse.csr_array((blocks.ravel(), columns, np.arange(0, blocks.size + 1, 3, dtype=np.int32)))
        diagonal = np.concatenate([np.einsum("caa,kk->cak", plane.curvature, plane.moments) for plane in planes])
        self.easing = (1 + np.concatenate([series.stiffness(diagonal).ravel() for series in self._series])) ** -T.gamma
        cost = modes.cost_at_cells(np.einsum("caa->c", blocks) ** T.ep)
        descent = []
        for plane, start, end in zip(planes, self._ends // 3, self._ends[1:] // 3, strict=False):
            free = plane.bent.shape[1]
            force = cost[start:end, :free].sum(0) / plane.own
            force[0] *= T.cancel * balance
            force[1:] *= T.cancel_h
            d = plane.descent.copy()
            d[..., :free] += (plane.bent * force).reshape(-1, 3, free)
            descent.append(d)
        self.descent = self._from_cells(np.concatenate(descent).astype(np.float32))
        self._travel = modes.travel
        self.descent[-modes.travel.scale.size :] -= modes.travel.bending(modes.travel.coefficients).ravel()
        self.descent -= np.concatenate([series.coefficients.ravel() for series in self._series])

    def split(self, vector: Array) -> list[Array]:
        """Each series' part of a vector."""
        parts = np.split(vector, np.cumsum([series.scale.size for series in self._series[:-1]]))
        return [part.reshape(series.scale.shape) for part, series in zip(parts, self._series, strict=True)]

    def times(self, vector: Array) -> Array:
        """The system's matrix times a vector."""
        change, *others = (series.at_cells(part) for series, part in zip(self._series, self.split(vector), strict=True))
        for other in others:
            change[:, 3 - other.shape[1] :, : other.shape[2]] += other
        flat = change.reshape(-1, change.shape[2])
        force = self._curvature @ flat
        for plane, start, end in zip(self._planes, self._ends, self._ends[1:], strict=False):
            along = plane.bent.T @ flat[start:end]
            taken = plane.spread @ along
            absorbed = plane.bent @ taken
            np.matmul(force[start:end] - absorbed, plane.moments, out=flat[start:end])
        out = self._from_cells(change) + vector
        out[-self._travel.scale.size :] += self._travel.bending(self.split(vector)[-1]).ravel()
        return out

    def _from_cells(self, values: Array) -> Array:
        return np.concatenate([series.from_cells(values).ravel() for series in self._series])


def improve(modes: Modes, planes: Sequence[Evidence], iterations: int, balance: bool) -> Generator[None, None, None]:
    """Take the step by conjugate gradients, pausing after each iteration so that a slice can be served."""
    system = _NormalEquations(modes, planes, balance)
    yield
    residual, step = system.descent, np.zeros_like(system.descent)
    direction = system.easing * residual
    size = residual @ direction
    for _ in range(iterations):
        if not size > 1e-12:
            break
        pushed = system.times(direction)
        length = size / (direction @ pushed)
        step += length * direction
        residual -= length * pushed
        eased = system.easing * residual
        size, previous = residual @ eased, size
        direction = eased + (size / previous) * direction
        yield
    for series, part in zip(modes.series, system.split(step), strict=True):
        series.coefficients += part
    modes.update()
