"""Estimates a subject's motion in each dynamic (section 2.3.2 of the paper), in the frame of the static image."""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry import Array, Field, Grid, Image
from ..registration.affine import AffineRegistration, affine_field
from ..registration.deformable import DeformableRegistration, Settings
from ..registration.elasticity import Material
from ..registration.images import bounds, dilated, edges, reduced, rescaled
from ..registration.search import search_field
from .jobs import Jobs
from .subject import Subject

GRID_MM = 5.0
_MARGIN_MM = 25.0
_BREATHING = Settings((3.0, 1.6), 1_000_000, Material(30.0, yield_strain=0.03, bulk=0.003), window=1.0, noise=0.01)
_TRIAL = Settings((8.0, 5.0), 100_000, Material(1.0), window=1.5, noise=0.01, iterations=15)
_WORTH_DEFORMING = 0.1  # the share of the affine residual that deforming must remove


@dataclass(frozen=True, eq=False)
class Displacements:
    """``vectors[dynamic, k, j, i, 3]`` point from the exhale dynamic to each one. ``kind`` is affine or deformable."""

    grid: Grid
    vectors: Array
    kind: str


def aligned(subject: Subject) -> Subject:
    """The subject with its dynamics moved rigidly onto the static image, to undo any shift between the scans.

    Edges are matched rather than intensities, because the two scans differ in contrast.
    """
    exhale = subject.dynamics[int(subject.depths.argmin())]
    fixed, moving = (edges(reduced(rescaled(image), 2.5, 1_000_000), 3.0) for image in (subject.static, exhale))
    mask = dilated(Image(fixed.grid, subject.mask.resampled(fixed.grid).array), 10.0)
    matrix = AffineRegistration(fixed, mask, rigid=True)(moving)
    points = fixed.grid.points()[(mask.array > 0) & exhale.grid.contains(fixed.grid.points())]
    before, after = (
        np.corrcoef(fixed.sample(points), moving.sample(points @ each[:3, :3].T + each[:3, 3]))[0, 1]
        for each in (np.eye(4), matrix)
    )
    if not after > before:
        return subject
    moved = [(np.linalg.solve(matrix, image.grid.matrix), image) for image in subject.dynamics]
    dynamics = [Image(Grid(image.grid.size, to_ras[:3, 3], to_ras[:3, :3]), image.array) for to_ras, image in moved]
    return replace(subject, dynamics=dynamics)


def register_dynamics(subject: Subject, motion: str, jobs: Jobs) -> Displacements:
    """Register the exhale dynamic to every other. ``auto`` goes by the residual in the deepest breath.

    That breath is registered first. Every other starts from its motion, scaled by the surrogate.
    """
    order, shares = np.argsort(subject.depths), (subject.depths - subject.depths.min()) / np.ptp(subject.depths)
    exhale, deepest = subject.dynamics[order[0]], subject.dynamics[order[-1]]
    mask = subject.mask.resampled(exhale.grid, outside=0.0)
    grid = Grid.around(bounds(subject.mask), GRID_MM, margin_mm=_MARGIN_MM)
    model: _Affine | _Deformable | None = None
    if motion != "deformable":
        rungs = order[np.unique(np.searchsorted(shares[order], [0.25, 0.5, 0.75, 1.0]))]
        model = _Affine(exhale, mask, [(subject.dynamics[n], shares[n]) for n in rungs], grid)
    if model is None or (motion == "auto" and _gain(exhale, mask, deepest, model(deepest, 1.0)) > _WORTH_DEFORMING):
        model = _Deformable(exhale, mask, deepest, grid)
    others = [(subject.dynamics[n], float(shares[n])) for n in range(len(shares)) if n != order[0]]
    vectors = [field.vectors for field in jobs.map("Registering dynamics", model, others)]
    vectors.insert(order[0], np.zeros_like(vectors[0]))
    return Displacements(grid, np.array(vectors), model.kind)


class _Affine:
    """Reaches the deepest breath through ever deeper ``rungs``: dynamics with their share of that breath."""

    kind = "affine"

    def __init__(self, exhale: Image, mask: Image, rungs: list[tuple[Image, float]], grid: Grid) -> None:
        self._register, self._grid, self._full = AffineRegistration(exhale, mask), grid, np.zeros((4, 4))
        for dynamic, share in rungs:
            self._full = (self._matrix(dynamic, share) - np.eye(4)) / share

    def __call__(self, dynamic: Image, share: float) -> Field:
        return affine_field(self._matrix(dynamic, share), self._grid)

    def _matrix(self, dynamic: Image, share: float) -> Array:
        return self._register(dynamic, np.eye(4) + share * self._full)


class _Deformable:
    """Finds the deepest breath by exhaustive search."""

    kind = "deformable"

    def __init__(self, exhale: Image, mask: Image, deepest: Image, grid: Grid) -> None:
        self._register, self._grid, self._deepest = DeformableRegistration([exhale], mask, _BREATHING), grid, deepest
        found = search_field(exhale, mask, deepest, reach_mm=28, stiffness=0.025, voxels=150_000)
        self._full = self._register([deepest], found, levels=slice(-1, None)).field

    def __call__(self, dynamic: Image, share: float) -> Field:
        field = self._full
        if dynamic is not self._deepest:
            field = self._register([dynamic], Field(field.grid, field.vectors * np.float32(share))).field
        return field.resampled(self._grid)


def _gain(exhale: Image, mask: Image, deepest: Image, affine: Field) -> float:
    """The share of the affine motion's residual, one less the local correlation, that a quick deformation removes."""
    trial = DeformableRegistration([exhale], mask, _TRIAL)
    before = trial.similarity([deepest], affine)
    return (trial([deepest], affine).similarity - before) / max(1 - before, 0.05)
