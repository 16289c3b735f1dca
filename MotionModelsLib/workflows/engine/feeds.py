"""Opens each kind of source as feeders of an intake."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from ...geometry import Frame
from ...link.connection import Link, loopback_pair
from ...link.endpoint import Endpoint
from ..replay import Player
from .channel import Ordered
from .intake import Intake

_PUSH_POLL_S = 0.003


@dataclass(frozen=True)
class Feed:
    """A source. ``start`` takes the intake and a function that says whether the run is paused; it gives any link.

    A feed that ``waits`` loses nothing by a pause. With ``every_slice`` it has no pace of its own, so that no slice is
    skipped and none is late.
    """

    start: Callable[[Intake, Callable[[], bool]], Link | None]
    total: int | None = None
    waits: bool = False
    every_slice: bool = False


def scanner_feed(endpoint: Endpoint) -> Feed:
    """Slices from a scanner."""

    def start(intake: Intake, _: Callable[[], bool]) -> Link:
        link = Link(endpoint, ["IMAGE"])
        intake.feed(partial(intake.receive, link))
        return link

    return Feed(start)


def played_feed(frames: Iterable[Frame], total: int, speed: float, *, over_loopback: bool = False) -> Feed:
    """Frames at their own pace, handed straight over or sent as a scanner would."""

    def start(intake: Intake, paused: Callable[[], bool]) -> None:
        player = Player(islice(frames, intake.received, None), speed, hold=paused, stop=lambda: intake.ended)
        if over_loopback:
            near, far = loopback_pair()
            intake.feed(partial(intake.receive, Link(far, ["IMAGE"])))
            intake.feed(partial(_send, player, Link(near)))
        else:
            intake.feed(partial(_hand_over, player, intake))

    return Feed(start, total=total, waits=True, every_slice=speed == 0)


def pushed_feed(channel: Ordered, every_slice: bool) -> Feed:
    """Slices that the parent process hands over."""

    def collect(intake: Intake) -> None:
        while not intake.ended:
            if (message := channel.take()) is None:
                time.sleep(_PUSH_POLL_S)
            elif message:
                intake.put(message["image"], message["time_s"])
            else:
                intake.end()

    return Feed(lambda intake, _: intake.feed(partial(collect, intake)), waits=every_slice, every_slice=every_slice)


def _hand_over(player: Player, intake: Intake) -> None:
    for image, stamp_s in player.play():
        intake.put(image, stamp_s)
    intake.end()


def _send(player: Player, link: Link) -> None:
    with link:
        for _ in player.send(link, first_wait_s=0, rejoin_s=0):
            pass
