"""The OpenIGTLink options that several commands share."""

import argparse
from typing import Any

from ..errors import InputError
from ..link.endpoint import Endpoint


def _add_pair(group: Any, prefix: str, dest: str, peer: str) -> None:
    def parse(text: str, *, listen: bool) -> Endpoint:
        try:
            return Endpoint.parse(text, listen=listen)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    group.add_argument(
        f"--{prefix}connect",
        dest=dest,
        type=lambda text: parse(text, listen=False),
        metavar="HOST:PORT",
        help=f"connect to {peer}",
    )
    group.add_argument(
        f"--{prefix}listen",
        dest=dest,
        type=lambda text: parse(text, listen=True),
        metavar="[HOST:]PORT",
        help=f"wait for {peer} to connect, from this computer only unless HOST names a network interface",
    )


def add_link_options(parser: argparse.ArgumentParser, peer: str = "the sender", *, required: bool = True) -> None:
    """Add ``--connect`` and ``--listen``, which set ``endpoint``."""
    _add_pair(parser.add_mutually_exclusive_group(required=required), "", "endpoint", peer)


def add_result_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--send-connect`` and ``--send-listen``, which set ``results``."""
    _add_pair(parser.add_mutually_exclusive_group(), "send-", "results", "a consumer of the results")
