"""A cohort's anatomy and motion in the space of its atlas: the contents of a ``.mmpop`` file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import Array, Field, Grid, Image
from ..geometry.packing import unpack_grid
from ..io.archive import read_archive, reading_entries, write_archive
from ..registration.images import bounds
from ..registration.separable import along_axes, resampling
from .atlas import Anatomy, Placement
from .correspondence import Correspondence, from_exhale
from .dynamics import GRID_MM

KIND = "population"
_STACKS = ("shapes", "coefficients", "ranges_mm", "scatters_mm", "similarities")
_MARGIN_MM = 15.0
_JACOBIAN_BLUR_MM = 10.0
_STATES = 40
_PAIR_BUDGET = 120_000  # subjects times voxels in the distances, which keeps their cost linear in the cohort's size


@dataclass(frozen=True, eq=False)
class Population:
    """Fields lie on ``grid``, in the atlas's space. The first axis of each array runs over subjects.

    ``shapes[n]`` maps the atlas to subject n, less its mean shift. ``coefficients[n]`` is that subject's
    :class:`.Correspondence`, fetched through the map but not reoriented, and was fitted to ``shares[n]``.
    """

    anatomy: Anatomy
    grid: Grid
    shapes: Array
    coefficients: Array
    shares: list[Array]
    ranges_mm: Array
    scatters_mm: Array
    similarities: Array
    normalised: bool

    def __post_init__(self) -> None:
        count, shape = len(self.shares), (*self.grid.shape, 3)
        expected = [(count, *shape), (count, 3, *shape), (count,), (count,), (count,)]
        for name, wanted in zip(_STACKS, expected, strict=True):
            if getattr(self, name).shape != wanted or not np.isfinite(getattr(self, name)).all():
                raise InputError(f"the population's {name} are not finite or do not fit its grid")
        if not all(each.ndim == 1 and len(each) > 1 and np.isfinite(each).all() for each in self.shares):
            raise InputError("the population's surrogates do not fit its subjects")
        if count < 2 or self.ranges_mm.min() <= 0 or not self.within.any():
            raise InputError("a population needs two breathing subjects and a mask")

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def atlas(self) -> Image:
        """The average image."""
        return self.anatomy.image

    @property
    def mask(self) -> Image:
        """The average mask."""
        return self.anatomy.mask

    @cached_property
    def within(self) -> Array:
        """Which nodes of the grid are in the mask."""
        return _within(self.anatomy, self.grid)

    def shape_of(self, placement: Placement) -> Array:
        """A new subject's anatomical deformation, in the form of ``shapes``."""
        return _shape(placement, self.grid, self.within)

    def jacobian(self, shape: Array) -> Array:
        """The Jacobian of a shape's map. It is smoothed, because differentiating amplifies errors of registration."""
        blur = resampling(self.grid, self.grid, _JACOBIAN_BLUR_MM)
        exact = np.moveaxis(Field(self.grid, shape).jacobian(), (3, 4), (0, 1))
        return np.moveaxis(along_axes(np.ascontiguousarray(exact), blur), (0, 1), (3, 4))

    @cached_property
    def transported(self) -> Array:
        """``coefficients`` turned into the atlas's frame by each subject's Jacobian (the paper's equation 1)."""
        turned = [
            np.linalg.solve(self.jacobian(shape), np.moveaxis(own, 0, -1))
            for shape, own in zip(self.shapes, self.coefficients, strict=True)
        ]
        return np.ascontiguousarray(np.moveaxis(np.array(turned), -1, 1))

    @cached_property
    def motion_distances(self) -> Array:
        """The paper's equation 3: per pair, the 95th percentile of the models' difference over states and voxels."""
        terms = from_exhale(np.linspace(0, 1, _STATES))[:, 1:]
        products = np.column_stack([terms[:, 0] ** 2, 2 * terms.prod(1), terms[:, 1] ** 2]).astype(np.float32)
        models, distances = self.thinned(self.transported[:, 1:, self.within]), np.zeros((len(self), len(self)))
        for n in range(1, len(self)):
            linear, square = np.moveaxis(models[:n] - models[n], 1, 0)
            dots = [np.einsum("nhc,nhc->nh", *pair) for pair in ((linear, linear), (linear, square), (square, square))]
            distances[n, :n] = np.percentile((products @ np.stack(dots, 1)).reshape(n, -1), 95, axis=1)
        return np.sqrt(np.maximum(distances + distances.T, 0))

    @cached_property
    def anatomy_distances(self) -> Array:
        """The paper's equation 4: per pair, the mean difference of the anatomical deformations."""
        shapes = self.thinned(self.shapes[:, self.within])
        return np.array([np.linalg.norm(shapes - shape, axis=-1).mean(1) for shape in shapes], float)

    def thinned(self, vectors: Array) -> Array:
        """``[..., voxel, 3]`` vectors at a fixed random choice of the voxels, if there are too many."""
        count = min(vectors.shape[-2], max(_PAIR_BUDGET // len(self), 200))
        return vectors[..., np.sort(np.random.default_rng(0).permutation(vectors.shape[-2])[:count]), :]

    def save(self, path: Path | str) -> None:
        """Write a ``.mmpop`` file, atomically."""
        arrays = {name: getattr(self, name) for name in _STACKS} | self.anatomy.arrays()
        arrays |= {"grid_to_ras": self.grid.matrix, "shares": np.concatenate(self.shares)}
        metadata = {"normalised": self.normalised, "dynamics": [len(each) for each in self.shares]}
        write_archive(path, KIND, metadata, arrays)


def load_population(path: Path | str) -> Population:
    """Open a built population."""
    archive = read_archive(path, KIND)
    with reading_entries(path):
        arrays = archive.arrays
        return Population(
            anatomy=Anatomy.from_arrays(arrays),
            grid=unpack_grid(arrays["grid_to_ras"], arrays["shapes"].shape[1:4]),
            shares=np.split(arrays["shares"], np.cumsum(archive.metadata["dynamics"])[:-1]),
            normalised=bool(archive.metadata["normalised"]),
            **{name: arrays[name] for name in _STACKS},
        )


def _within(atlas: Anatomy, grid: Grid) -> Array:
    return atlas.mask.resampled(grid, outside=0.0).array >= 0.5


def _shape(placement: Placement, grid: Grid, within: Array) -> Array:
    vectors = placement.field.sample(grid.points())
    return vectors - vectors[within].mean(0)


def assemble(atlas: Anatomy, placements: Sequence[Placement], motions: Sequence[Correspondence]) -> Population:
    """Bring every subject's motion model to the atlas."""
    grid = Grid.around(bounds(atlas.mask), GRID_MM, margin_mm=_MARGIN_MM)
    points, within = grid.points().astype(np.float32), _within(atlas, grid)
    coefficients = np.empty((len(motions), 3, *grid.shape, 3), np.float32)
    for fetched, placed, motion in zip(coefficients, placements, motions, strict=True):
        mapped = placed.field.map(points)
        fetched[:] = [Field(motion.grid, term).sample(mapped) for term in motion.coefficients]
    return Population(
        anatomy=atlas,
        grid=grid,
        shapes=np.array([_shape(placed, grid, within) for placed in placements]),
        coefficients=coefficients,
        shares=[motion.shares for motion in motions],
        ranges_mm=np.array([motion.range_mm for motion in motions]),
        scatters_mm=np.array([motion.scatter_mm for motion in motions]),
        similarities=np.array([placed.similarity for placed in placements]),
        normalised=any(motion.normalised for motion in motions),
    )
