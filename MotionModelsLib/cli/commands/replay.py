"""``motionmodels replay``."""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..links import add_link_options

_PHANTOMS = ("phantom", "small-phantom")


def register(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "replay",
        help="play a recording or the phantom over OpenIGTLink, as a scanner would",
        description="Play a recording or the phantom over OpenIGTLink, with its times of acquisition.",
    )
    add = parser.add_argument
    add("slices", metavar="SLICES", help="a folder or file of slices, or else the word phantom or small-phantom")
    add_link_options(parser, "the receiver")
    add("--speed", type=float, default=1.0, metavar="FACTOR", help="times the recorded pace; 0 is flat out (default 1)")
    add("--series", help="which series to play, where there are several")
    add(
        "--wait", type=float, metavar="S", help="wait this long for the receiver (default: 30, or for ever to --listen)"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Send every slice, or as many as the receiver stays for."""
    from tqdm import tqdm

    from ...link.connection import Link
    from ...workflows.replay import Player

    endpoint, frames = arguments.endpoint, _frames(arguments.slices, arguments.series)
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


def _frames(name: str, series: str | None) -> Any:
    if name in _PHANTOMS and not Path(name).exists():
        from ...phantoms.scanner import ScanSettings, simulate

        return simulate(ScanSettings() if name == "phantom" else ScanSettings.small())
    from ...io.slices import read_slices

    return read_slices(Path(name), series=series)
