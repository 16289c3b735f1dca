"""Plays a recording or the phantom as a scanner would."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator

from ..errors import InputError
from ..geometry import Frame, Image
from ..link.connection import Link
from ..link.images import encode_image
from ..link.wire import pack

DEVICE = "Slice"
_POLL_S = 0.02


def _never() -> bool:
    return False


class Player:
    """Gives frames at ``speed`` times their own pace, or at once if that is 0, until ``stop`` says so.

    Stamps keep the intervals of acquisition at any speed. The clock stands still while ``hold`` says so.
    """

    def __init__(
        self,
        frames: Iterable[Frame],
        speed: float = 1.0,
        *,
        hold: Callable[[], bool] = _never,
        stop: Callable[[], bool] = _never,
    ) -> None:
        if not 0 <= speed < math.inf:
            raise InputError(f"the speed must be 0 or more, not {speed}")
        self._frames, self._speed, self._hold, self._stop = frames, speed, hold, stop

    def play(
        self, wait: Callable[[float], object] = time.sleep, hold: Callable[[], bool] = _never
    ) -> Iterator[tuple[Image, float]]:
        """Each slice and its stamp, when due. ``wait`` passes the time; ``hold`` is one more reason to stand still."""
        first_s = epoch_s = None
        for frame in self._frames:
            if first_s is None:
                first_s, start_s = frame.time_s, time.perf_counter()
            since_s = frame.time_s - first_s
            due_s = since_s / self._speed if self._speed else 0.0
            while not self._stop():
                now_s = time.perf_counter()
                if self._hold() or hold():
                    wait(_POLL_S)
                    start_s += time.perf_counter() - now_s
                elif (left_s := start_s + due_s - now_s) > 0:
                    wait(min(left_s, _POLL_S))
                else:
                    break
            else:
                return
            epoch_s = epoch_s or time.time()
            yield frame.image, epoch_s + since_s

    def send(self, link: Link, *, first_wait_s: float = math.inf, rejoin_s: float = 5.0) -> Iterator[int]:
        """Send each slice as an IMAGE, giving the count so far. None is dropped for a slow receiver.

        It waits ``first_wait_s`` for a receiver, and ``rejoin_s`` for one that left to come back, and then gives up.
        """
        give_up_s = time.perf_counter() + first_wait_s

        def absent() -> bool:
            nonlocal give_up_s
            if link.connected:
                give_up_s = time.perf_counter() + rejoin_s
            elif time.perf_counter() > give_up_s:
                raise ConnectionError
            return not link.connected

        with contextlib.suppress(ConnectionError):
            for count, (image, stamp_s) in enumerate(self.play(link.poll, absent), 1):
                link.send(pack("IMAGE", DEVICE, stamp_s, encode_image(image)))
                link.poll(0)
                while link.busy and not self._stop():
                    link.poll(_POLL_S)
                yield count
