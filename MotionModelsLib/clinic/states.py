"""A few slices that stand for every breathing state seen, however long the stream."""

import numpy as np

from ..geometry import Array, Frame
from ..geometry.packing import nest_each, pack_image, unnest_each, unpack_image
from .resumable import Resumable

CAPACITY = 24
_EXTREMES = 6


def frame_arrays(frame: Frame) -> dict[str, Array]:
    """A frame as plain arrays."""
    return pack_image("pixels", frame.image) | {"time_s": np.array(frame.time_s)}


def frame_from(arrays: dict[str, Array]) -> Frame:
    """The frame that :func:`frame_arrays` took apart."""
    return Frame(unpack_image("pixels", arrays), float(arrays["time_s"]))


class BreathingStates(Resumable):
    """Clusters trusted frames by where they put the targets, and keeps one frame per cluster with its count.

    The frames at both ends of each axis are kept too, with a count of 0, so that an envelope misses no extreme.
    """

    STATE = ("_centres", "_counts", "_reach_mm")

    def __init__(self) -> None:
        self._frames: list[Frame] = []
        self._centres, self._counts, self._reach_mm = np.empty((0, 3)), np.empty(0), 0.1

    def observe(self, frame: Frame, centre: Array) -> None:
        """Count a frame at which the targets' middle lay at ``centre``."""
        if not self._frames:
            self._frames = [frame] * _EXTREMES
            self._centres, self._counts = np.tile(centre, (_EXTREMES, 1)).astype(float), np.zeros(_EXTREMES)
        beyond = np.concatenate([centre < self._centres[:3].diagonal(), centre > self._centres[3:6].diagonal()])
        for index in np.flatnonzero(beyond):
            self._frames[index], self._centres[index] = frame, centre
        distances = np.linalg.norm(self._centres[_EXTREMES:] - centre, axis=1)
        if len(distances) and distances.min() <= self._reach_mm:
            self._counts[_EXTREMES + distances.argmin()] += 1
            return
        self._frames.append(frame)
        self._centres, self._counts = np.vstack([self._centres, centre]), np.append(self._counts, 1)
        if len(self._frames) > CAPACITY:
            self._merge_closest()

    def _merge_closest(self) -> None:
        centres = self._centres[_EXTREMES:]
        apart = np.linalg.norm(centres[:, None] - centres, axis=-1) + np.diag(np.full(len(centres), np.inf))
        self._reach_mm = max(self._reach_mm, float(apart.min()))
        pair = _EXTREMES + np.array(np.unravel_index(apart.argmin(), apart.shape))
        lighter, heavier = pair[np.argsort(self._counts[pair], kind="stable")]
        self._counts[heavier] += self._counts[lighter]
        del self._frames[lighter]
        self._centres, self._counts = np.delete(self._centres, lighter, 0), np.delete(self._counts, lighter)

    def weighted(self) -> list[tuple[Frame, float]]:
        """Each kept frame once, with the number of frames that it stands for, most superior first."""
        kept: dict[bytes, tuple[Frame, float]] = {}
        for index in np.argsort(-self._centres[:, 2], kind="stable"):
            key = self._centres[index].tobytes()
            kept[key] = self._frames[index], kept.get(key, (None, 0.0))[1] + float(self._counts[index])
        return list(kept.values())

    def state(self) -> dict[str, Array]:
        return super().state() | nest_each("frame", [frame_arrays(frame) for frame in self._frames])

    def restore(self, state: dict[str, Array]) -> None:
        super().restore(state)
        self._frames = [frame_from(arrays) for arrays in unnest_each("frame", state)]
