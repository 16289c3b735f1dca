"""The average anatomy in its natural coordinate system (section 2.3.1 of the paper), and registration to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..errors import InputError
from ..geometry import Array, Field, Grid, Image, Sampler
from ..geometry.packing import pack_image, unpack_grid, unpack_image
from ..registration.deformable import DeformableRegistration, Settings
from ..registration.elasticity import Material, unfolded
from ..registration.images import (
    body_mask,
    bounds,
    centre_of_mass,
    dilated,
    edges,
    inside,
    reduced,
    rescaled,
    translation,
)
from ..registration.search import search_shift
from .jobs import Arrays, Jobs, digest

SETTINGS = Settings((16.0, 10.0, 6.0, 4.0), 130_000, Material(0.08), window=3.0, noise=0.01)
_SETTLED, _MOST_PASSES = 0.99, 5
_MARGIN_MM, _VOXELS = 20.0, 600_000
_LEAST_COVERAGE = 0.6


@dataclass(frozen=True, eq=False)
class Anatomy:
    """An image from 0 to 1, the strength of its edges, and its mask, on one grid.

    People's organs differ in brightness, so the edges are registered alongside the intensities.
    """

    image: Image
    edges: Image
    mask: Image

    @classmethod
    def of(cls, static: Image, mask: Image | None = None) -> Self:
        """A static image at working resolution. Without a mask, the whole body is taken."""
        image = reduced(rescaled(static), 2.5, 1_500_000)
        within = (mask.resampled(image.grid) if mask else body_mask(image)).array >= 0.5
        strength = edges(Image(image.grid, np.sqrt(image.array)), 3.0)
        return cls(image, strength, Image(image.grid, within.astype(np.uint8)))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The reverse of :meth:`arrays`."""
        image = unpack_image("image", arrays)
        return cls(image, Image(image.grid, arrays["edges"]), Image(image.grid, arrays["mask"]))

    def arrays(self) -> Arrays:
        """The anatomy as plain arrays."""
        return pack_image("image", self.image) | {"edges": self.edges.array, "mask": self.mask.array}

    def without_mask(self) -> "Anatomy":
        """The anatomy as a new image would arrive, with the whole body for a mask."""
        return Anatomy(self.image, self.edges, body_mask(self.image))

    @property
    def channels(self) -> list[Image]:
        """What is registered."""
        return [self.image, self.edges]

    def sampled(self, points: Array) -> Array:
        """``[4, ...]``: the image, edges and mask at the points, each times the fourth, which is 1 where imaged."""
        grid = self.image.grid
        index = grid.inverse_axes.astype(np.float32) @ (points - grid.origin.astype(np.float32)).reshape(-1, 3).T
        layers = np.stack([self.image.array, self.edges.array, self.mask.array, np.ones(grid.shape, np.float32)], -1)
        values = Sampler(grid, layers).at_index(index).T * (inside(grid, index) + np.float32(1e-3))
        return values.reshape(4, *points.shape[:-1])

    @cached_property
    def key(self) -> str:
        """A hash of the contents."""
        return digest(*self.arrays().values())

    @cached_property
    def surroundings(self) -> Image:
        """The mask with a margin, so that the organ's own outline and its neighbours guide registration."""
        return dilated(self.mask, 10.0)

    @cached_property
    def registration(self) -> DeformableRegistration:
        """Registers other anatomies to this one."""
        return DeformableRegistration(self.channels, self.surroundings, SETTINGS)


@dataclass(frozen=True, eq=False)
class Placement:
    """``field`` maps the atlas onto a subject, ``similarity`` says how well, and ``coverage`` is the share imaged."""

    field: Field
    similarity: float
    coverage: float

    def fault(self, similarities: Array) -> str | None:
        """Why this is not the atlas's anatomy, judged by the similarities of the cohort's own subjects."""
        if self.coverage < _LEAST_COVERAGE:
            return f"it shows only {self.coverage:.0%} of the atlas's organ"
        typical = float(np.median(similarities))
        # The second bound binds in a close-knit cohort, where even a mirrored image keeps most of the similarity.
        if self.similarity < max(0.75 * typical, 0.92 - 4 * (1 - typical)):
            return f"its similarity to the atlas is {self.similarity:.2f}, where the cohort's is {typical:.2f}"
        return None


