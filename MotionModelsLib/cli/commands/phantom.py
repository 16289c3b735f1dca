"""``motionmodels phantom``: write a simulated scan with known motion."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from ...phantoms.scan_settings import EVENTS, LAYOUTS, NUISANCES, Event, ScanSettings


def register(subparsers: Any) -> None:
    """Add the command. Options that are left out keep the defaults of ``ScanSettings``."""
    summary = "write a simulated scan of a breathing thorax, with its true motion"
    parser = subparsers.add_parser("phantom", help=summary, description=summary, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--small", action="store_true", default=False, help="140 coarse slices in 7 planes, instead of 620 in 31")
    add("--seed", type=int, metavar="N", help="chooses the person, the breaths and the noise")
    add("--frames", type=int, metavar="N", help="the number of slices")
    add("--rate", dest="rate_hz", type=float, metavar="HZ", help="slices a second")
    add("--layout", choices=LAYOUTS, help="sagittal planes and a coronal one (default), one of each, or one sagittal")
    add("--planes", type=int, metavar="N", help="the number of sagittal planes in a sweep")
    add("--matrix", type=int, nargs=2, metavar=("COLUMNS", "ROWS"), help="the size of a slice")
    add("--pixel-mm", type=float, metavar="MM", help="the size of a pixel")
    add("--thickness-mm", type=float, metavar="MM", help="the thickness of a slice, and the step of a sweep")
    add("--noise", type=float, metavar="SHARE", help="Rician noise, relative to the brightest tissue")
    add("--point-count", type=int, metavar="N", help="the number of targets, of which the first is the tumour")
    add("--sampled", action="store_true", help="draw each slice's breathing state on its own")
    add("--deep-from", type=float, metavar="SHARE", help="breathe deeply after this share of the scan")
    add("--drift-mm", type=float, metavar="MM", help="let the organs rise by this much over the last 60%% of the scan")
    add("--nuisance", action="append", default=[], choices=NUISANCES, help="may be repeated")
    add("--event", action="append", default=[], type=_event, metavar="KIND:FRAME", help=f"kinds: {', '.join(EVENTS)}")
    parser.set_defaults(run=run)


def _event(text: str) -> Event:
    kind, _, frame = text.partition(":")
    if not frame.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a kind and a frame, as in cough:100, not {text!r}")
    return Event(kind, int(frame))


def run(arguments: argparse.Namespace) -> None:
    """Write the scan."""
    from tqdm import tqdm

    from ...workflows.phantom import write_phantom

    changes = {field.name: getattr(arguments, field.name) for field in fields(ScanSettings) if field.name in arguments}
    for name in arguments.nuisance:
        changes |= NUISANCES[name]
    settings = (ScanSettings.small if arguments.small else ScanSettings)(**changes, events=tuple(arguments.event))
    with tqdm(total=settings.frames, unit=" slices", disable=None, leave=False) as bar:
        scan = write_phantom(settings, arguments.out, bar.update)
    print(f"Wrote {len(scan)} slices in {len(scan.planes)} plane(s) to {arguments.out}")
