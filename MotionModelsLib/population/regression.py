"""The default method: Bayesian regression of motion per millimetre on local shape, averaged over where to look.

Each candidate feature is the 3D size of a bump in the anatomical deformation, at one place and scale. Candidates are
weighted by how well they explain the cohort's motion, against an even chance that anatomy explains nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from ..geometry import Array
from ..registration.separable import along_axes, resampling
from .population import Population
from .prediction import Prediction

_SITES = 900
_SCALES = (1.0, 1.5, 2.3, 3.5)  # bump widths, in steps between sites
_BACKGROUND = [(3.0, 1.0), (1.5, 0.1), (0.01, 0.05)]  # the widths and variances of shape that tells nothing
_STRENGTHS = np.array([0.0, 3.0, 10.0, 30.0, 100.0, 300.0])  # Zellner's g, for each component of motion
_COMPONENTS, _FOLDS, _FEWEST = 6, 14, 8
_PIVOT = 0.75  # the share of a breath at which slope and bend are about independent
_FURTHEST = 4.0  # in standard deviations: a feature beyond the cohort's is not extrapolated further


class _Bumps:
    """Matched filters for Gaussian bumps on a background of affine and smooth deformation."""

    def __init__(self, population: Population) -> None:
        self._grid, within = population.grid, population.within
        stride = max(int(np.ceil((within.sum() / _SITES) ** (1 / 3))), 1)
        self._sites = np.zeros_like(within)
        self._sites[::stride, ::stride, ::stride] = within[::stride, ::stride, ::stride]
        self._step_mm = stride * float(self._grid.spacing[0])
        self._points = points = self._grid.points()[self._sites] / self._step_mm
        squares, affine = (
            cdist(points, points, "sqeuclidean"),
            np.column_stack([points - points.mean(0), np.ones(len(points))]),
        )
        background = sum(size * np.exp(-squares / (2 * width**2)) for width, size in _BACKGROUND) + affine @ affine.T
        bumps = np.hstack([np.exp(-squares / (2 * width**2)) for width in _SCALES])
        self._filters = linalg.solve(background, bumps, assume_a="pos").T.astype(np.float32)

    def __call__(self, shapes: Array) -> Array:
        """``[candidate, subject, 3]`` features of ``[subject, k, j, i, 3]`` deformations."""
        blur = resampling(self._grid, self._grid, 0.4 * self._step_mm)
        samples = np.array([along_axes(np.moveaxis(shape, -1, 0), blur)[:, self._sites] for shape in shapes])
        return np.tensordot(self._filters, samples, (1, 2)).astype(float)

    def heat(self, chances: Array) -> Array:
        """A map of where the likely candidates lie."""
        points, heat = self._grid.points() / self._step_mm, np.zeros(self._grid.shape, np.float32)
        for candidate in np.argsort(-chances)[:40]:
            scale, site = divmod(int(candidate), len(self._points))
            heat += chances[candidate] * np.exp(-((points - self._points[site]) ** 2).sum(-1) / _SCALES[scale] ** 2)
        return heat


@dataclass(frozen=True, eq=False)
class _Answer:
    """For each new subject: weights on the known subjects' slopes, and the log of its range."""

    weights: Array
    log_ranges: Array
    chances: Array


def _regress(known: Array, new: Array, gram: Array, log_ranges: Array) -> _Answer:
    """``known`` and ``new`` are features, and ``gram`` holds the inner products of the known subjects' slopes."""
    count = known.shape[1]
    if count < _FEWEST:
        weights = np.full((new.shape[1], count), 1 / count)
        return _Answer(weights, weights @ log_ranges, np.zeros(len(known)))
    centring = np.eye(count) - 1 / count
    components = np.linalg.eigh(centring @ gram @ centring)[1][:, ::-1][:, : min(_COMPONENTS, count // 3)]
    spread = np.linalg.norm(centring @ log_ranges) + 1e-9
    targets = np.column_stack([components, centring @ log_ranges / spread])

    mean = known.mean(1, keepdims=True)
    centred = known - mean
    scatter = centred.swapaxes(1, 2) @ centred
    ridge = 1e-6 * np.trace(scatter, axis1=1, axis2=2)[:, None, None] + 1e-30
    whiten = np.linalg.inv(np.linalg.cholesky(scatter + ridge * np.eye(3))).swapaxes(1, 2)
    slopes, places = (centred @ whiten).swapaxes(1, 2) @ targets, (new - mean) @ whiten
    places /= np.maximum(np.linalg.norm(places, axis=-1, keepdims=True) * np.sqrt(count) / _FURTHEST, 1)

    shrinkage, explained = _STRENGTHS / (1 + _STRENGTHS), (slopes**2).sum(1)[..., None]
    evidence = -1.5 * np.log1p(_STRENGTHS) - (count - 1) / 2 * np.log1p(-shrinkage * explained)
    support = logsumexp(evidence, axis=-1, b=1 / len(_STRENGTHS)).sum(1)
    chances = softmax(np.append(support - np.log(len(support)), 0.0))[:-1]
    kept = chances[:, None] * (softmax(evidence, axis=-1) @ shrinkage)
    scores = (places @ (slopes * kept[:, None])).sum(0)
    return _Answer(1 / count + scores[:, :-1] @ components.T, log_ranges.mean() + spread * scores[:, -1], chances)


def _held_out_weights(features: Array, gram: Array, log_ranges: Array) -> Array:
    """Row n predicts subject n from the others, with every choice made afresh without it."""
    count = len(gram)
    weights = np.zeros((count, count), np.float32)
    folds = min(count, _FOLDS)
    for fold in range(folds):
        out = np.arange(count) % folds == fold
        answer = _regress(features[:, ~out], features[:, out], gram[np.ix_(~out, ~out)], log_ranges[~out])
        weights[np.ix_(out, ~out)] = answer.weights
    return weights


def predict_by_regression(population: Population, shape: Array) -> Prediction:
    """Motion per mm of surrogate, and the range of breathing, from the shape."""
    ranges = population.ranges_mm.astype(np.float32)
    linear, square = (population.coefficients[:, term] / ranges[:, None, None, None, None] for term in (1, 2))
    slopes, bumps = linear + _PIVOT * square, _Bumps(population)
    samples = population.thinned(slopes[:, population.within]).reshape(len(population), -1).astype(float)
    features, gram, log_ranges = bumps(population.shapes), samples @ samples.T, np.log(population.ranges_mm)
    answer = _regress(features, bumps(shape[None]), gram, log_ranges)
    range_mm = float(np.clip(np.exp(answer.log_ranges[0]), ranges.min(), ranges.max()))
    slope, bend = np.tensordot(answer.weights[0].astype(np.float32), slopes, 1), square.mean(0)
    return Prediction(
        coefficients=range_mm * np.stack([np.zeros_like(slope), slope - _PIVOT * bend, bend]),
        range_mm=range_mm,
        reach_mm=range_mm if population.normalised else float(ranges.max()),
        normalised=population.normalised,
        weights=answer.weights[0],
        errors=np.tensordot(_held_out_weights(features, gram, log_ranges), slopes, 1) - slopes,
        depths_mm=population.ranges_mm,
        frequency=bumps.heat(answer.chances) if answer.chances.sum() > 0.5 else None,
    )
