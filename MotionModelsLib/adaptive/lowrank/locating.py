"""The latency path: a slice's weights from a few Gauss-Newton steps on its most telling samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...geometry import Array, Frame
from .appearance import thumbnail
from .plane import Memory, Plane
from .weighing import Weighing

_SAMPLES = 1200
_MOST_STEPS, _SETTLED_MM = 14, 0.15
_OUTLIER = 3.0  # residuals of this many deviations count half


@dataclass(frozen=True)
class Fit:
    """A slice's weights, and the share of its contrast that they leave unexplained."""

    weights: Array
    misfit: float


class Locator:
    """Everything that one plane needs to fit a slice, prepared from the model off the latency path.

    ``modes`` is ``(cells, 3, modes)``. The last mode's weight stays as it starts. ``guides`` are measured slices of
    the plane, which say where to look and where to start.
    """

    def __init__(self, plane: Plane, modes: Array, guides: Sequence[Memory]) -> None:
        count = modes.shape[2]
        self._slab, (self._chosen, self._weight) = plane.slab, _choose_samples(plane, guides)
        self._starts = np.array([guide.weights for guide in guides])
        self._thumbnails = np.array([guide.thumbnail for guide in guides])
        self._modes = np.take(plane.steps(modes), self._chosen, 2)
        self._rest = np.take(plane.rest, self._chosen, 1)
        flat = modes[..., :-1].reshape(-1, count - 1)
        self._metric = flat.T @ flat / len(modes)
        self._prior = np.eye(count - 1, dtype=np.float32)

    def fit(self, features: Array, start: Array | None = None) -> Fit:
        """Fit the weights, from ``start`` or else from those of the most similar guide."""
        weights = (self._starts[(self._thumbnails @ thumbnail(features)).argmax()] if start is None else start).copy()
        free, flat, weight = weights[:-1], self._modes.reshape(len(weights), -1), self._weight
        seen = features.take(self._chosen)
        energy = float((seen * weight) @ seen) + 1e-20
        for _ in range(_MOST_STEPS):
            sampled = self._slab.sample((weights @ flat).reshape(3, -1) + self._rest)
            expected = float((sampled[0] * weight) @ sampled[0]) + 1e-20
            residual = seen * (expected / energy) ** 0.5 - sampled[0]
            squares = residual * residual * weight
            total = float(squares.sum()) + 1e-20
            slopes = np.einsum("kan,an->kn", self._modes[:-1], sampled[1:])
            weighted = slopes * (weight / (1 + squares * (len(seen) / (_OUTLIER**2 * total))))
            precision = weighted @ slopes.T + self._prior
            step = cv2.solve(precision, (weighted @ residual - free)[:, None], flags=cv2.DECOMP_CHOLESKY)[1][:, 0]
            free += step
            if step @ self._metric @ step < _SETTLED_MM**2:
                break
        return Fit(weights, total / (2 * expected))


def first_look(plane: Plane, frame: Frame, features: Array, modes: Array) -> Memory:
    """A slice measured and weighted by its optical flow, which reaches further than the fit to intensities does."""
    guide = Memory.at_rest(features, frame.time_s, modes.shape[2])
    plane.measure(guide, plane.flow(frame.image.array[0]))
    Weighing([guide], modes, np.eye(modes.shape[2] - 1))
    guide.trust = np.full_like(guide.trust, guide.trust.mean())  # or only the parts that happen to fit would be judged
    return guide


def _choose_samples(plane: Plane, guides: Sequence[Memory]) -> tuple[Array, Array]:
    """Samples drawn in proportion to what they have told about motion, with weights that undo the drawing."""
    trust = plane.spread(np.mean([guide.trust for guide in guides], 0)[None])[0]
    if plane.known is not None:
        trust *= plane.known
    slopes = [cv2.Sobel(guide.features, cv2.CV_32F, *order) for guide in guides[-8:] for order in ((1, 0), (0, 1))]
    worth = trust * np.square(slopes).mean(0).ravel() + 1e-12
    chance = np.minimum(worth * (_SAMPLES / worth.sum()), 1)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chance, dtype=float)), prepend=0))
    return chosen, (trust[chosen] / np.maximum(chance[chosen], 0.02)).astype(np.float32)
