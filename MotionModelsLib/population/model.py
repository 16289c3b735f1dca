"""A motion model driven by one breathing signal: what ``fit`` and ``personalise`` make, and ``apply`` runs."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import Array, Image, LinearMotion, MotionBasis, MotionPrior, Sampler
from ..geometry.packing import pack_image, unpack_grid, unpack_image
from ..io.archive import read_archive, reading_entries, write_archive

KIND = "surrogate-model"
_OVERSHOOT = 0.15  # the share of its reach by which a model may be driven past either end and still be trusted


@dataclass(frozen=True, eq=False)
class Provenance:
    """How a model was made.

    ``neighbours`` pairs the cohort's subjects that counted most, numbered from 1 in name order, with their weights.
    ``frequency`` lies on the model's reference and shows which anatomy the method relied on; its peak is 1.
    """

    method: str
    neighbours: list[tuple[int, float]] = field(default_factory=list)
    frequency: Image | None = None


@dataclass(frozen=True, eq=False)
class SurrogateModel:
    """The motion of ``reference`` as a function of the diaphragm's position: 0 at exhale, negative mm on inhaling.

    ``states`` holds pull fields at even steps of depth, the last at ``reach_mm``, the deepest breath that the model
    knows. ``range_mm`` is the depth of this person's ordinary breath. A ``normalised`` model does not trust
    millimetres: any signal is first scaled to span ``range_mm`` (see :class:`.surrogate.Calibration`).

    ``radius`` is ``[k, j, i, 2]`` on the grid of ``states``: the 95% radius at exhale, and its growth per mm of
    depth, which add in quadrature. ``variations`` are the likeliest ways in which the true motion differs at
    ``range_mm``, one standard deviation each. ``region`` marks where the model holds.
    """

    reference: Image
    region: Image
    states: MotionBasis
    reach_mm: float
    range_mm: float
    normalised: bool
    radius: Array
    variations: Array
    provenance: Provenance

    def __post_init__(self) -> None:
        shape = self.states.grid.shape
        if self.radius.shape != (*shape, 2) or self.variations.shape[1:] != (*shape, 3) or len(self.states) < 1:
            raise InputError("the model's fields do not share one grid")
        finite = all(np.isfinite(values).all() for values in (self.states.fields, self.radius, self.variations))
        if not (finite and 0 < self.range_mm < np.inf and 0 < self.reach_mm < np.inf):
            raise InputError("the model's fields are not finite, or its breathing range is not positive")

    def weights(self, surrogate: float) -> Array:
        """Weights of ``states``: straight lines between neighbouring states, which run on past both ends."""
        count = len(self.states)
        position = -surrogate / self.reach_mm * count
        below = int(np.clip(np.floor(position), 0, count - 1))
        weights = np.zeros(count + 1)
        weights[below : below + 2] = below + 1 - position, position - below
        return weights[1:]

    def motion(self, surrogate: float) -> LinearMotion:
        """The motion with the diaphragm at ``surrogate``, from 0 at exhale to about ``-range_mm``."""

        def radius95(points: Array) -> Array:
            parts = self._radius_sampler(points)
            return np.hypot(parts[..., 0], surrogate * parts[..., 1])

        return LinearMotion(self.states, self.weights(surrogate), radius95)

    def extrapolates(self, surrogate: float) -> bool:
        """Whether this position is beyond the breathing that the model was made from."""
        return not -_OVERSHOOT <= -surrogate / self.reach_mm <= 1 + _OVERSHOOT

    def covers(self, points: Array) -> Array:
        """Whether the model holds at each ``(..., 3)`` reference point."""
        return self.region.sample(points, outside=0.0) >= 0.5

    def prior(self) -> MotionPrior:
        """The model as the start of a live one: orthogonal modes of 1 mm RMS in the region, the strongest first.

        The weights sample ordinary breathing, and at each depth both signs of every variation.
        """
        grid, extra = self.states.grid, len(self.variations)
        fields = np.concatenate([self.states.fields, self.variations])
        scatter = np.sqrt(extra + 0.5) * np.vstack([np.zeros(extra), np.eye(extra), -np.eye(extra)])
        weights = np.array(
            [[*self.weights(-u * self.range_mm), *(u * row)] for u in np.linspace(0, 1, 9) for row in scatter]
        )
        points = grid.points()
        inside = self.covers(points)
        samples = fields[:, inside].reshape(len(fields), -1).astype(float) / np.sqrt(inside.sum())
        variance, vectors = np.linalg.eigh(weights @ (samples @ samples.T) @ weights.T)
        kept = np.flatnonzero(variance >= 1e-4 * variance[-1])[::-1]
        size = np.sqrt(variance[kept])
        vectors = vectors[:, kept] * np.where(vectors[:, kept].sum(0) < 0, -1, 1)
        modes = np.tensordot((vectors / size).T @ weights, fields, 1)
        inhale = self.motion(-self.range_mm)
        typical_error = inhale.radius95(points[inside]).mean() / 1.6  # the 95% radius of a 3D normal is 1.6 RMS
        share = typical_error / np.linalg.norm(inhale.field().vectors[inside], axis=-1).mean()
        return MotionPrior(self.reference, MotionBasis(grid, modes), vectors * size, float(share), self.region)

    def save(self, path: Path | str) -> None:
        """Write a ``.mmodel`` file, atomically."""
        made = self.provenance
        metadata = {"reach_mm": self.reach_mm, "range_mm": self.range_mm, "normalised": self.normalised}
        metadata |= {"method": made.method, "neighbours": made.neighbours}  # type: ignore[dict-item]
        arrays = pack_image("reference", self.reference) | pack_image("region", self.region)
        arrays |= {"states": self.states.fields, "states_to_ras": self.states.grid.matrix}
        arrays |= {"radius": self.radius, "variations": self.variations}
        if made.frequency is not None:
            arrays |= pack_image("frequency", made.frequency)
        write_archive(Path(path), KIND, metadata, arrays)

    @cached_property
    def _radius_sampler(self) -> Sampler:
        return Sampler(self.states.grid, self.radius)


def load_model(path: Path | str) -> SurrogateModel:
    """Open a fitted or personalised model."""
    archive = read_archive(Path(path), KIND)
    metadata, arrays = archive.metadata, archive.arrays
    with reading_entries(path):
        neighbours = [(int(number), float(weight)) for number, weight in metadata["neighbours"]]
        frequency = unpack_image("frequency", arrays) if "frequency" in arrays else None
        return SurrogateModel(
            reference=unpack_image("reference", arrays),
            region=unpack_image("region", arrays),
            states=MotionBasis(unpack_grid(arrays["states_to_ras"], arrays["states"].shape[1:4]), arrays["states"]),
            reach_mm=float(metadata["reach_mm"]),
            range_mm=float(metadata["range_mm"]),
            normalised=bool(metadata["normalised"]),
            radius=arrays["radius"],
            variations=arrays["variations"],
            provenance=Provenance(str(metadata["method"]), neighbours, frequency),
        )
