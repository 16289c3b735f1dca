"""The receiving side of a run: every slice is timed, recorded and queued, whatever the model is doing."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from ...errors import InputError
from ...geometry import Frame, Image
from ...link.connection import Link
from ...link.images import as_slice, decode_slice
from ...link.pace import Pace, StreamClock
from ...link.wire import ProtocolError

MAX_BACKLOG_BYTES = 512 << 20
_POLL_S = 0.02


@dataclass(frozen=True)
class Arrival:
    """A slice, its sender's stamp, and when its last byte came, by ``time.perf_counter``."""

    frame: Frame
    stamp_s: float
    arrived_s: float


class Intake:
    """A queue that feeder threads fill. It drops nothing: when it is full the feeder waits, and TCP holds the sender.

    It ends after ``limit`` slices, counting those ``received`` by an earlier run. Times go on from ``start_s``.
    """

    def __init__(
        self,
        record: Callable[[Frame], object],
        *,
        received: int = 0,
        start_s: float = 0.0,
        limit: int | None = None,
        depth: float = math.inf,
    ) -> None:
        self._record, self._clock, self._limit, self._depth = record, StreamClock(start_s), limit or math.inf, depth
        self._queue: deque[Arrival] = deque()
        self._changed, self._time_s = threading.Condition(), math.nan
        self._threads: list[threading.Thread] = []
        self.pace, self.received, self.refused, self.refusal = Pace(), received, 0, ""
        self.ended = received >= self._limit
        self.error: Exception | None = None

    def feed(self, feeder: Callable[[], object]) -> None:
        """Run a feeder on a thread of its own. It must return soon after the intake ends; its error ends the intake."""

        def run() -> None:
            try:
                feeder()
            except Exception as error:
                self.error = self.error or error
                self.end()

        thread = threading.Thread(target=run, name="feeder", daemon=True)
        thread.start()
        self._threads.append(thread)

    def receive(self, link: Link) -> None:
        """The feeder for an OpenIGTLink connection, which it closes."""
        with link:
            while not self.ended:
                messages = link.poll(_POLL_S)
                arrived_s = time.perf_counter()
                for message in messages:
                    try:
                        if isinstance(message, ProtocolError):
                            raise message
                        self._accept(decode_slice(message.content), message.stamp_s, arrived_s)
                    except ProtocolError as error:
                        self._refuse(error)

    def put(self, image: Image, stamp_s: float) -> None:
        """Take an image that came some other way, if it is a slice."""
        try:
            image = as_slice(image)
        except InputError as error:
            self._refuse(error)
        else:
            self._accept(image, stamp_s, time.perf_counter())

    def take(self) -> list[Arrival]:
        """All that is queued, oldest first."""
        with self._changed:
            arrivals = list(self._queue)
            self._queue.clear()
            self._changed.notify_all()
        return arrivals

    def wait(self, timeout_s: float) -> None:
        """Until a slice is queued, the intake ends, or the time is up."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self.ended, timeout_s)

    def end(self) -> None:
        """Take no more slices."""
        with self._changed:
            self.ended = True
            self._changed.notify_all()

    def close(self) -> None:
        """End, and wait for the feeders."""
        self.end()
        for thread in self._threads:
            thread.join()

    def _refuse(self, reason: Exception) -> None:
        self.refusal = f"Refused: {reason}"
        self.refused += 1

    def _accept(self, image: Image, stamp_s: float, arrived_s: float) -> None:
        depth = min(self._depth, MAX_BACKLOG_BYTES / image.array.nbytes)
        with self._changed:
            self._changed.wait_for(lambda: len(self._queue) < depth or self.ended)
        if self.ended:
            return
        frame = Frame(image, round(self._clock.time(stamp_s, arrived_s), 6))
        self._record(frame)
        with self._changed:
            self._queue.append(Arrival(frame, stamp_s, arrived_s))
            self.pace.tick(arrived_s, same_moment=frame.time_s == self._time_s)
            self._time_s = frame.time_s
            self.received += 1
            self.ended |= self.received >= self._limit
            self._changed.notify_all()
