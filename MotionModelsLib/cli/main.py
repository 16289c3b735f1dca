"""Parses the command line and turns users' errors into one message and exit status 2."""

import argparse
import importlib
import io
import logging
import pkgutil
import sys
from collections.abc import Sequence

from .. import NOTICE, __version__
from ..errors import InputError
from . import commands


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command. Each sets ``run``, which takes the parsed arguments."""
    parser = argparse.ArgumentParser(
        prog="motionmodels", description="Dense 3D respiratory motion from MR slices or a cohort.", epilog=NOTICE
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = build_parser().parse_args(argv)
    logging.basicConfig(format="warning: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments.run(arguments)
    except (InputError, OSError) as error:
        print(f"motionmodels: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("motionmodels: interrupted", file=sys.stderr)
        return 130
    return 0
