"""``motionmodels demo``"""

import argparse
from pathlib import Path
from typing import Any


def register(commands: Any) -> None:
    """Add the command."""
    parser = commands.add_parser(
        "demo",
        help="track a simulated scan and show the true error",
        description="Simulate two minutes of breathing in a scanner, track it by every method, and write a report "
        "and a Slicer scene. Nothing is downloaded.",
    )
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="a new folder (default demo)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Run the demo, and print the true error of each method."""
    from ...workflows.demo import SCENE, demo
    from ..bar import progress_bar

    with progress_bar("demo") as progress:
        summary = demo(arguments.out, progress=progress)
    print(f"{'true error (mm)':<16}{'mean':>6}{'95%':>7}")
    for method, error in summary["true_error_mm"].items():
        print(f"{method:<16}{error['mean']:>6.2f}{error['p95']:>7.2f}")
    print(f"report: {arguments.out / 'report.html'}")
    if (arguments.out / SCENE).exists():
        print(f"scene for 3D Slicer: {arguments.out / SCENE}")
