"""Points and structures, as one array of tissue samples that a motion carries along."""

from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..geometry import Array, Image
from ..io.points import unique_labels
from ..io.targets import Points, Structure

SAMPLES_PER_STRUCTURE = 256


class Targets:
    """``samples`` holds the points, then :data:`SAMPLES_PER_STRUCTURE` positions spread through each structure.

    ``labels`` and ``drawn`` have one entry per target: the points, then the structures with their centroids.
    """

    def __init__(self, points: Points | None = None, structures: Sequence[Structure] = ()) -> None:
        self.structures = list(structures)
        given = [*(points.labels if points else ()), *(structure.label for structure in structures)]
        self.labels = unique_labels(given, "target")
        self.point_count = len(self.labels) - len(self.structures)
        ras = np.reshape(points.ras if points else [], (-1, 3))
        spread = [_spread_through(structure) for structure in structures]
        self.samples = np.concatenate([ras, *(samples for samples, _ in spread)]).astype(np.float32)
        self.drawn = np.vstack([ras, *(centroid for _, centroid in spread)])
        self._to_centroid = self.drawn[self.point_count :] - self.by_structure(self.samples).mean(1)

    def __len__(self) -> int:
        return len(self.labels)

    def by_structure(self, values: Array) -> Array:
        """The structures' share of per-sample values, shaped ``(structure, sample, ...)``."""
        return values[self.point_count :].reshape(len(self.structures), SAMPLES_PER_STRUCTURE, *values.shape[1:])

    def centres_of(self, samples: Array) -> Array:
        """Each target's position, from those of the samples."""
        if not self.structures:
            return samples
        return np.concatenate([samples[: self.point_count], self.by_structure(samples).mean(1) + self._to_centroid])

    def radii_of(self, radii: Array) -> Array:
        """Each target's radius, from those of the samples."""
        if not self.structures:
            return radii
        return np.concatenate([radii[: self.point_count], self.by_structure(radii).mean(1)])

    def named(self, labels: Sequence[str]) -> Array:
        """The indices of the targets with these labels."""
        for label in labels:
            if label not in self.labels:
                known = ", ".join(self.labels[:12]) or "none"
                raise InputError(f"--gate: no target is labelled {label!r}; the targets are: {known}")
        return np.unique([self.labels.index(label) for label in labels]).astype(int)


def occupied_corners(mask: Image) -> Array:
    """The eight corners, in RAS, of the box of voxels that a mask fills."""
    filled = [np.flatnonzero(mask.array.any(axis=axes)) for axes in ((0, 1), (0, 2), (1, 2))]
    ends = [(indices[0] - 0.5, indices[-1] + 0.5) for indices in filled]
    return mask.grid.index_to_ras(np.stack(np.meshgrid(*ends), -1).reshape(-1, 3))


def _spread_through(structure: Structure) -> tuple[Array, Array]:
    """Samples that each stand for an equal share of the volume, and the exact centroid."""
    voxels = np.argwhere(structure.mask.array)[:, ::-1]
    if not len(voxels):
        raise InputError(f"the structure {structure.label!r} is empty")
    # Strata follow the superior axis, along which breathing carries a target out of its margin.
    voxels = voxels[np.argsort(voxels @ structure.mask.grid.axes[2], kind="stable")]
    random = np.random.default_rng(0)
    strata = (np.arange(SAMPLES_PER_STRUCTURE) + random.random(SAMPLES_PER_STRUCTURE)) / SAMPLES_PER_STRUCTURE
    chosen = voxels[(strata * len(voxels)).astype(int)] + random.uniform(-0.5, 0.5, (SAMPLES_PER_STRUCTURE, 3))
    return structure.mask.grid.index_to_ras(chosen), structure.mask.grid.index_to_ras(voxels.mean(0))
