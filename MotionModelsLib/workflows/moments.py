"""The trusted motions of a finished run, or of a saved model under slices or a surrogate."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..adaptive.tracker import Status
from ..errors import InputError
from ..geometry import Array, Image, Motion
from ..io.slices import Recording
from ..io.tables import read_signal
from ..population.model import load_model
from ..population.surrogate import SignalOptions
from .accumulate import UNTRUSTED, Run
from .apply import calibration_for
from .folder import MODEL
from .models import Model, open_model
from .progress import Progress, silent


@dataclass(frozen=True)
class Moments:
    """Motions of ``reference`` with their frame numbers and times. ``untrusted`` counts the frames left out.

    Targets lie on the reference or, if the model built that from its stream, on the anatomy under ``drawn_in``.
    """

    reference: Image
    frames: list[int]
    times_s: Array
    motions: list[Motion]
    untrusted: int = 0
    drawn_in: Motion | None = None


def of_run(
    results: Path | str,
    slices: Path | str | Recording | None = None,
    frames: slice = slice(None),
    progress: Progress = silent,
) -> Moments:
    """The chosen frames of a results folder, under its final model. A live run's folder holds its own slices."""
    run = Run(results, slices)
    wanted, motions = _chosen(results, len(run.times_s), frames), {}
    for done, frame in enumerate(wanted, 1):
        motions[frame] = run.motion(frame)
        progress(done, len(wanted))
    return _trusted(results, open_model(Path(results) / MODEL), run.recording, motions)


def of_slices(
    path: Path | str, recording: Recording, frames: slice = slice(None), progress: Progress = silent
) -> Moments:
    """The chosen frames of any slices, under a saved model that learns nothing from them.

    The frames between are tracked too, since a sudden change shows only against the frames before it.
    """
    model, wanted, motions = open_model(path), _chosen(path, len(recording), frames), {}
    model.tracker.adapt = False
    for index, frame in enumerate(recording[: wanted[-1] + 1]):
        estimate = model.tracker.estimate(frame)
        model.tracker.learn()
        if index in wanted:
            motions[index] = estimate.motion if estimate.status == Status.OK else None
        progress(index + 1, wanted[-1] + 1)
    return _trusted(path, model, recording, motions)


def of_signal(
    path: Path | str, surrogate: Path | str, signal: SignalOptions | None = None, frames: slice = slice(None)
) -> Moments:
    """The chosen rows of a signal, as ``apply`` reads it, under a fitted or personalised model.

    Rows beyond the breathing that the model knows are not trusted.
    """
    model, signal = load_model(path), signal or SignalOptions()
    times_s, values = read_signal(surrogate, signal.column, unit=signal.units)
    surrogate_mm = calibration_for(model, values, signal, surrogate)(values)
    wanted = _chosen(surrogate, len(times_s), frames)
    kept = [row for row in wanted if not model.extrapolates(surrogate_mm[row])]
    if not kept:
        raise InputError(f"{path}: every chosen value of the signal is beyond the breathing that the model knows")
    motions: list[Motion] = [model.motion(float(surrogate_mm[row])) for row in kept]
    return Moments(model.reference, kept, times_s[kept], motions, len(wanted) - len(kept))


def _chosen(source: Path | str, count: int, frames: slice) -> Sequence[int]:
    wanted = range(count)[frames]
    if not wanted or wanted.step < 0:
        raise InputError(f"{source}: --frames chooses none of the frames 0 to {count - 1} in time order")
    return wanted


def _trusted(source: Path | str, model: Model, recording: Recording, motions: dict[int, Motion | None]) -> Moments:
    kept = {frame: motion for frame, motion in motions.items() if motion is not None}
    reference = model.tracker.reference()
    if not kept or reference is None:
        raise InputError(f"{source}: has no trusted motion for any of the chosen frames ({UNTRUSTED})")
    drawn_in = None
    if model.drawn is not None:
        drawn_in = model.tracker.revisit(model.drawn.frame) or model.drawn.sketch
    elif not model.reference:
        drawn_in = model.tracker.revisit(recording[0])
    times_s = recording.times_s[list(kept)]
    return Moments(reference, list(kept), times_s, list(kept.values()), len(motions) - len(kept), drawn_in)
