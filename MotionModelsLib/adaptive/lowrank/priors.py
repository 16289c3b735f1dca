"""Between a live model and the priors that other models hand to it."""

from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ...geometry import Image, MotionBasis, MotionPrior
from .anatomy import Anatomy
from .model import Model
from .modes import FREE, Modes, model_grid
from .recovery import unshifted_anatomy

_LIVE_ERROR_SHARE = 0.2


def from_prior(prior: MotionPrior, reference: Sequence[Image]) -> Model:
    """A model that can estimate at once. Its modes are the prior's strongest, scaled to weights of unit size."""
    if not any(prior.basis.grid.contains(image.grid.centre, 30.0) for image in reference):
        raise InputError("the reference does not overlap the prior model; is it of the same patient and session?")
    grids = [image.grid for image in reference]
    grid = model_grid([grid.plane(0) for grid in grids], grids)
    _, sizes, directions = np.linalg.svd(prior.weights / np.sqrt(len(prior.weights)), full_matrices=False)
    mixing = (directions * sizes[:, None])[:FREE]
    mixing[0] *= np.sign((prior.weights @ mixing[0]).sum()) or 1
    base = np.zeros((int(np.prod(grid.size)), 3, FREE + 1), np.float32)
    base[..., : len(mixing)] = prior.basis.sample(grid.points().reshape(-1, 3)).swapaxes(1, 2) @ mixing.T
    return Model(Anatomy(reference), Modes(grid, base), inherited=prior.error_share)


def to_prior(model: Model, basis: MotionBasis) -> MotionPrior:
    """The modes and the states seen, as the start of a model on another reference."""
    weights = np.array([np.zeros(FREE), *(memory.weights[:FREE] for memory in model.memories())])
    if len(weights) < 20:
        weights = np.vstack([np.eye(FREE) * np.sqrt(FREE + 1), np.zeros(FREE)])
    sizes = np.sqrt(np.mean(basis.fields[:FREE] ** 2, axis=(1, 2, 3, 4))) + 1e-6
    modes = MotionBasis(basis.grid, basis.fields[:FREE] / sizes[:, None, None, None, None])
    return MotionPrior(unshifted_anatomy(model), modes, weights * sizes, _LIVE_ERROR_SHARE)
