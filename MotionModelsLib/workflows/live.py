"""Tracks a scanner's stream in this process."""

import signal
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..link.endpoint import Endpoint
from .engine.feeds import scanner_feed
from .engine.reporter import Reporter
from .engine.run import LiveRun, RunSettings
from .engine.state import EngineState
from .interrupts import on_interrupt
from .options import TrackingOptions


def live(
    scanner: Endpoint,
    options: TrackingOptions,
    out: Path | str,
    *,
    results: Endpoint | None = None,
    frames: int | None = None,
    resume: bool = False,
    show: Callable[[EngineState], object] = lambda _: None,
) -> dict[str, Any]:
    """Record and track slices until there have been ``frames``, or until Ctrl-C. Gives the summary.

    After Ctrl-C, an error or a kill, ``resume`` continues in the same folder. ``show`` gets each change of state.
    """
    settings = RunSettings(Path(out), results, frames, resume)
    run = LiveRun(Reporter(show, field_voxels=0))
    stopper = threading.Thread(target=lambda: run.stop(finished=False), name="stop")
    with on_interrupt(stopper.start, signal.SIGTERM):
        return run.run(scanner_feed(scanner), options, settings)