def _placement(atlas: Anatomy, subject: Anatomy, start: Field, levels: slice = slice(None)) -> Placement:
    match = atlas.registration(subject.channels, start, levels=levels)
    points = atlas.mask.grid.index_to_ras(np.argwhere(atlas.mask.array)[::17, ::-1])
    return Placement(match.field, match.similarity, float(subject.image.grid.contains(match.field.map(points)).mean()))


def _centred(atlas: Anatomy, subject: Anatomy) -> Field:
    return translation(centre_of_mass(subject.mask) - centre_of_mass(atlas.mask))


def place(atlas: Anatomy, subject: Anatomy) -> Placement:
    """Register the atlas to a new image, which has no organ mask and may show much more of the body."""
    starts = [translation(search_shift(atlas.edges, atlas.surroundings, subject.edges)), _centred(atlas, subject)]
    trials = [_placement(atlas, subject, start, slice(-1)) for start in starts]
    best = max(trials, key=lambda trial: trial.similarity * trial.coverage)
    return _placement(atlas, subject, best.field, slice(-1, None))


def _register(atlas: Anatomy, subject: Anatomy) -> Arrays:
    placed = _placement(atlas, subject, _centred(atlas, subject))
    scores = np.array([placed.similarity, placed.coverage])
    return {"to_ras": placed.field.grid.matrix, "vectors": placed.field.vectors, "scores": scores}


def register_all(atlas: Anatomy, subjects: Sequence[Anatomy], jobs: Jobs, stage: str) -> list[Placement]:
    """Register the atlas to each subject, starting from their masks' centres of mass."""
    keys = [digest("placement", SETTINGS, atlas.key, subject.key) for subject in subjects]
    results = jobs.cached(stage, _register, [(atlas, subject) for subject in subjects], keys)
    return [
        Placement(Field(unpack_grid(each["to_ras"], each["vectors"].shape), each["vectors"]), *each["scores"].tolist())
        for each in results
    ]


def _grid_around(mask: Image) -> Grid:
    extent = np.ptp(bounds(mask), axis=0) + 2 * _MARGIN_MM
    return Grid.around(bounds(mask), max(2.5, (np.prod(extent) / _VOXELS) ** (1 / 3)), margin_mm=_MARGIN_MM)


def _average(subjects: Sequence[Anatomy], fields: Sequence[Field], grid: Grid) -> Anatomy:
    """The mean of the warped subjects. Each counts only where it was imaged."""
    points, sums = grid.points().astype(np.float32), np.zeros((4, *grid.shape), np.float32)
    for subject, field in zip(subjects, fields, strict=True):
        sums += subject.sampled(field.map(points))
    image, strength, mask = sums[:3] / sums[3]
    within = (mask >= 0.5) & (sums[3] >= len(subjects) / 2)
    return Anatomy(Image(grid, image), Image(grid, strength), Image(grid, within.astype(np.uint8)))


def _unbiased(fields: Sequence[Field]) -> list[Field]:
    """The same maps, starting from the space in which their mean deformation is zero."""
    grid = fields[0].grid
    mean = np.mean([field.vectors for field in fields], 0)
    points, bias = grid.points(), unfolded(Field(grid, mean - mean.mean((0, 1, 2))))
    back = Field(grid, (bias.unmap(points) - points).astype(np.float32))
    return [back.then(field) for field in fields]


def build_atlas(
    subjects: Sequence[Anatomy], jobs: Jobs, names: Sequence[str] = (), first: Sequence[Placement] | None = None
) -> tuple[Anatomy, list[Placement]]:
    """The atlas, and its registration to each subject. Given ``names``, one that does not match is refused.

    ``first`` is the registration of the first subject to each, if that is already known.
    """
    placements = first or register_all(subjects[0], subjects, jobs, "Atlas, pass 1")
    grid = _grid_around(subjects[0].mask)
    average = _average(subjects, [placed.field for placed in placements], grid)
    for number in range(2, _MOST_PASSES + 1):
        placements = register_all(average, subjects, jobs, f"Atlas, pass {number}")
        similarities = np.array([placed.similarity for placed in placements])
        for name, placed in zip(names, placements, strict=False):
            if fault := placed.fault(similarities):
                raise InputError(f"{name}: the static image does not match the rest of the cohort: {fault}")
        previous, average = average, _average(subjects, [placed.field for placed in placements], grid)
        within = average.mask.array > 0
        if np.corrcoef(previous.image.array[within], average.image.array[within])[0, 1] > _SETTLED:
            break
    atlas = _average(subjects, _unbiased([placed.field for placed in placements]), grid)
    return atlas, register_all(atlas, subjects, jobs, "Atlas, last pass")
