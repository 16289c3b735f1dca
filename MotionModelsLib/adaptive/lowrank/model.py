"""The learning side: planes and modes, improved in short steps, and published when a cycle of steps is whole."""

from collections.abc import Generator, Iterator, Sequence
from typing import TypeVar

import numpy as np
from scipy import sparse

from ...errors import InputError
from ...geometry import Array, Frame, Grid, Image, LinearMotion, MotionBasis
from . import contrast, dynamics
from .anatomy import Anatomy, largest_family
from .appearance import Slab
from .fitting import improve, weigh
from .locating import Fit, Locator
from .plane import Memory, Plane, Residuals
from .smoothness import Modes, interpolation
from .tuning import T

FREE = T.free
"""How many weights each slice sets. One more mode, the resting offset, always has the weight one."""
MOST_PLANES = 128
_MOST_NODES = 1_000_000
_REACH_MM = T.reach

Result = TypeVar("Result")
Steps = Generator[float, None, None]
"""Work that pauses often. Each pause gives the work done since the last, in units of about a millisecond."""


def model_grid(planes: Sequence[Grid], others: Sequence[Grid]) -> Grid:
    """A grid around the planes and other grids, whose nodes are the cells of the largest family of planes."""
    family = [planes[n] for n in largest_family(planes)]
    first = family[0].with_spacing(T.cell)
    gap = np.median(np.diff([plane.origin @ first.normal for plane in family])) if len(family) > 1 else T.cell
    gap = abs(gap) * 2.0 ** np.round(np.log2(T.cell / abs(gap)))
    frame = Grid((1, 1, 1), first.origin, np.c_[first.axes[:, :2], first.normal * gap])
    index = frame.ras_to_index(np.concatenate([grid.corners() for grid in (*planes, *others)]))
    low, high = np.floor(index.min(0) + 0.01), np.ceil(index.max(0) - 0.01)
    margin = np.ceil(np.maximum(_REACH_MM / frame.spacing - (high - low) / 2, 0))
    size = high - low + 2 * margin + 1
    if size.prod() > _MOST_NODES:
        raise InputError(f"the slices and reference span {np.round(size * frame.spacing)} mm, which is too large")
    return Grid(tuple(size), frame.index_to_ras(low - margin), frame.axes)


