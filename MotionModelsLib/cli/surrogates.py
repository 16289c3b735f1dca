"""The options and progress display that ``population``, ``fit`` and ``apply`` share."""

import argparse
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from ..population import MOTIONS, UNITS
from ..workflows.interrupts import on_interrupt

if TYPE_CHECKING:
    from ..population.jobs import Jobs
    from ..population.surrogate import SignalOptions


def positive(text: str) -> int:
    """An argparse type: a whole number from 1 up."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def add_signal_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say what a surrogate's numbers mean."""
    add = parser.add_argument
    add("--units", choices=UNITS, help="of the surrogate (default mm); an arbitrary one is scaled by its range")
    add("--inhale-high", action="store_true", help="the surrogate rises on inhaling, as a belt's does")
    add("--column", metavar="NAME", help="the column of the surrogate file that holds the signal")


def signal_options(arguments: argparse.Namespace) -> "SignalOptions":
    """The parsed signal options."""
    from ..population.surrogate import SignalOptions

    levels = (getattr(arguments, name, None) for name in ("exhale", "inhale"))
    return SignalOptions(arguments.units, arguments.inhale_high, arguments.column, *levels)


def add_registration_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of commands that register a subject's dynamics."""
    parser.add_argument("--motion", choices=MOTIONS, default="auto", help="default: chosen by the residual")
    add_signal_options(parser)
    add_job_options(parser)


def add_job_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--jobs`` and ``--progress``."""
    add = parser.add_argument
    add("--jobs", type=positive, metavar="N", help="the number of threads (default: one a core)")
    add("--progress", choices=("bar", "json"), default="bar", help="json prints a line a step on standard output")


class _Bar:
    """One progress bar, reused for each stage."""

    def __init__(self) -> None:
        from tqdm import tqdm

        self._bar: Any = tqdm(disable=None, leave=False)
        self._stage = ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage != self._stage:
            self._stage = stage
            self._bar.set_description(stage, refresh=False)
            self._bar.reset(total)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        self._bar.close()


def _print_json(stage: str, done: int, total: int) -> None:
    print(json.dumps({"stage": stage, "done": done, "total": total}), flush=True)


@contextmanager
def interruptible() -> Iterator[Callable[[], bool]]:
    """A function that says whether Ctrl-C was pressed. A second Ctrl-C stops at once, as usual."""
    stop = threading.Event()
    with on_interrupt(stop.set):
        yield stop.is_set


@contextmanager
def running(arguments: argparse.Namespace) -> Iterator["Jobs"]:
    """Jobs that show their progress, and that Ctrl-C cancels once the steps under way have finished."""
    from ..population.jobs import Jobs

    with interruptible() as cancelled, closing(_Bar()) as bar:
        progress = _print_json if arguments.progress == "json" else bar
        yield Jobs(getattr(arguments, "cache", None), arguments.jobs or -1, progress, cancelled)


def say(arguments: argparse.Namespace, text: str) -> None:
    """Print a command's result, unless standard output is kept for JSON."""
    if arguments.progress != "json":
        print(text)
