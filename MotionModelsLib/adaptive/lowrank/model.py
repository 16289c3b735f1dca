"""The learning side: planes and modes, improved in short steps, and published when a cycle of steps is whole."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...errors import InputError
from ...geometry import Array, Frame, Grid, Image, LinearMotion, MotionBasis
from . import dynamics
from .anatomy import Anatomy, largest_family
from .appearance import Slab
from .fitting import improve, weigh
from .locating import Fit, Locator
from .plane import Memory, Plane, Residuals
from .smoothness import Modes, interpolation
from .trust import Habit
from .tuning import T
from .uncertainty import Uncertainty

FREE = T.free
"""How many weights each slice sets. One more mode, the resting offset, always has the weight one."""
MOST_PLANES = 128
_MOST_NODES = 1_000_000
_REACH_MM = 48.0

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


def at_rest() -> Array:
    """The weights of the reference."""
    return np.eye(FREE + 1, dtype=np.float32)[-1]


@dataclass(frozen=True)
class View:
    """One plane as the latency path sees it. ``rest`` is the weights at which the plane's own image was taken."""

    locator: Locator
    habit: Habit
    rest: Array | float = 0.0


@dataclass(frozen=True)
class Published:
    """The model as the latency path sees it."""

    basis: MotionBasis
    views: dict[Plane, View]
    uncertainty: Uncertainty
    shift: Array

    def modes_at(self, plane: Plane) -> Array:
        """The modes at a plane's cells, ``(cells, 3, modes)``, without the patient's shift."""
        modes = self.basis.sample(plane.lattice.points().reshape(-1, 3)).swapaxes(1, 2).copy()
        modes[..., -1] += self.shift
        return modes

    def motion(self, fit: Fit, view: View) -> LinearMotion:
        """The motion of a fitted slice."""
        return LinearMotion(self.basis, fit.weights - view.rest, self.uncertainty.of(fit, view.habit))


class Model:
    """Modes and anatomy, with the slices that they are fitted to.

    ``shift`` is how far the patient has moved as a whole. Everything here lies where the patient is now, and
    publishing adds the way back. ``inherited`` is the expected error, as a share of the motion, of modes that
    were given rather than found here; it is None for modes found here.
    """

    published: Published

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
        self._turn = 0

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
            plane.emphasis = min(float(families.max() / family), T.cross)
        return planes

    def extend(self, exhale: Image) -> None:
        """Follow a plane that the anatomy did not cover, on a larger grid if need be."""
        self.anatomy.given.append(exhale)
        self.add_planes([exhale.grid])
        if not self.modes.grid.contains(exhale.grid.corners()).all():
            grid = model_grid([plane.grid for plane in self.planes], [self.modes.grid])
            self.modes = Modes(grid, self.modes.sample(grid.points().reshape(-1, 3)))
            self._sampling, self._modes_at, self._observed = {}, {}, []
        finish(self.publish())

    def modes_at(self, plane: Plane) -> Array:
        """The modes at a plane's cells, ``(cells, 3, modes)``."""
        if plane not in self._modes_at:
            if plane not in self._sampling:
                self._sampling[plane] = interpolation(self.modes.grid, plane.lattice.points().reshape(-1, 3))
            values = self.modes.values
            self._modes_at[plane] = (self._sampling[plane] @ values.reshape(len(values), -1)).reshape(
                -1, *values.shape[1:]
            )
        return self._modes_at[plane]

    def fit(self, plane: Plane, frame: Frame, features: Array) -> tuple[Fit, View]:
        """A slice's weights under the published model. This is the latency path."""
        view = self.published.views.get(plane)
        if view is not None and view.habit.allows(fit := view.locator.fit(features), 0.5):
            return fit, view
        guide, modes = Memory(features, frame.time_s, at_rest()), self.published.modes_at(plane)
        self.first_look(plane, frame, guide, modes)
        if view is None:
            view = View(Locator(plane, modes, [guide]), Habit([]))
            return view.locator.fit(features), view
        return min(fit, view.locator.fit(features, guide.weights), key=lambda fit: fit.misfit), view

    def first_look(self, plane: Plane, frame: Frame, guide: Memory, modes: Array) -> None:
        """Set a slice's weights from its optical flow, which reaches further than the fit to intensities does."""
        plane.measure(guide, plane.flow(frame.image.array[0], self.anatomy.learnt[plane.grid].array[0]))
        weigh([guide], modes, np.eye(modes.shape[2] - 1), summed=False)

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
            residuals = Residuals(plane) if T.learn_t and plane.fresh >= T.fresh and self.cycles > 4 else None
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
        self.anatomy.learn(plane.grid, plane.given + (mean - plane.given) * min(count / (count + 2), T.anchor))
        self._build_slab(plane)
        plane.fresh = 0

    def _build_slab(self, plane: Plane) -> None:
        layers, layer_mm = self.anatomy.layers(plane.grid)
        plane.slab = Slab(plane.grid, plane.features.of_layers(layers), layer_mm)

    def publish(self) -> Steps:
        """Prepare the latency path's copy of the model, and then put it in place."""
        grid, views, rests = self.modes.grid, {}, self._rests()
        fields = np.moveaxis(self.modes.values.reshape(*grid.shape, 3, -1), -1, 0).copy()
        fields[-1] -= self.shift
        basis = MotionBasis(grid, fields)
        basis.sample(grid.origin)
        yield self.modes.cost / 2
        shown = np.zeros(len(self.modes.values), np.float32)
        for plane in self.planes:
            if plane.memories:
                locator = Locator(plane, self.modes_at(plane), plane.memories)
                views[plane] = View(locator, Habit(plane.memories), rests.get(plane, 0.0))
                shown += self._sampling[plane].T @ plane.evidence()
                yield 0.5 + plane.rest.shape[1] / 10000
        uncertainty = Uncertainty(self.modes, shown, self.memories(), self.inherited)
        self.published = Published(basis, views, uncertainty, self.shift)
        yield self.modes.cost / 2

    def _rests(self) -> dict[Plane, Array]:
        """Without a reference each plane's image has its own exhale. Their least deep slices show how these differ."""
        if self.anchored or not T.rests:
            return {}
        exhales = {}
        for plane in self.planes:
            if len(plane.memories) >= 6:
                weights = np.array([memory.weights for memory in plane.memories])
                exhales[plane] = weights[weights[:, 0] <= np.quantile(weights[:, 0], T.rests)].mean(0)
        common = np.mean(list(exhales.values()), 0) if exhales else 0.0
        return {plane: exhale - common for plane, exhale in exhales.items()}


def finish(steps: Iterator[float]) -> None:
    """Do paused work to its end."""
    for _ in steps:
        pass
