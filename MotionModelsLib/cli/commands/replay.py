"""``motionmodels replay``."""

import argparse
import math
import sys
from typing import Any

from ...errors import InputError
from ..links import add_link_options
from ..options import add_slices_options, open_slices

_PHANTOMS = ("phantom", "small-phantom")


def register(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "replay",
        help="play a recording or the phantom over OpenIGTLink, as a scanner would",
        description="Play SLICES over OpenIGTLink, with their times. SLICES may be the word phantom or small-phantom.",
    )
    add_slices_options(parser)
    add = parser.add_argument
    add_link_options(parser, "the receiver")
    add("--speed", type=float, default=1.0, metavar="FACTOR", help="times the recorded pace; 0 is flat out (default 1)")
    add(
        "--wait", type=float, metavar="S", help="wait this long for the receiver (default: 30, or for ever to --listen)"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Send every slice, or as many as the receiver stays for."""
    from tqdm import tqdm

    from ...link.connection import Link
    from ...workflows.replay import Player

    endpoint, frames = arguments.endpoint, _frames(arguments)
    wait_s = (math.inf if endpoint.listen else 30.0) if arguments.wait is None else arguments.wait
    player = Player(frames, arguments.speed)
    with Link(endpoint) as link:
        if endpoint.listen:
            print(f"Listening on {endpoint.host}:{link.port}.", file=sys.stderr)
        sending = player.send(link, first_wait_s=wait_s)
        sent = max(tqdm(sending, total=len(frames), unit=" slices", disable=None), default=0)
    if not sent:
        raise InputError(f"{endpoint}: no receiver was there within {wait_s:g} s")
    print(f"Sent {sent} of {len(frames)} slices." + (" The receiver left." if sent < len(frames) else ""))


def _frames(arguments: argparse.Namespace) -> Any:
    if (name := str(arguments.slices)) in _PHANTOMS and not arguments.slices.exists():
        from ...phantoms.scanner import ScanSettings, simulate

        return simulate(ScanSettings() if name == "phantom" else ScanSettings.small())
    return open_slices(arguments)
