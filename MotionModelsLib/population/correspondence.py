"""A subject's own motion model: a polynomial in the surrogate at every node of a 5 mm grid (King et al. 2011)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..errors import InputError
from ..geometry import Array, Grid, Image, MotionBasis, PushField
from ..geometry.packing import unpack_grid
from ..registration.elasticity import unfolded
from ..registration.images import dilated
from ..registration.separable import smoothed
from .dynamics import Displacements
from .jobs import Arrays
from .model import Provenance, SurrogateModel
from .subject import Subject

NORMAL_RADIUS = 1.614
"""The radius that holds 95% of an isotropic 3D normal, in units of its RMS length."""
_STATES, _VARIATIONS = 4, 6


def powers(shares: Array) -> Array:
    """``(n, 3)``: the terms 1, u and u² of the model, where u runs from 0 at exhale to 1 in the deepest breath."""
    return np.vander(shares, 3, increasing=True)


def least_squares(shares: Array) -> Array:
    """The ``(3, n)`` matrix that fits the terms. It leaves out u² unless states between the ends determine it."""
    terms = 3 if len(shares) >= 5 and (np.abs(shares - 0.5) < 0.35).any() else 2
    return np.pad(np.linalg.pinv(powers(shares)[:, :terms]), [(0, 3 - terms), (0, 0)])


def from_exhale(shares: Array) -> Array:
    """The terms without the constant. The static image is the mean exhale, so there the motion is zero."""
    return powers(shares) * [0, 1, 1]


@dataclass(frozen=True, eq=False)
class Correspondence:
    """``coefficients[term, k, j, i, 3]`` push exhale positions to where they are at each of ``shares``.

    ``range_mm`` is the depth at share 1. ``scatter_mm`` is the RMS by which single breaths miss the model.
    """

    grid: Grid
    coefficients: Array
    shares: Array
    range_mm: float
    normalised: bool
    scatter_mm: float

    def arrays(self) -> Arrays:
        """The model as plain arrays."""
        scalars = np.array([self.range_mm, self.normalised, self.scatter_mm], float)
        return {
            "to_ras": self.grid.matrix,
            "coefficients": self.coefficients,
            "shares": self.shares,
            "scalars": scalars,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The reverse of :meth:`arrays`."""
        coefficients, (range_mm, normalised, scatter_mm) = arrays["coefficients"], arrays["scalars"].tolist()
        grid = unpack_grid(arrays["to_ras"], coefficients.shape[1:4])
        return cls(grid, coefficients, arrays["shares"], range_mm, bool(normalised), scatter_mm)


def fit_correspondence(subject: Subject, motion: Displacements) -> Correspondence:
    """Fit the polynomial, refusing a surrogate that runs the wrong way or does not go with the images."""
    shares, within = subject.depths / subject.depths.max(), subject.mask.resampled(motion.grid, 0.0).array >= 0.5
    coefficients = np.tensordot(least_squares(shares).astype(np.float32), motion.vectors, 1)
    samples, full = motion.vectors[:, within], (coefficients[1] + coefficients[2])[within]
    residuals = samples - np.tensordot(powers(shares), coefficients[:, within], 1)
    extent = float(np.percentile(np.linalg.norm(full, axis=1), 95))
    if extent < 0.5 or (residuals**2).sum() > 0.6 * ((samples - samples.mean(0)) ** 2).sum():
        raise InputError(f"{subject.name}: the motion in the dynamics does not follow the surrogate; check their order")
    if full[:, 2].mean() > 0.5 * np.linalg.norm(full, axis=1).mean():
        raise InputError(
            f"{subject.name}: the anatomy rises where the surrogate says inhale; check its sign (--inhale-high)"
        )
    freedom = max(len(shares) - np.linalg.matrix_rank(least_squares(shares)), 1)
    scatter_mm = float(np.sqrt((residuals**2).sum(-1).mean(1).sum() / freedom))
    range_mm = extent if subject.normalised else float(subject.depths.max())
    return Correspondence(motion.grid, coefficients, shares, range_mm, subject.normalised, scatter_mm)


def pull_states(grid: Grid, coefficients: Array, reach: float = 1.0) -> MotionBasis:
    """Pull fields at even steps up to share ``reach``. Past share 1 the motion goes on in a straight line."""
    shares = np.linspace(0, reach, _STATES + 1)[1:]
    terms = np.column_stack([shares, np.where(shares > 1, 2 * shares - 1, shares**2)]).astype(np.float32)
    pushes = [unfolded(PushField(grid, vectors)) for vectors in np.tensordot(terms, coefficients[1:], 1)]
    return MotionBasis(grid, np.array([unfolded(push.inverse()).vectors for push in pushes]))


def principal_errors(errors: Array, within: Array) -> Array:
    """The main ways in which ``[n, k, j, i, 3]`` errors go inside a mask, one standard deviation each."""
    flat = errors[:, within].reshape(len(errors), -1)
    vectors = np.linalg.eigh(flat @ flat.T)[1][:, ::-1][:, : min(_VARIATIONS, len(errors) - 1)]
    return np.tensordot(vectors.T / np.float32(np.sqrt(len(errors))), errors, 1)


def fitted_model(subject: Subject, motion: Displacements) -> SurrogateModel:
    """The subject-specific model.

    Its radius holds the scatter of single breaths about the fit, the fit's own uncertainty, and an allowance for the
    errors of registration, which residuals cannot show.
    """
    fit, grid = fit_correspondence(subject, motion), motion.grid
    mask = subject.mask.resampled(grid, 0.0)
    residuals = motion.vectors - np.tensordot(powers(fit.shares).astype(np.float32), fit.coefficients, 1)
    local = smoothed(Image(grid, (residuals**2).sum(-1).mean(0)), 10.0).array
    variance = fit.scatter_mm**2 * (0.5 + 0.5 * local / (local[mask.array >= 0.5].mean() + 1e-9))
    voxel_mm = float(np.prod(subject.dynamics[0].grid.spacing) ** (1 / 3))
    blur, slip = (0.15, 0.02) if motion.kind == "affine" else (0.5, 0.06)
    full_mm = np.linalg.norm(fit.coefficients[1] + fit.coefficients[2], axis=-1)
    growth = variance * (least_squares(fit.shares)[1:].sum(0) ** 2).sum() + (slip * full_mm) ** 2
    radius = NORMAL_RADIUS * np.sqrt(np.stack([variance + (blur * voxel_mm) ** 2, growth / fit.range_mm**2], -1))
    return SurrogateModel(
        reference=subject.static,
        region=covered_region(mask, subject.dynamics[int(subject.depths.argmin())].grid),
        states=pull_states(grid, fit.coefficients),
        reach_mm=fit.range_mm,
        range_mm=fit.range_mm,
        normalised=fit.normalised,
        radius=radius.astype(np.float32),
        variations=principal_errors(residuals, mask.array >= 0.5),
        provenance=Provenance(motion.kind),
    )


def covered_region(mask: Image, imaged: Grid) -> Image:
    """Where a model holds: in or beside its mask, and in or beside what was imaged."""
    return Image(mask.grid, dilated(mask, 6.0).array * imaged.contains(mask.grid.points(), margin_mm=10.0))
