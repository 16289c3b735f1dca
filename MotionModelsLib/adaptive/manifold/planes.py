"""One plane's exhale slice, its 2D motion fields, and how they compare with another plane's (sections 3.1, 3.2)."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import sparse

from ...geometry import Array, Grid, Image, PushField, Sampler
from ...registration.flow import agreement, slice_flow, to_grey
from .embedding import distances
from .layout import crossing

FIELD_SPACING_MM = 6.0


@dataclass(frozen=True, eq=False)
class Plane:
    """A plane and its exhale slice.

    Its motion fields are ``(j, i, 2)`` arrays on :attr:`lattice`, in mm along the plane's i and j. They point from
    exhale to now.
    """

    grid: Grid
    pixels: Array

    @cached_property
    def exhale(self) -> Array:
        """The exhale slice as registration takes it."""
        return to_grey(self.pixels)

    @cached_property
    def lattice(self) -> Grid:
        """Where fields are kept: coarser than the pixels, like the paper's control points."""
        return self.grid.with_spacing([FIELD_SPACING_MM, FIELD_SPACING_MM, self.grid.spacing[2]])

    @cached_property
    def body(self) -> Array:
        """Which lattice points lie in the body, lungs included. Flow in the air around it is only noise."""
        smooth = cv2.GaussianBlur(self.exhale, (0, 0), 3 / self._pixel_mm)
        bright = cv2.threshold(smooth, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1]
        hull = cv2.fillConvexPoly(np.zeros_like(bright), cv2.convexHull(cv2.findNonZero(bright)), [1])
        inside = Image(self.grid, hull[None]).sample(self.lattice.points()[0]) > 0.5
        return inside if inside[::2, ::2].any() else np.ones_like(inside)

    @cached_property
    def probes(self) -> Array:
        """The positions at which fields are compared: every other lattice point in the body."""
        return self.lattice.points()[0, ::2, ::2][self.body[::2, ::2]]

    def register(self, pixels: Array) -> tuple[Array, float]:
        """The field from exhale to a slice, and their agreement. Its values are those that float16 can save."""
        grey = to_grey(pixels)
        flow = slice_flow(self.exhale, grey, self._pixel_mm)
        field = Sampler(self.grid, flow[None])(self.lattice.points()[0]) * self.grid.spacing[:2]
        return field.astype(np.float16), agreement(self.exhale, grey, flow, self._pixel_mm)

    def register_all(self, slices: list[Array]) -> tuple[Array, Array, Array]:
        """The slices' fields, their agreements, and which of them are neither corrupt nor of someone else."""
        fields, agreements = (np.array(values) for values in zip(*map(self.register, slices), strict=True))
        vectors, shares = self.vectors(fields), agreements / max(np.median(agreements), 1e-6)
        genuine = [is_genuine(share, vectors[n], np.delete(vectors, n, 0)) for n, share in enumerate(shares)]
        return fields, agreements, np.array(genuine)

    def vectors(self, fields: Array) -> Array:
        """``(n, d)``: each field at the probes."""
        return _read(self.own_reader, fields)

    def reader(self, points: Array, components: Array) -> sparse.csr_array:
        """The matrix that takes a flattened field to its ``(n, c, 3)`` RAS ``components`` at ``(n, 3)`` positions."""
        size = np.array(self.lattice.size[:2])
        index = np.clip(self.lattice.ras_to_index(points)[:, :2], 0, size - 1.001)
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
        nodes = index.astype(int)[:, None] + corners
        weights = np.prod(1 - np.abs(nodes - index[:, None]), axis=-1)
        values = weights[:, None, :, None] * (components @ self.grid.directions[:, :2])[..., None, :]
        columns = np.broadcast_to((2 * nodes @ [1, size[0]])[:, None, :, None] + np.arange(2), values.shape)
        starts = np.arange(0, values.size + 1, 8, dtype=np.int32)
        entries = values.astype(np.float32).ravel(), columns.astype(np.int32).ravel(), starts
        return sparse.csr_array(entries, shape=(values.size // 8, 2 * size.prod()))

    @cached_property
    def own_reader(self) -> sparse.csr_array:
        """Takes a flattened field to its vectors at the probes."""
        return self.reader(self.probes, self.grid.directions.T[None, :2])

    def transport_from(self, source: "Plane") -> sparse.csr_array:
        """Takes a neighbour's flattened field to this plane's probes, through their exhale slices (Rao et al.)."""
        across = Image(source.grid, source.exhale[None]).sample(self.grid.points()[0])
        flow = slice_flow(self.exhale, np.rint(across).astype(np.uint8), self._pixel_mm)
        flow = cv2.GaussianBlur(flow, (0, 0), FIELD_SPACING_MM / self._pixel_mm)
        to_source = PushField(self.grid, (flow @ self.grid.axes[:, :2].T)[None]).resampled(self.lattice)
        jacobians = to_source.jacobian()[0, ::2, ::2][self.body[::2, ::2]]
        left, stretch, right = np.linalg.svd(jacobians)
        inverses = np.linalg.inv(left * np.clip(stretch, 0.5, 2)[:, None] @ right)  # anatomy that ends has no inverse
        return source.reader(to_source.map(self.probes), self.grid.directions.T[:2] @ inverses)

    @cached_property
    def _pixel_mm(self) -> float:
        return float(self.grid.spacing[:2].mean())


@dataclass(frozen=True, eq=False)
class Comparison:
    """A distance between two planes' fields: the mean, over views, of the L2 distance between what each reads."""

    views: list[tuple[sparse.csr_array, sparse.csr_array]]

    @classmethod
    def of_neighbours(cls, first: Plane, second: Plane) -> "Comparison":
        """Equation 5: compared once in each plane's anatomy."""
        return cls(
            [(first.own_reader, first.transport_from(second)), (second.transport_from(first), second.own_reader)]
        )

    @classmethod
    def of_crossing(cls, first: Plane, second: Plane) -> "Comparison":
        """Equation 6: the motion along the line that they share, which is S-I for a sagittal and a coronal plane."""
        line, along = crossing(first.grid, second.grid), np.cross(first.grid.normal, second.grid.normal)[None, None]
        return cls([(first.reader(line, along), second.reader(line, along))])

    def read(self, side: int, fields: Array) -> list[Array]:
        """For each view, ``(n, d)`` vectors of the fields of the first (0) or second (1) plane."""
        return [_read(view[side], fields) for view in self.views]

    @staticmethod
    def between(first: list[Array], second: list[Array]) -> Array:
        """The distance between each of one plane's readings and each of the other's."""
        return np.mean([distances(*pair) for pair in zip(first, second, strict=True)], axis=0)


def _read(reader: sparse.csr_array, fields: Array) -> Array:
    return np.ascontiguousarray((reader @ fields.reshape(len(fields), -1).astype(np.float32).T).T)


def find_exhale(grid: Grid, slices: list[Array]) -> Array:
    """The slice in which the anatomy lies highest, among those that belong with the most typical one."""
    typical = np.median(slices, axis=0)
    anchor = Plane(grid, min(slices, key=lambda pixels: np.abs(pixels - typical).mean()))
    fields, _, genuine = anchor.register_all(slices)
    heights = fields[:, anchor.body].mean(1, dtype=float) @ grid.directions[2, :2]
    return slices[int(np.where(genuine, heights, -np.inf).argmax())]


def is_genuine(agreement_share: float, vector: Array, known: Array) -> bool:
    """Whether a slice shows this patient, given its agreement with exhale as a share of its plane's usual one.

    A deep breath lowers the agreement as much as a similar body can, but its motion is a known one enlarged.
    """
    cosines = known @ vector / (np.linalg.norm(known, axis=1) * np.linalg.norm(vector) + 1e-9)
    return bool(agreement_share > (0.65 if cosines.max() > 0.85 else 0.85))
