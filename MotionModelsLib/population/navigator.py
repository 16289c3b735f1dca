"""Measures the surrogate from the dynamics themselves, as a pencil-beam navigator on the diaphragm would."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from ..geometry import Array, Grid, Image
from ..registration.separable import smoothed

_STEP_MM, _PENCIL_MM, _WINDOW_MM, _REACH_MM = 1.0, 8.0, 25, 45
_PENCILS = 200
_STEEPEST = 0.7  # a steeper edge, as beside the ribs, travels much further along a pencil than its tissue does


def measure_diaphragm(dynamics: Sequence[Image]) -> Array:
    """The diaphragm's superior position in each dynamic, in mm with an arbitrary offset.

    Pencils are put through the level edges that have dark lung above them and move. Of those that move in step with the
    rest, the ones that travel furthest are on the diaphragm; the heart's edges travel about half as far.
    """
    grid = Grid.around(dynamics[0].grid.corners(), [_PENCIL_MM, _PENCIL_MM, _STEP_MM])
    points = grid.points().astype(np.float32)
    profiles = np.array([smoothed(dynamic, 2.0).sample(points) for dynamic in dynamics])
    profiles = ndimage.gaussian_filter(profiles, (0, 0, 0.6, 0.6), mode="nearest")
    fall = np.maximum(-np.gradient(profiles.mean(0), axis=0), 0)
    sweep = ndimage.uniform_filter1d(fall * profiles.std(0), _WINDOW_MM, axis=0) * dynamics[0].grid.contains(points)
    level = np.hypot(*np.gradient(sweep.argmax(0) * _STEP_MM, _PENCIL_MM)) < _STEEPEST
    scores = sweep.max(0) * level
    strongest = np.argsort(-scores, axis=None)[: np.clip((scores > 0.2 * scores.max()).sum(), 1, _PENCILS)]
    columns = [(j, i) for j, i in zip(*np.unravel_index(strongest, sweep.shape[1:]), strict=True)]
    traces = np.array([_trace(profiles[:, :, j, i], int(sweep[:, j, i].argmax())) for j, i in columns])
    common, travel = np.median(traces, 0), np.linalg.norm(traces, axis=1)
    in_step = traces @ common >= 0.97 * travel * np.linalg.norm(common)
    if not in_step.any():
        return np.zeros(len(dynamics))
    return np.median(traces[in_step & (travel >= np.percentile(travel[in_step], 85))], 0)


def _trace(pencil: Array, height: int) -> Array:
    """Where the edge near ``height`` is in each ``[dynamic, sample]`` profile, in mm about its mean."""
    window = np.arange(max(height - _WINDOW_MM, 0), min(height + _WINDOW_MM + 1, pencil.shape[1]))
    template = pencil[np.argsort(pencil[:, window].sum(1))[len(pencil) // 2], window]
    shifts = np.arange(-_REACH_MM, _REACH_MM, 0.2)
    moved = make_interp_spline(np.arange(pencil.shape[1]), pencil, k=1, axis=1)
    misfit = ((moved(np.clip(window + shifts[:, None], 0, pencil.shape[1] - 1)) - template) ** 2).sum(-1)
    best = shifts[misfit.argmin(1)] * _STEP_MM
    return best - best.mean()
