"""What the live method knows: the anatomy, the modes, and the planes with their remembered slices."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from ...geometry import Array, Grid, Image
from .anatomy import Anatomy
from .appearance import Slab
from .modes import Modes, model_grid
from .plane import Memory, Plane
from .series import interpolation

MOST_PLANES = 128
_MEMORY, _FEWEST_A_PLANE, _MOST_A_PLANE = 1000, 12, 150  # slices
_CROSSING_EMPHASIS, _LONE_EMPHASIS = 3.0, 20.0


@dataclass(eq=False)
class Model:
    """``anchored`` says that the anatomy was given, and ``other_contrast`` that it looks unlike the stream.

    ``inherited`` is the expected error, as a share of the motion, of modes that came from a prior; it is None for
    modes that were found here. ``shift`` is how far the patient has moved as a whole. Everything here lies where the
    patient is now, and publishing adds the way back.
    """

    anatomy: Anatomy
    modes: Modes
    anchored: bool = True
    other_contrast: bool = False
    inherited: float | None = None
    shift: Array = field(default_factory=lambda: np.zeros(3))
    taught: int = 0
    cycles: int = 0

    def __post_init__(self) -> None:
        self.planes: list[Plane] = []
        self._found: dict[bytes, Plane] = {}
        self._sampling: dict[Plane, sparse.csr_array] = {}

    @property
    def error_share(self) -> float:
        """The error that is left from too little learning, as a share of the motion."""
        if self.inherited is None:
            return 2.0 / (self.taught + 1)
        return self.inherited / (1 + self.taught / 3) ** 0.5

    def find(self, grid: Grid) -> Plane | None:
        """The plane that a slice lies in, if it is followed."""
        plane = self._found.get(key := grid.origin.tobytes() + grid.axes.tobytes())
        if plane is None or plane.grid.size != grid.size:
            plane = next((plane for plane in self.planes if plane.grid.matches(grid)), None)
            if plane is not None and len(self._found) < 4 * MOST_PLANES:
                self._found[key] = plane
        return plane

    def add_planes(self, grids: Sequence[Grid]) -> list[Plane]:
        """Start following those of the planes that the anatomy covers.

        A plane that crosses many counts for more, since it is their only link. So does a lone one, which has no
        neighbours to average its errors with.
        """
        planes = [Plane(grid, *given) for grid in grids if (given := self.anatomy.given_on(grid))]
        for plane in planes:
            if plane.grid not in self.anatomy.learnt:
                self.anatomy.learn(plane.grid, plane.given)
        for plane in planes:
            self.build_slab(plane)
        self.planes = [*self.planes, *planes]
        normals = np.array([plane.grid.normal for plane in self.planes]).reshape(-1, 3)
        families = (np.abs(normals @ normals.T) > 0.9).sum(1)
        for plane, family in zip(self.planes, families, strict=True):
            lone = len(self.planes) == 1
            plane.emphasis = _LONE_EMPHASIS if lone else min(float(families.max() / family), _CROSSING_EMPHASIS)
        return planes

    def extend(self, exhale: Image) -> None:
        """Follow a plane that the anatomy did not cover, on a larger grid if need be."""
        if not self.modes.grid.contains(exhale.grid.corners()).all():
            grid = model_grid([*(plane.grid for plane in self.planes), exhale.grid], [self.modes.grid])
            self.modes, self._sampling = Modes(grid, self.modes.sample(grid.points())), {}
        self.anatomy.given.append(exhale)
        self.add_planes([exhale.grid])

    def build_slab(self, plane: Plane) -> None:
        """Bring a plane's view of the anatomy up to date."""
        layers, layer_mm = self.anatomy.layers(plane.grid)
        plane.rest_pixels = self.anatomy.learnt[plane.grid].array[0]
        plane.slab = Slab(plane.grid, plane.features.of_layers(layers), layer_mm)

    def sampling(self, plane: Plane) -> sparse.csr_array:
        """The matrix that takes values on the model's grid to a plane's cells."""
        if plane not in self._sampling:
            self._sampling[plane] = interpolation(self.modes.grid, plane.cells())
        return self._sampling[plane]

    def modes_at(self, plane: Plane) -> Array:
        """The modes at a plane's cells, ``(cells, 3, modes)``."""
        values = self.modes.values
        return (self.sampling(plane) @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    def memories(self) -> list[Memory]:
        """Every remembered slice, in order of arrival."""
        return sorted((memory for plane in self.planes for memory in plane.memories), key=lambda memory: memory.serial)

    def remember(self, plane: Plane, memory: Memory, motion: Array | None = None) -> None:
        """Add a slice, linearised at ``motion`` or else where its weights put it."""
        memory.serial, self.taught = self.taught, self.taught + 1
        plane.measure(memory, (self.modes_at(plane) @ memory.weights).T if motion is None else motion)
        plane.remember(memory, min(max(_MEMORY // len(self.planes), _FEWEST_A_PLANE), _MOST_A_PLANE))
