"""The weights of one plane's remembered slices, and what those slices then say about the modes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...geometry import Array
from .plane import PAIRS, UNPACK, Memory

_CAUTION = 1.15  # one curvature stands for all of a plane's slices, so steps are kept a little short


@dataclass(frozen=True)
class Evidence:
    """A plane's misfit as a quadratic in the modes at its cells."""

    descent: Array  # (cells, 3, modes): minus the gradient
    curvature: Array  # (cells, 3, 3): that of a typical slice
    moments: Array  # (modes, modes): the sum of the weights' second moments
    bent: Array  # (3 × cells, free modes): the curvature times the modes
    spread: Array  # (free modes, free modes): the covariance of a typical slice's weights
    first: float  # what a typical slice tells of its first weight, as a precision


class Weighing:
    """Refits the slices' free weights to ``modes``, which is ``(cells, 3, modes)``.

    Their prior has each slice's ``expected`` weights as its mean, and the given ``precision``.
    """

    def __init__(self, memories: Sequence[Memory], modes: Array, precision: Array) -> None:
        self._modes, self._precision = modes, precision
        self._phi = phi = np.ascontiguousarray(modes.transpose(1, 2, 0))
        self._curvature = np.stack([memory.curvature for memory in memories], 1)
        self._pull = np.stack([memory.pull for memory in memories], 1)
        count, cells = phi.shape[1:]
        half = np.zeros((len(memories), count, count))
        for packed, (a, b) in zip(self._curvature, PAIRS, strict=True):
            products = (phi[a][:, None] * phi[b]).reshape(-1, cells)
            half += (packed @ products.T).reshape(half.shape) * (0.5 if a == b else 1.0)
        information = half + half.swapaxes(1, 2)
        expected = np.array([np.broadcast_to(memory.expected, count - 1) for memory in memories])
        drive = (self._pull @ phi.swapaxes(1, 2)).sum(0) - information[..., -1]
        self._covariance = np.linalg.inv(information[:, :-1, :-1] + precision)
        self._weights = np.ones((len(memories), count), np.float32)
        self._weights[:, :-1] = np.einsum("tkl,tl->tk", self._covariance, drive[:, :-1] + expected @ precision)
        for memory, weights in zip(memories, self._weights, strict=True):
            memory.weights = weights.copy()

    def evidence(self) -> Evidence:
        """The expected misfit, given the weights and how uncertain they are."""
        weights, phi = self._weights, self._phi
        moments = weights[:, :, None] * weights[:, None]
        moments[:, :-1, :-1] += self._covariance
        descent = weights.T @ self._pull
        for packed, (a, b) in zip(self._curvature, PAIRS, strict=True):
            summed = (moments.reshape(len(weights), -1).T @ packed).reshape(*moments.shape[1:], -1)
            for row, column in {(a, b), (b, a)}:
                descent[row] -= np.einsum("klc,lc->kc", summed, phi[column])
        share = 1 + weights[:, 0] ** 2 / (np.mean(weights[:, 0] ** 2) + 1e-9)
        typical = ((share * (_CAUTION / share.sum())) @ self._curvature)[UNPACK]
        bent = np.einsum("abc,bkc->akc", typical, phi[:, :-1]).transpose(2, 0, 1).reshape(-1, len(self._precision))
        information = bent.T.astype(float) @ self._modes[..., :-1].reshape(bent.shape) + self._precision
        spread = np.linalg.inv(information).astype(np.float32)
        return Evidence(
            descent.transpose(2, 0, 1),
            typical.transpose(2, 0, 1),
            moments.sum(0),
            bent,
            spread,
            float(information[0, 0]),
        )
