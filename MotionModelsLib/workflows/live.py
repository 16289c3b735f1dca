"""Tracks a scanner's stream in this process."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..link.endpoint import Endpoint
from .engine.feeds import scanner_feed
from .engine.reporter import Reporter
from .engine.run import LiveRun, RunSettings
from .engine.state import EngineState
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
    with _on_interrupt(lambda: run.stop(finished=False)):
        return run.run(scanner_feed(scanner), options, settings)


@contextmanager
def _on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM calls ``stop`` on another thread. A second acts as usual."""
    main = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if main}
    usual = {number: handler for number, handler in usual.items() if handler is not None}  # a host's own, set in C

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def interrupted(*_: object) -> None:
        restore()
        threading.Thread(target=stop, name="stop").start()

    for number in usual:
        signal.signal(number, interrupted)
    try:
        yield
    finally:
        restore()