class Model:
    """Modes and anatomy, with the slices that they are fitted to.

    ``shift`` is how far the patient has moved as a whole. Everything here lies where the patient is now, and
    publishing adds the way back. ``inherited`` is the expected error, as a share of the motion, of modes that
    were given rather than found here; it is None for modes found here.
    """

    def __init__(
        self, anatomy: Anatomy, modes: Modes, *, inherited: float | None, shift: Array, anchored: bool
    ) -> None:
        self.anatomy, self.modes, self.inherited, self.shift, self.anchored = anatomy, modes, inherited, shift, anchored
        self.planes: list[Plane] = []
        self.cycles = self.taught = self.seeded = 0
        self._precision = np.eye(FREE)
        self._modes_at: dict[Plane, Array] = {}
        self._sampling: dict[Plane, sparse.csr_array] = {}
        self._observed: list[Plane] = []
        self._known: dict[bytes, Plane] = {}
        self._turn, self.other_contrast = 0, False

    def find(self, grid: Grid) -> Plane | None:
        """The plane that a slice lies in, if it is followed."""
        plane = self._known.get(key := grid.origin.tobytes() + grid.axes.tobytes())
        if plane is None or plane.grid.size != grid.size:
            plane = next((plane for plane in self.planes if plane.grid.matches(grid)), None)
            if plane is not None and len(self._known) < 4 * MOST_PLANES:
                self._known[key] = plane
        return plane

    def add_planes(self, grids: Sequence[Grid]) -> list[Plane]:
        """Start following planes that the anatomy covers."""
        planes = [Plane(grid, *self.anatomy.given_on(grid)) for grid in grids]
        for plane in planes:
            if plane.grid not in self.anatomy.learnt:
                self.anatomy.learn(plane.grid, plane.given)
        for plane in planes:
            self._build_slab(plane)
        self.planes = [*self.planes, *planes]
        normals = np.array([plane.grid.normal for plane in self.planes]).reshape(-1, 3)
        families = (np.abs(normals @ normals.T) > 0.9).sum(1)
        for plane, family in zip(self.planes, families, strict=True):
            plane.emphasis = T.lone if len(self.planes) == 1 else min(float(families.max() / family), T.cross)
        return planes

    def extend(self, exhale: Image) -> None:
        """Follow a plane that the anatomy did not cover, on a larger grid if need be."""
        self.anatomy.given.append(exhale)
        self.add_planes([exhale.grid])
        if not self.modes.grid.contains(exhale.grid.corners()).all():
            grid = model_grid([plane.grid for plane in self.planes], [self.modes.grid])
            self.modes = Modes(grid, self.modes.sample(grid.points().reshape(-1, 3)))
            self._sampling, self._modes_at, self._observed = {}, {}, []

    @property
    def error_share(self) -> float:
        """The error that is left from too little learning, as a share of the motion."""
        if self.inherited is None:
            return 4.0 / (self.taught + 1)
        return self.inherited / (1 + self.taught / 3) ** 0.5

    def sampling(self, plane: Plane) -> sparse.csr_array:
        """The matrix that takes values on the model's grid to a plane's cells."""
        if plane not in self._sampling:
            self._sampling[plane] = interpolation(self.modes.grid, plane.lattice.points().reshape(-1, 3))
        return self._sampling[plane]

    def modes_at(self, plane: Plane) -> Array:
        """The modes at a plane's cells, ``(cells, 3, modes)``."""
        if plane not in self._modes_at:
            values = self.modes.values
            self._modes_at[plane] = (self.sampling(plane) @ values.reshape(len(values), -1)).reshape(
                -1, *values.shape[1:]
            )
        return self._modes_at[plane]

    def screen(self) -> None:
        """Give slices that were remembered unjudged their misfit, and forget those that fit far worse than most."""
        for plane in self.planes:
            if plane.memories:
                locator = Locator(plane, self.modes_at(plane), plane.memories)
                for memory in plane.memories:
                    memory.misfit = locator.fit(memory.features, memory.weights).misfit
        usual = np.median([memory.misfit for memory in self.memories()])
        for plane in self.planes:
            limit = max(4 * usual + 0.06, 2 * min((memory.misfit for memory in plane.memories), default=0))
            plane.memories = [memory for memory in plane.memories if memory.misfit <= limit]

    def memories(self) -> list[Memory]:
        """Every remembered slice, in order of arrival."""
        return sorted((memory for plane in self.planes for memory in plane.memories), key=lambda memory: memory.serial)

    def remember(self, plane: Plane, memory: Memory, motion: Array | None = None) -> None:
        """Add a slice, linearised at ``motion`` or else where its weights put it."""
        memory.serial, self.taught = self.taught, self.taught + 1
        plane.measure(memory, (self.modes_at(plane) @ memory.weights).T if motion is None else motion)
        plane.remember(memory, int(np.clip(T.total // len(self.planes), 12, T.most)))

    def cycle(self, *, remeasure: bool = True, minor: bool = True) -> Steps:
        """One round of learning: mobility, the slices' weights, a step on the modes, and fresh measurements."""
        planes = [plane for plane in self.planes if plane.memories]
        if planes != self._observed:
            self.modes.observe(np.concatenate([plane.lattice.points().reshape(-1, 3) for plane in planes]))
            self._observed = planes
            yield 1.5 * len(planes)
        self._prepare(planes, minor)
        yield self.modes.cost
        evidence = []
        for plane in planes:
            evidence.append(weigh(plane.memories, self.modes_at(plane), self._precision))
            yield len(evidence[-1].curvature) * (0.6 + 0.03 * len(plane.memories)) / 1000
        for _ in improve(self.modes, evidence, T.cg, balance=self.inherited is None or len(planes) > 2):
            yield self.modes.sampling.shape[0] / 7000 + self.modes.cost / 12
        self._modes_at = {}
        self.cycles += 1
        for plane in planes:
            weigh(plane.memories, self.modes_at(plane), self._precision, summed=False)
            yield len(plane.memories) * 0.02 + 0.5
        if remeasure:
            yield from self._remeasure(planes)

    def _prepare(self, planes: Sequence[Plane], minor: bool) -> None:
        memories = self.memories()
        if self.inherited is None:
            size = np.float32(np.sqrt(np.mean([memory.weights[0] ** 2 for memory in memories])))
            if self.cycles and size > 1e-3:
                self.modes.rescale_first(size)
                for memory in memories:
                    memory.weights[0] /= size
        self.modes.refresh_mobility(np.concatenate([plane.evidence() for plane in planes]))
        seeding = self.inherited is None and minor and (self.seeded < T.seeds or self.taught < T.seed_until)
        if minor and len(memories) >= 20:
            self._precision = dynamics.expect(memories, FREE, seeding)
        if seeding:
            self.seeded += 1
            if self.seeded == T.seeds:
                self.modes.sow(range(3, FREE))
        self._modes_at = {}

    def _remeasure(self, planes: Sequence[Plane]) -> Steps:
        """Linearise afresh the slices of the planes whose turn it is, and learn those planes' appearance."""
        left = T.remeasure
        for _ in planes:
            plane = planes[self._turn % len(planes)]
            self._turn += 1
            residuals = Residuals(plane) if T.learn_t and (plane.fresh >= T.fresh or self.cycles < T.early) and self.cycles > T.first_t else None
            for memory in list(plane.memories):
                measured = plane.measure(memory, (self.modes_at(plane) @ memory.weights).T)
                if residuals:
                    residuals.add(*measured)
                yield 0.1 + memory.features.size / 22000
            if residuals:
                self._learn_appearance(plane, residuals)
                yield plane.given.size / 8000
            if (left := left - len(plane.memories)) <= 0:
                return

    def _learn_appearance(self, plane: Plane, residuals: Residuals) -> None:
        """Move towards the motion-compensated mean. The given image keeps a share, so that rest stays where it was."""
        mean = plane.features.corrected(self.anatomy.learnt[plane.grid].array[0], residuals.mean())
        count = len(plane.memories)
        if self.other_contrast:
            mean = contrast.realigned(plane.grid, plane.given, mean)
        else:
            mean = plane.given + (mean - plane.given) * min(count / (count + T.half), T.anchor)
        self.anatomy.learn(plane.grid, mean)
        self._build_slab(plane)
        plane.fresh = 0

    def _build_slab(self, plane: Plane) -> None:
        layers, layer_mm = self.anatomy.layers(plane.grid)
        plane.rest_pixels = layers[len(layers) // 2].copy()
        plane.slab = Slab(plane.grid, plane.features.of_layers(layers), layer_mm)


def finish(steps: Generator[float, None, Result]) -> Result:
    """Do paused work to its end."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value
