"""``motionmodels accumulate``"""

import argparse
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..options import add_slices_options, open_slices

_SUFFIXES = (".nrrd", ".mha", ".nii", ".nii.gz")


def register(commands: Any) -> None:
    """Add the command."""
    parser = commands.add_parser(
        "accumulate",
        help="accumulate a dose or temperature volume onto the reference",
        description="Follow each piece of tissue through a volume, or a series of volumes, with a run's motion.",
    )
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the folder that track or live wrote")
    add("volume", type=Path, metavar="VOLUME", help="a dose or temperature volume in room coordinates, or a series")
    add("--out", type=Path, required=True, metavar="FILE", help=f"a new file: {', '.join(_SUFFIXES)}")
    add("--combine", choices=("mean", "sum", "max", "cem43"), default="mean", help="default %(default)s, over time")
    add("--gated", action="store_true", help="count only the time when the gate was open")
    add("--start-s", type=float, metavar="T", help="when the volume or series begins (default: at the first slice)")
    add("--interval-s", type=float, metavar="T", help="the time between a series' volumes")
    add_slices_options(parser, "--slices")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Accumulate, and say how much of the time went into the result."""
    if arguments.out.exists():
        raise InputError(f"{arguments.out}: already exists; choose another name")
    if not arguments.out.name.lower().endswith(_SUFFIXES):
        raise InputError(f"{arguments.out}: the name must end with one of {', '.join(_SUFFIXES)}")
    from ...io.images import write_image
    from ...workflows.accumulate import Run, accumulate
    from ..bar import progress_bar

    tracked = Run(arguments.results, open_slices(arguments) if arguments.slices else None)
    settings = {name: getattr(arguments, name) for name in ("combine", "gated", "start_s", "interval_s")}
    with progress_bar("accumulating", "step") as progress:
        result = accumulate(tracked, arguments.volume, progress=progress, **settings)
    write_image(result.image, arguments.out)
    print(f"Accumulated {result.counted_s:.1f} s into {arguments.out}")
    if result.untrusted_s:
        print(f"warning: {result.untrusted_s:.1f} s had no trusted motion and were left out")
