"""Accumulates a dose or temperature volume onto the reference, through the motion of a finished run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..adaptive.tracker import Status
from ..clinic import accumulation
from ..errors import InputError
from ..geometry import Array, Image, Motion
from ..io.images import open_volumes
from ..io.slices import Recording, read_slices
from ..io.stored import StoredImage
from ..threads import one_blas_thread
from .folder import MODEL, read_summary
from .journal import read_log
from .models import load_tracker
from .progress import Progress, silent

_GROUPS, _PROBES = 32, 24
_MOST_LEFT_OUT, _LONGEST_GAP_S = 0.2, 10.0
UNTRUSTED = "slices missing, flagged, or from before a lasting shift"


@dataclass(frozen=True)
class Accumulated:
    """The volume on the reference anatomy, the time that went into it, and the time without trusted motion."""

    image: Image
    counted_s: float
    untrusted_s: float


class Run:
    """A results folder with its slices. The final model gives the motion of each frame that was not flagged."""

    def __init__(self, results: Path | str, slices: Path | str | Recording | None = None) -> None:
        self.results = Path(results)
        read_summary(self.results)
        if slices is None and not (self.results / "recording").is_dir():
            raise InputError(f"{results}: holds no recording; name the slices that were tracked with --slices")
        self.recording = slices if isinstance(slices, Recording) else read_slices(slices or self.results / "recording")
        log = read_log(self.results)
        frames = np.isfinite(log["plane"])
        self.times_s = log["time_s"][frames]
        given_s = self.recording.times_s[: len(self.times_s)]
        if len(given_s) != len(self.times_s) or np.ptp(given_s - self.times_s) > 1e-3:
            raise InputError(f"{results}: these slices are not the ones tracked there; their number or times differ")
        self.trusted = np.isin(log["status"], (Status.OK, Status.CALIBRATING, Status.SKIPPED, Status.STALLED))[frames]
        self.opened = log["gate_open"][frames] == 1
        # A frame stands for the time until the next row, which in a gap is the stall.
        held_s = np.diff(log["time_s"]).clip(0)
        self.held_s = np.append(held_s, np.median(held_s) if len(held_s) else 1.0)[frames]
        stalls = np.flatnonzero(~frames[:-1])
        self._stall_times_s, self._stalled_s = log["time_s"][stalls], held_s[stalls]
        self.tracker = load_tracker(self.results / MODEL)

    def stalled_s(self, start_s: float) -> float:
        """The time spent in stalls that began at ``start_s`` or later."""
        return float(self._stalled_s[self._stall_times_s >= start_s].sum())

    def motion(self, frame: int) -> Motion | None:
        """The motion of a frame, or None where it cannot be trusted."""
        return self.tracker.revisit(self.recording[frame]) if self.trusted[frame] else None


def accumulate(
    run: Run,
    volume: Path | str,
    *,
    combine: str = "mean",
    gated: bool = False,
    start_s: float | None = None,
    interval_s: float | None = None,
    progress: Progress = silent,
) -> Accumulated:
    """Accumulate one volume that stood still in the room throughout, or a series of them ``interval_s`` apart.

    With ``gated``, one volume counts only while the gate was open. Either kind begins at ``start_s``, by default
    with the first slice. A series that has a volume for every slice needs no interval.
    """
    volumes = open_volumes(volume)
    reference = run.tracker.reference()
    if reference is None:
        raise InputError(f"{run.results}: its model was never calibrated, so it has no motion")
    if not _overlap(volumes[0], reference):
        raise InputError(f"{volume}: does not overlap the tracked anatomy")
    with one_blas_thread():
        if len(volumes) == 1:
            if combine == "sum" or interval_s is not None:
                raise InputError(f"{volume}: is one volume; --combine sum and --interval-s need a series")
            start_s = run.times_s[0] if start_s is None else start_s
            if not start_s <= run.times_s[-1]:
                raise InputError(f"{run.results}: ends at {run.times_s[-1]:g} s, before --start-s {start_s:g}")
            return _accumulate_one(run, volumes[0].read_finite(), combine, gated, start_s, progress)
        if gated:
            raise InputError(f"{volume}: is a series, which shows what was delivered; --gated is for one volume")
        times_s, seconds = _series_times(run, volume, len(volumes), start_s, interval_s)
        image = accumulation.accumulate(_series(run, volumes, times_s, seconds, progress), combine)
        return Accumulated(image, float(seconds.sum()), 0.0)


def _overlap(volume: StoredImage, reference: Image) -> bool:
    grids = volume.grid, reference.grid
    return any(a.contains(b.with_spacing(b.spacing * b.size / 12).points(), 10).any() for a, b in (grids, grids[::-1]))


def _accumulate_one(
    run: Run, volume: Image, combine: str, gated: bool, start_s: float, progress: Progress
) -> Accumulated:
    wanted = np.flatnonzero((run.opened if gated else True) & (run.held_s > 0) & (run.times_s >= start_s))
    probes, displacements = _probes(volume), {}
    for done, frame in enumerate(wanted.tolist(), 1):
        if (motion := run.motion(frame)) is not None:
            displacements[frame] = motion.pull(probes).ravel()
        progress(done, len(wanted) + _GROUPS)
    if gated and not len(wanted):
        raise InputError(f"{run.results}: the gate was never open from {start_s:g} s on")
    if not displacements:
        raise InputError(f"{run.results}: no slice that counts has trusted motion ({UNTRUSTED})")
    lost = ~np.isin(wanted, list(displacements))
    _refuse_lasting_gap(run, wanted, lost, start_s)
    frames, rows = np.array(list(displacements)), np.array(list(displacements.values()), float)
    left_out_s = run.held_s[wanted[lost]].sum() + (0 if gated else run.stalled_s(start_s))
    if (share := left_out_s / (left_out_s + run.held_s[frames].sum())) > _MOST_LEFT_OUT:
        raise InputError(f"{run.results}: {share:.0%} of the time has no trusted motion ({UNTRUSTED})")
    chosen, seconds = accumulation.group_moments(rows, run.held_s[frames], _GROUPS)

    def moments() -> Iterator[tuple[Image, Motion, float]]:
        for done, (frame, group_s) in enumerate(zip(frames[chosen].tolist(), seconds, strict=True), 1):
            if (motion := run.motion(frame)) is not None:
                yield volume, motion, group_s
            progress(len(wanted) + _GROUPS * done // len(chosen), len(wanted) + _GROUPS)

    return Accumulated(accumulation.accumulate(moments(), combine), float(seconds.sum()), float(left_out_s))


def _refuse_lasting_gap(run: Run, wanted: Array, lost: Array, start_s: float) -> None:
    """Scattered frames can be left out of a mean. A long stretch cannot, since the patient may have lain elsewhere."""
    stretches, _ = ndimage.label(ndimage.median_filter(lost.astype(np.uint8), 7))  # a few frames may fit by chance
    ends_s = np.append(start_s, run.times_s[wanted] + run.held_s[wanted])
    begins_s = np.append(run.times_s[wanted], ends_s[-1])
    for (stretch,) in reversed(ndimage.find_objects(stretches)):
        from_s, to_s = ends_s[stretch.start], begins_s[stretch.stop]
        if to_s - from_s > _LONGEST_GAP_S:
            advice = f"; --start-s {to_s:g} accumulates the rest alone" if stretch.stop < len(wanted) else ""
            raise InputError(
                f"{run.results}: has no trusted motion from {from_s:g} to {to_s:g} s, as when the patient shifts for "
                f"good; a result without that time would be wrong{advice}"
            )


def _probes(volume: Image) -> Array:
    """Positions spread through the volume in proportion to its values, where motion matters most."""
    running = np.cumsum(volume.array - volume.array.min() + 1e-9, dtype=float)
    chosen = running.searchsorted((np.arange(_PROBES) + 0.5) / _PROBES * running[-1])
    return volume.grid.index_to_ras(np.column_stack(np.unravel_index(chosen, volume.array.shape)[::-1]))


def _series_times(
    run: Run, path: Path | str, count: int, start_s: float | None, interval_s: float | None
) -> tuple[Array, Array]:
    if interval_s is None and start_s is None and count == len(run.times_s):
        return run.times_s, run.held_s
    if interval_s is None or not 0 < interval_s < np.inf:
        raise InputError(f"{path}: holds {count} volumes for {len(run.times_s)} slices; give a positive --interval-s")
    return (run.times_s[0] if start_s is None else start_s) + interval_s * np.arange(count), np.full(count, interval_s)


def _series(
    run: Run, volumes: Sequence[StoredImage], times_s: Array, seconds: Array, progress: Progress
) -> Iterator[tuple[Image, Motion, float]]:
    """Each volume with the motion of the nearest trusted slice, which must lie within one period of it."""
    reach_s = 1.01 * np.percentile(run.held_s, 90)
    for index, (volume, time_s) in enumerate(zip(volumes, times_s, strict=True)):
        apart_s = np.abs(run.times_s - time_s)
        near = (run.motion(int(frame)) for frame in np.argsort(apart_s)[:3] if apart_s[frame] <= reach_s)
        if (motion := next(filter(None, near), None)) is None:
            raise InputError(
                f"{run.results}: has no trusted motion at {time_s:g} s, the time of volume {index + 1} ({UNTRUSTED})"
            )
        yield volume.read_finite(), motion, seconds[index]
        progress(index + 1, len(volumes))
