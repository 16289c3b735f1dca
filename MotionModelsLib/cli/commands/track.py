"""``motionmodels track``"""

import argparse
from pathlib import Path
from typing import Any

from ..options import add_slices_options, add_tracking_options, open_slices, tracking_options


def register(commands: Any) -> None:
    """Add the command."""
    parser = commands.add_parser(
        "track",
        help="estimate 3D motion from recorded slices",
        description="Estimate dense 3D motion at every slice of a recording, and follow targets through it. "
        "After an interruption, the same command carries on.",
    )
    add_slices_options(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder for the results")
    add_tracking_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Track, and print the main findings."""
    options = tracking_options(arguments)
    from ...reports.findings import headlines, warnings
    from ...workflows.track import track
    from ..bar import progress_bar

    recording = open_slices(arguments)
    with progress_bar("tracking") as progress:
        summary = track(recording, arguments.out, options, progress=progress)
    print(", ".join(f"{name} {value}" for name, value in headlines(summary)))
    for warning in warnings(summary):
        print(f"warning: {warning}")
    print(f"report: {arguments.out / 'report.html'}")
