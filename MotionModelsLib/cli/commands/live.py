"""``motionmodels live``."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..links import add_link_options, add_result_options
from ..options import add_tracking_options, tracking_options

if TYPE_CHECKING:
    from ...workflows.engine import EngineState


def register(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "live",
        help="track slices as a scanner sends them over OpenIGTLink",
        description="Record and track slices as a scanner sends them over OpenIGTLink. Ctrl-C ends the run.",
    )
    add_link_options(parser, "the scanner")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for results and the recording")
    parser.add_argument("--frames", type=int, metavar="N", help="finish after this many slices (default: at Ctrl-C)")
    parser.add_argument("--resume", action="store_true", help="continue the interrupted run in DIR, with its model")
    add_result_options(parser)
    add_tracking_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Track, showing progress, and say where the results are."""
    from tqdm import tqdm

    from ...workflows.live import live

    options, out = tracking_options(arguments), arguments.out
    with tqdm(total=arguments.frames, unit=" slices", disable=None) as bar:
        settings = {name: getattr(arguments, name) for name in ("results", "frames", "resume")}
        summary = live(arguments.endpoint, options, out, show=_Progress(bar, arguments), **settings)
    if summary["frames"]:
        print(f"{summary['frames']} slices, {summary['dropped']} skipped. Report: {out / 'report.html'}")
    if summary["frames"] < (arguments.frames or 1):
        raise KeyboardInterrupt


class _Progress:
    """A progress bar, and a line for each thing that the operator should know of."""

    def __init__(self, bar: Any, arguments: argparse.Namespace) -> None:
        self._bar, self._scanner, self._results = bar, arguments.endpoint, arguments.results
        self._frames = arguments.frames
        self._connected: bool | None = None
        self._message = ""

    def __call__(self, state: "EngineState") -> None:
        complete = self._frames is not None and state.received >= self._frames
        if state.active and state.connected != self._connected and not complete:
            self._say(self._connection(state))
            self._connected = state.connected
        if state.message != self._message:
            self._say(state.message)
            self._message = state.message
        status = f"{state.status} {state.calibration:.0%}" if state.calibration < 1 else state.status
        self._bar.set_postfix_str(f"{status}, {state.latency_ms:.1f} ms, {state.skipped} skipped", refresh=False)
        self._bar.update(state.received - self._bar.n)

    def _connection(self, state: "EngineState") -> str:
        if state.connected:
            return "The scanner is connected."
        if self._connected:
            return "The scanner has gone. Waiting for it; Ctrl-C ends the run."
        line = f"Listening on {self._scanner.host}:{state.port}." if state.port else f"Connecting to {self._scanner}."
        return f"{line} Results are served on port {state.results_port}." if state.results_port else line

    def _say(self, line: str) -> None:
        self._bar.write(line, file=sys.stderr)
