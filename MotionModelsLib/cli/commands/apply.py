"""``motionmodels apply``: move points by a model and a breathing signal."""

import argparse
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..links import add_link_options, add_result_options
from ..surrogates import add_signal_options, interruptible, positive, signal_options


def register(subparsers: Any) -> None:
    """Add the command."""
    summary = "drive a fitted or personalised model from a breathing signal, recorded or live"
    parser = subparsers.add_parser("apply", help=summary, description=summary)
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="from fit or population personalise")
    add("--surrogate", type=Path, metavar="CSV", help="time_s,surrogate: the diaphragm in mm, highest at exhale")
    add("--points", type=Path, required=True, metavar="FILE", help="points on the model's static image")
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add_signal_options(parser)
    add("--exhale", type=float, metavar="VALUE", help="the signal at rest (default: found from the signal)")
    add("--inhale", type=float, metavar="VALUE", help="the signal in a full breath, where its range is calibrated")
    add_link_options(parser, "the sender of a live signal", required=False)
    add_result_options(parser)
    add("--device", metavar="NAME", help="live: the OpenIGTLink device that sends the signal")
    add("--channel", type=int, metavar="N", help="live: which of its values, from 0")
    add("--calibrate-s", type=positive, default=15, metavar="S", help="live: breathing to watch first (default: 15)")
    add("--frames", type=positive, metavar="N", help="live: stop after this many samples (default: at Ctrl-C)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Apply the model."""
    from ...workflows.apply import apply, apply_live

    if (arguments.surrogate is None) == (arguments.endpoint is None):
        raise InputError("apply needs one signal: --surrogate, --connect or --listen")
    rest = arguments.points, arguments.out, signal_options(arguments)
    if arguments.endpoint is None:
        if arguments.results is not None:
            raise InputError("--send-connect and --send-listen need a live signal, not --surrogate")
        summary = apply(arguments.model, arguments.surrogate, *rest)
    else:
        settings = {
            name: getattr(arguments, name) for name in ("results", "calibrate_s", "device", "channel", "frames")
        }
        with interruptible() as stop:
            summary = apply_live(arguments.model, arguments.endpoint, *rest, stop=stop, **settings)
    print(f"Wrote {summary['frames']} samples, {summary['extrapolated']} of them extrapolated, to {arguments.out}")
