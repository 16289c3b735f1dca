"""A few slices that stand for every breathing state seen, however long the stream."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..geometry import Array, Frame, LinearMotion, Motion, MotionBasis
from ..geometry.packing import nest_each, pack_image, unnest_each, unpack_grid, unpack_image
from .anatomy import coarsened
from .resumable import Resumable

CAPACITY = 24
_EXTREMES = 6
_SKETCH_NODES = 8000


@dataclass(frozen=True)
class Snapshot:
    """A slice, with a coarse copy of its motion for the day that a changed model no longer fits it."""

    frame: Frame
    sketch: LinearMotion | None = None

    @classmethod
    def of(cls, frame: Frame, motion: Motion | None) -> Self:
        """The slice with a sketch of this motion."""
        if motion is None:
            return cls(frame)
        grid = coarsened(motion.grid, _SKETCH_NODES)
        return cls(frame, _as_motion(MotionBasis(grid, motion.pull(grid.points())[None])))

    def arrays(self) -> dict[str, Array]:
        """The snapshot as plain arrays."""
        arrays = pack_image("pixels", self.frame.image) | {"time_s": np.array(self.frame.time_s)}
        if self.sketch is None:
            return arrays
        return arrays | {"pull": self.sketch.basis.fields[0], "pull_to_ras": self.sketch.grid.matrix}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        """The reverse of :meth:`arrays`."""
        frame = Frame(unpack_image("pixels", arrays), float(arrays["time_s"]))
        if (pull := arrays.get("pull")) is None:
            return cls(frame)
        return cls(frame, _as_motion(MotionBasis(unpack_grid(arrays["pull_to_ras"], pull.shape), pull[None])))


def _as_motion(field: MotionBasis) -> LinearMotion:
    return LinearMotion(field, np.ones(1), lambda points: np.full(points.shape[:-1], np.nan))


class BreathingStates(Resumable):
    """Clusters trusted frames by where they put the targets, and keeps one snapshot per cluster with its count.

    The frames at both ends of each axis are kept too, with a count of 0, so that an envelope misses no extreme.
    """

    STATE = ("_centres", "_counts", "_reach_mm")

    def __init__(self) -> None:
        self._snapshots: list[Snapshot] = []
        self._centres, self._counts, self._reach_mm = np.empty((0, 3)), np.empty(0), 0.1

    def observe(self, frame: Frame, motion: Motion | None, centre: Array) -> None:
        """Count a frame at which the targets' middle lay at ``centre``."""
        snapshot = None
        if not self._snapshots:
            self._snapshots = [snapshot := Snapshot.of(frame, motion)] * _EXTREMES
            self._centres, self._counts = np.tile(centre, (_EXTREMES, 1)).astype(float), np.zeros(_EXTREMES)
        beyond = np.concatenate([centre < self._centres[:3].diagonal(), centre > self._centres[3:6].diagonal()])
        for index in np.flatnonzero(beyond):
            snapshot = snapshot or Snapshot.of(frame, motion)
            self._snapshots[index], self._centres[index] = snapshot, centre
        distances = np.linalg.norm(self._centres[_EXTREMES:] - centre, axis=1)
        if len(distances) and distances.min() <= self._reach_mm:
            self._counts[_EXTREMES + distances.argmin()] += 1
            return
        self._snapshots.append(snapshot or Snapshot.of(frame, motion))
        self._centres, self._counts = np.vstack([self._centres, centre]), np.append(self._counts, 1)
        if len(self._snapshots) > CAPACITY:
            self._merge_closest()

    def _merge_closest(self) -> None:
        centres = self._centres[_EXTREMES:]
        apart = np.linalg.norm(centres[:, None] - centres, axis=-1) + np.diag(np.full(len(centres), np.inf))
        self._reach_mm = max(self._reach_mm, float(apart.min()))
        pair = _EXTREMES + np.array(np.unravel_index(apart.argmin(), apart.shape))
        lighter, heavier = pair[np.argsort(self._counts[pair], kind="stable")]
        self._counts[heavier] += self._counts[lighter]
        del self._snapshots[lighter]
        self._centres, self._counts = np.delete(self._centres, lighter, 0), np.delete(self._counts, lighter)

    def weighted(self) -> list[tuple[Snapshot, float]]:
        """Each snapshot once, with the number of frames that it stands for, the most superior first."""
        kept: dict[bytes, tuple[Snapshot, float]] = {}
        for index in np.argsort(-self._centres[:, 2], kind="stable"):
            key = self._centres[index].tobytes()
            kept[key] = self._snapshots[index], kept.get(key, (None, 0.0))[1] + float(self._counts[index])
        return list(kept.values())

    def state(self) -> dict[str, Array]:
        return super().state() | nest_each("snapshot", [snapshot.arrays() for snapshot in self._snapshots])

    def restore(self, state: dict[str, Array]) -> None:
        super().restore(state)
        self._snapshots = [Snapshot.from_arrays(arrays) for arrays in unnest_each("snapshot", state)]
