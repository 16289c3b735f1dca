"""What a method predicts for a new subject, in the atlas's space, and how wrong such predictions prove to be."""

from dataclasses import dataclass

import numpy as np

from ..geometry import Array, Image
from ..registration.separable import smoothed
from .population import Population

_LEAST_SCATTER_MM = 0.3


@dataclass(frozen=True, eq=False)
class Prediction:
    """Fields lie on the population's grid, with vectors in the new subject's frame.

    ``coefficients`` are as in :class:`.Correspondence`, with share 1 at ``range_mm``. ``weights`` says how much each
    subject counted. ``errors[n]`` is how far the method misses subject n when that one is held out, per mm of
    surrogate, and ``depths_mm[n]`` is the surrogate's range there.
    """

    coefficients: Array
    range_mm: float
    reach_mm: float
    normalised: bool
    weights: Array
    errors: Array
    depths_mm: Array
    frequency: Array | None = None


def calibrated_radius(population: Population, prediction: Prediction) -> Array:
    """``[k, j, i, 2]``: the 95% radius at exhale and its growth per mm.

    Their shape comes from the held-out errors and the scatter of single breaths. Their size is then set to hold 95%
    of those errors over the cohort's own breathing, with a margin that shrinks as the cohort grows.
    """
    squares = smoothed(Image(population.grid, (prediction.errors**2).sum(-1).mean(0)), 10.0).array
    scatters = np.maximum(population.scatters_mm, _LEAST_SCATTER_MM)
    floor, rng, ratios = float(np.sqrt((scatters**2).mean())), np.random.default_rng(0), []
    nodes = np.flatnonzero(population.within)
    for errors, shares, depth_mm, scatter in zip(
        prediction.errors, population.shares, prediction.depths_mm, scatters, strict=True
    ):
        where, depths = rng.choice(nodes, 2000), depth_mm * rng.choice(shares, 2000)
        misses = depths[:, None] * errors.reshape(-1, 3)[where] + rng.normal(0, scatter / np.sqrt(3), (2000, 3))
        ratios.append(np.linalg.norm(misses, axis=1) / np.sqrt(floor**2 + depths**2 * squares.ravel()[where]))
    scale = np.percentile(ratios, 95) * (1 + 2 / len(population))
    return (scale * np.stack([np.full_like(squares, floor), np.sqrt(squares)], -1)).astype(np.float32)
