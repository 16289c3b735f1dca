"""``motionmodels fit``: a motion model from a subject's own 4D scan."""

import argparse
from pathlib import Path
from typing import Any

from ..surrogates import add_registration_options, running, say, signal_options


def register(subparsers: Any) -> None:
    """Add the command."""
    summary = "fit a motion model to a subject's own 4D-MR or 4D-CT"
    parser = subparsers.add_parser("fit", help=summary, description=summary)
    parser.add_argument("subject", type=Path, metavar="SUBJECT", help="a folder with static.* and dynamic/")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the .mmodel file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier model")
    add_registration_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Fit and save the model."""
    from ...workflows.fit import fit

    with running(arguments) as jobs:
        settings = {"signal": signal_options(arguments), "motion": arguments.motion, "overwrite": arguments.overwrite}
        model = fit(arguments.subject, arguments.out, jobs=jobs, **settings)
    say(arguments, f"Wrote {arguments.out}: {model.provenance.method} motion over {model.range_mm:.1f} mm of breathing")
