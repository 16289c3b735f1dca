"""``motionmodels inspect``"""

import argparse
from typing import Any

from ..options import add_slices_options


def register(commands: Any) -> None:
    """Add the command."""
    parser = commands.add_parser(
        "inspect",
        help="show the planes, frames and timing of slices, or what another file holds",
        description="Show how a path would be read: slices, volumes, points, structures, a signal or a saved model.",
    )
    add_slices_options(parser)
    parser.add_argument("--column", metavar="NAME", help="the signal's column in a table: a name, or a number from 0")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Print the description."""
    from ...io.inspection import describe

    options = {"series": arguments.series, "period_s": arguments.frame_period, "time_axis": arguments.time_axis}
    print(describe(arguments.slices, column=arguments.column, **options))
