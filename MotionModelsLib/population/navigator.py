"""Measures the surrogate from the dynamics themselves, as a pencil-beam navigator on the diaphragm would."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..geometry import Array, Grid, Image
from ..registration.separable import smoothed

_STEP_MM, _PENCIL_MM, _WINDOW_MM, _REACH_MM = 1.0, 8.0, 25, 45


def measure_diaphragm(dynamics: Sequence[Image]) -> Array:
    """The diaphragm's superior position in each dynamic, in mm with an arbitrary offset.

    The pencil is put where an edge with dark lung above it sweeps furthest up and down.
    """
    grid = Grid.around(dynamics[0].grid.corners(), [_PENCIL_MM, _PENCIL_MM, _STEP_MM])
    points = grid.points().astype(np.float32)
    profiles = np.array([smoothed(dynamic, 2.0).sample(points) for dynamic in dynamics])
    profiles = ndimage.gaussian_filter(profiles, (0, 0, 0.6, 0.6), mode="nearest")
    fall = np.maximum(-np.gradient(profiles.mean(0), axis=0), 0)
    sweep = ndimage.uniform_filter1d(fall * profiles.std(0), _WINDOW_MM, axis=0) * dynamics[0].grid.contains(points)
    height, j, i = np.unravel_index(sweep.argmax(), sweep.shape)
    pencil = profiles[:, :, j, i]
    window = np.arange(max(height - _WINDOW_MM, 0), min(height + _WINDOW_MM + 1, pencil.shape[1]))
    template = pencil[np.argsort(pencil[:, window].sum(1))[len(pencil) // 2], window]
    return np.array([_shift(profile, template, window) for profile in pencil]) * _STEP_MM


def _shift(profile: Array, template: Array, window: Array) -> float:
    """How many samples higher the profile lies than the template, to a tenth of one."""
    shifts = np.arange(-_REACH_MM, _REACH_MM, 0.1)
    moved = np.interp(window + shifts[:, None], np.arange(len(profile)), profile)
    return float(shifts[((moved - template) ** 2).sum(1).argmin()])
