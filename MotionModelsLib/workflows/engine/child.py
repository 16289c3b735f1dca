"""The child's side of the engine: it obeys the parent's commands and publishes its state."""

import threading
import time
import traceback
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

from ...clinic.anatomy import coarsened
from ...errors import InputError
from ...io.slices import read_slices
from ...link.endpoint import Endpoint
from ..session import Session, TrackingOptions
from .channel import Latest, Message, Ordered
from .feeds import Feed, played_feed, pushed_feed, scanner_feed
from .reporter import Reporter
from .run import LiveRun, RunSettings
from .sources import SOURCES, Files, Phantom, Pushed
from .state import EngineState, Phase

_COMMAND_POLL_S, _REFRESH_S = 0.01, 0.2
_FIRST_REFERENCE_GAP_S, _LONGEST_REFERENCE_GAP_S = 5.0, 120.0
_MOST_REFERENCE_VOXELS = 4_000_000


def serve(folder: Path, cut: threading.Event) -> None:
    """Do the run that the first command describes. ``cut`` is set when the parent no longer wants it."""
    commands = Ordered(folder, "command")
    start = commands.take()
    assert start is not None
    with closing(Latest(folder, "state")) as states, closing(Latest(folder, "reference")) as references:
        reporter = Reporter(partial(_publish, states), start["field_voxels"])
        run = LiveRun(reporter, after_learning=_ReferenceWatch(references))
        threading.Thread(target=_obey, args=(commands, run, reporter, cut), name="commands", daemon=True).start()
        try:
            results = start["results"] and Endpoint(**start["results"])
            settings = RunSettings(Path(start["out"]), results, start["frames"], start["resume"])
            summary = run.run(*_open(start, folder), settings)
            reporter.end(Phase.FINISHED, summary=summary)
        except (InputError, OSError) as error:
            reporter.end(Phase.FAILED, str(error))
        except Exception as error:
            reporter.end(Phase.FAILED, f"The engine failed: {error!r}\n\n{traceback.format_exc()}")


def _open(start: Message, folder: Path) -> tuple[Feed, TrackingOptions]:
    kind, values = start["source"]
    source, options = SOURCES[kind](**values), TrackingOptions(**start["options"])
    if isinstance(source, Phantom):
        feed, options = _phantom(source, options, folder)
    elif isinstance(source, Files):
        recording = read_slices(source.path, series=source.series, period_s=source.period_s, time_axis=source.time_axis)
        feed = played_feed(recording, len(recording), source.speed)
    elif isinstance(source, Pushed):
        feed = pushed_feed(Ordered(folder, "slice"), source.every_slice)
    else:
        feed = scanner_feed(source)
    return feed, options


def _phantom(source: Phantom, options: TrackingOptions, folder: Path) -> tuple[Feed, TrackingOptions]:
    """The phantom's feed, and the options with its reference and points where they named none."""
    from ...io.images import write_image
    from ...io.targets import Points, write_points
    from ...phantoms.scanner import ScanSettings, simulate

    scan = simulate(replace(ScanSettings.small() if source.small else ScanSettings(), **source.changes))
    if options.reference is None:
        options = replace(options, reference=folder / "phantom")
        for number, image in enumerate(scan.reference):
            write_image(image, folder / "phantom" / f"{number:03d}.nrrd")
    if options.points is None and options.structures is None:
        options = replace(options, points=folder / "points.csv")
        write_points(Points(scan.labels, scan.points), folder / "points.csv")
    return played_feed(scan, len(scan), source.speed, over_loopback=True), options


def _publish(states: Latest, state: EngineState) -> None:
    states.put({field.name: getattr(state, field.name) for field in fields(state)})


def _obey(commands: Ordered, run: LiveRun, reporter: Reporter, cut: threading.Event) -> None:
    """Runs beside the model, so that pausing and stopping act at once."""
    refresh_s, stopped = 0.0, False
    while True:
        last_round = cut.wait(_COMMAND_POLL_S)
        while (message := commands.take()) is not None:
            match message:
                case {"command": "pause", "paused": paused}:
                    run.pause(paused)
                case {"command": "freeze", "frozen": frozen}:
                    run.soon(partial(_freeze, reporter, frozen))
                case {"command": "save", "path": path}:
                    run.soon(partial(_save, reporter, path))
                case {"command": "stop"}:
                    stopped = True
                    run.stop()
        if last_round:
            run.stop(finished=stopped, report=False)
            return
        if time.perf_counter() > refresh_s:
            refresh_s = time.perf_counter() + _REFRESH_S
            run.refresh()


def _freeze(reporter: Reporter, frozen: bool, session: Session) -> None:
    session.tracker.adapt = not frozen
    reporter.change(learning=not frozen)


def _save(reporter: Reporter, path: str, session: Session) -> None:
    saves = reporter.state.saves + 1
    try:
        session.save_model(Path(path))
    except (InputError, OSError) as error:
        reporter.change(saves=saves, saved=None, message=f"The model was not saved: {error}")
    else:
        reporter.change(saves=saves, saved=path)


class _ReferenceWatch:
    """Publishes the model's reference when it appears and, ever less often, when the model has changed."""

    def __init__(self, channel: Latest) -> None:
        self._channel, self._version, self._due_s, self._gap_s = channel, -1, 0.0, _FIRST_REFERENCE_GAP_S

    def __call__(self, session: Session) -> None:
        tracker = session.tracker
        if tracker.version == self._version or time.perf_counter() < self._due_s:
            return
        self._version = tracker.version
        if (reference := tracker.reference()) is not None:
            if reference.array.size > _MOST_REFERENCE_VOXELS:  # the parent copies it on its main thread
                reference = reference.resampled(coarsened(reference.grid, _MOST_REFERENCE_VOXELS))
            self._channel.put({"reference": reference})
            self._due_s = time.perf_counter() + self._gap_s
            self._gap_s = min(2 * self._gap_s, _LONGEST_REFERENCE_GAP_S)
