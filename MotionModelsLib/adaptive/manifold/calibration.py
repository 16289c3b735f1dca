"""The calibration scan (section 3.1): slices are kept until every plane has enough, and then form the model."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from ...errors import InputError
from ...geometry import Array, Grid, Image
from ...geometry.packing import nest_each, pack_image, unnest_each, unpack_grid, unpack_image
from ...registration.flow import has_anatomy, to_grey
from .layout import choose_planes, crop, reference_slice
from .model import CAPACITY
from .planes import Plane, find_exhale

SLICES_PER_PLANE = 10
MOST_PLANES = 128
_FEWEST_FIELDS = 4
_LEAST_LIKENESS = 0.73
_BULK_MOTION_MM = 3.0


@dataclass(frozen=True, eq=False)
class Usual:
    """How a plane behaved during calibration: its slices' agreement with exhale, and each point's RMS motion.

    Its slices lie on ``acquired``, and ``plane`` is the part of them that the reference covers.
    """

    acquired: Grid
    plane: Plane
    agreement: float
    likeness: float
    """That agreement as a share of the slices' with each other. It is about 1 unless the reference is unlike them."""
    mobility: Array

    def pack(self) -> dict[str, Array]:
        """Itself as plain arrays."""
        return pack_image("exhale", Image(self.plane.grid, self.plane.pixels[None])) | {
            "acquired_to_ras": self.acquired.matrix,
            "acquired_shape": np.array(self.acquired.shape),
            "agreement": np.array(self.agreement),
            "likeness": np.array(self.likeness),
            "mobility": self.mobility,
        }

    @classmethod
    def unpack(cls, arrays: dict[str, Array]) -> Self:
        """The reverse of :meth:`pack`."""
        acquired = unpack_grid(arrays["acquired_to_ras"], arrays["acquired_shape"].tolist())
        exhale = unpack_image("exhale", arrays)
        plane = Plane(exhale.grid, exhale.array[0])
        return cls(acquired, plane, arrays["agreement"].item(), arrays["likeness"].item(), arrays["mobility"])

    @cached_property
    def rms_mm(self) -> float:
        """The RMS motion of the body in this plane."""
        return max(float(np.sqrt(np.mean(self.mobility[self.plane.body] ** 2))), 0.1)

    @cached_property
    def _still(self) -> Array:
        return self.plane.body & (self.mobility <= np.quantile(self.mobility[self.plane.body], 0.25))

    def body_has_moved(self, difference: Array) -> bool:
        """Whether a field differs from the most alike known one even where breathing moves little, as in the back."""
        shift = np.linalg.norm(np.median(difference[self._still], axis=0))
        return bool(shift > _BULK_MOTION_MM + 2 * np.median(self.mobility[self._still]))


@dataclass(eq=False)
class Visits:
    """A plane's slices so far, its slice of the reference if it has one, and when it was last seen."""

    grid: Grid
    exhale: Image | None
    slices: deque[Array] = field(default_factory=lambda: deque(maxlen=CAPACITY))
    last: int = 0


class Calibration:
    """Collects slices by plane."""

    def __init__(self, reference: Sequence[Image]) -> None:
        self.reference = [Image(image.grid, np.nan_to_num(image.array, posinf=0, neginf=0)) for image in reference]
        self.visits: list[Visits] = []
        self.count = 0

    def pack(self) -> dict[str, Array]:
        """Itself as plain arrays."""
        visits = [
            {"to_ras": each.grid.matrix, "slices": np.array(each.slices), "last": np.array(each.last)}
            for each in self.visits
            if each.slices
        ]
        reference = [pack_image("image", image) for image in self.reference]
        return nest_each("visits", visits) | nest_each("reference", reference)

    @classmethod
    def unpack(cls, arrays: dict[str, Array]) -> Self:
        """The reverse of :meth:`pack`."""
        calibration = cls([unpack_image("image", part) for part in unnest_each("reference", arrays)])
        for part in unnest_each("visits", arrays):
            visits = calibration.visits_of(unpack_grid(part["to_ras"], (1, *part["slices"].shape[1:])))
            visits.slices.extend(part["slices"])
            visits.last = part["last"].item()
            calibration.count = max(calibration.count, visits.last)
        return calibration

    def visits_of(self, grid: Grid) -> Visits:
        """The record of a plane, which is started if it is new."""
        visits = next((known for known in self.visits if known.grid.matches(grid)), None)
        if visits is None:
            if len(self.visits) >= MOST_PLANES:
                raise InputError(f"the slices lie in over {MOST_PLANES} planes, the limit of the manifold methods")
            exhale = reference_slice(self.reference, grid) if self.reference else None
            visits = Visits(grid, exhale if exhale and has_anatomy(to_grey(exhale.array[0])) else None)
            self.visits.append(visits)
        return visits

    def check_overlap(self, grid: Grid) -> None:
        """Refuse a reference that covers none of the planes, as soon as one of them comes round again."""
        if self.visits_of(grid).slices and not any(map(self._covered, self.visits)):
            raise InputError("the reference does not overlap the slices, or is blank there; check its coordinates")

    def add(self, image: Image) -> None:
        """Keep a slice."""
        visits = self.visits_of(image.grid)
        self.count += 1
        visits.slices.append(image.array[0].copy())
        visits.last = self.count

    @property
    def progress(self) -> float:
        """The share of its slices that the least seen plane has. One that has not come back is left out."""
        return min(min((len(visits.slices) for visits in self._regular()), default=0) / SLICES_PER_PLANE, 1.0)

    def finish(self, coronal: bool) -> tuple[list[Usual], list[Array]] | None:
        """The stack's planes, then the crossing one if wanted, with their fields. None if more slices are needed."""
        regular = [visits for visits in self._regular() if self._covered(visits)]
        if not regular:
            return None
        stack, crossing = choose_planes(
            [visits.exhale.grid if visits.exhale else visits.grid for visits in regular], coronal
        )
        chosen = [regular[index] for index in stack.members + ([] if crossing is None else [crossing])]
        usual, fields = zip(*map(_registered, chosen), strict=True)
        if self.reference and np.median([plane.likeness for plane in usual]) < _LEAST_LIKENESS:
            raise InputError(
                "the reference does not resemble the slices: the manifold methods need the same patient, position and "
                "contrast, or no reference"
            )
        return list(usual), list(fields)

    def _regular(self) -> list[Visits]:
        return [visits for visits in self.visits if visits.last > self.count / 2]

    def _covered(self, visits: Visits) -> bool:
        return not self.reference or visits.exhale is not None


def _registered(visits: Visits) -> tuple[Usual, Array]:
    """A plane's fields, without those of slices that are corrupt or of someone else."""
    exhale = visits.exhale or Image(visits.grid, find_exhale(visits.grid, list(visits.slices))[None])
    plane = Plane(exhale.grid, exhale.array[0])
    slices = [crop(pixels, visits.grid, plane.grid) for pixels in visits.slices]
    fields, agreements, genuine = plane.register_all(slices)
    usual = max(float(np.median(agreements)), 1e-6)
    mutual = np.median([Plane(plane.grid, slices[n]).register(slices[n + 1])[1] for n in (0, 3, 6)])
    fields = fields[genuine | (agreements >= np.sort(agreements)[-_FEWEST_FIELDS])]
    mobility = np.sqrt(np.square(fields, dtype=np.float32).sum(-1).mean(0))
    return Usual(visits.grid, plane, usual, usual / max(float(mutual), 1e-6), mobility), fields
