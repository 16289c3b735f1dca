"""One live run: slices from a feed, through a session, to the consumer. The command line and the child both use it."""

import gc
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...geometry import Frame
from ...io.recording import RecordingWriter
from ...io.slices import read_slices
from ...link.connection import Link
from ...link.endpoint import Endpoint
from ...link.results import ResultSender
from ..session import Session, TrackingOptions
from .feeds import Feed
from .intake import Arrival, Intake
from .reporter import Reporter
from .state import Phase

_TICK_S = 0.02
_CATCH_UP_S = 0.02  # a backlog that takes no longer than this to estimate is not worth skipping
_RESUME_GAP_S = 1.0
_READ_AHEAD = 4
_OPEN = (Phase.WAITING, Phase.RUNNING, Phase.PAUSED)


@dataclass(frozen=True)
class RunSettings:
    """Where results go, and after how many slices to finish. ``resume`` continues an interrupted run in ``out``."""

    out: Path
    results: Endpoint | None = None
    frames: int | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        if self.frames is not None and self.frames < 1:
            raise InputError(f"--frames must be 1 or more, not {self.frames}")
        # Nothing in a stream says whose it is, so only the user can say that it is the same one.
        if self.recording.exists() and not self.resume:
            raise InputError(f"{self.out}: holds an earlier run; choose a new folder, or give --resume to continue it")

    @property
    def recording(self) -> Path:
        """The folder of the slices received."""
        return self.out / "recording"


class LiveRun:
    """Call :meth:`run` once. Any other thread may meanwhile pause it, stop it or queue work with :meth:`soon`."""

    def __init__(self, reporter: Reporter, *, after_learning: Callable[[Session], object] = lambda _: None) -> None:
        self._reporter, self._after_learning = reporter, after_learning
        self._work: deque[Callable[[Session], object]] = deque()
        self._intake: Intake | None = None
        self._link: Link | None = None
        self._last: Arrival | None = None
        self._passed_over: set[tuple[float, ...]] = set()
        self._paused, self._stopped, self._finished, self._report = False, False, True, True
        self._skipped, self._behind, self._idle_from_s = 0, 0.0, 0.0
        self._estimate_s = deque([0.0], maxlen=9)

    def soon(self, work: Callable[[Session], object]) -> None:
        """Have something done with the session, between two slices."""
        self._work.append(work)

    def pause(self, paused: bool) -> None:
        """Stop estimating and close the gate, or carry on."""
        self._paused = paused
        if paused:
            self._reporter.withhold("paused", phase=Phase.PAUSED)
        elif self._reporter.state.phase == Phase.PAUSED:
            self._reporter.withhold("paused", phase=Phase.WAITING)

    def stop(self, *, finished: bool = True, report: bool = True) -> None:
        """Close the gate and free the ports now. A run that is not ``finished`` can be resumed."""
        self._finished, self._report, self._stopped = finished, report, True
        if self._reporter.sender is not None:
            self._reporter.sender.close()
        if self._intake is not None:
            self._intake.close()
        self._reporter.end(Phase.FINISHING)

    def run(self, feed: Feed, options: TrackingOptions, settings: RunSettings) -> dict[str, Any]:
        """Track until the feed ends or the run is stopped. Gives the summary."""
        self._feed, self._session = feed, Session(options, settings.out)
        with self._session:
            with ExitStack() as stack:
                stack.callback(self._reporter.end, Phase.FINISHING)
                stack.enter_context(_low_latency())
                self._open(stack, settings)
                self._track()
            return self._close()

    def refresh(self) -> None:
        """Report what the receiving side has seen, which goes on while the model is busy."""
        if (intake := self._intake) is None or self._stopped or self._reporter.state.phase not in _OPEN:
            return
        if intake.refused != self._reporter.state.refused:
            self._reporter.change(refused=intake.refused, message=intake.refusal)
        self._reporter.change(connected=self._link is None or self._link.connected, **self._counts())

    @property
    def intake(self) -> Intake:
        """The queue of slices, once the run has started."""
        assert self._intake is not None
        return self._intake

    def _open(self, stack: ExitStack, settings: RunSettings) -> None:
        feed, session, folder = self._feed, self._session, settings.recording
        total = min(filter(None, (feed.total, settings.frames)), default=None)
        sender = stack.enter_context(ResultSender(settings.results, session.labels)) if settings.results else None
        self._reporter.sender = sender
        start_s = self._resume(folder) + _RESUME_GAP_S if any(folder.glob("[!.]*.nrrd")) else 0.0
        recorder = stack.enter_context(closing(_LazyRecorder(folder)))
        depth = _READ_AHEAD if feed.every_slice else math.inf
        intake = Intake(recorder.write, received=session.frames, start_s=start_s, limit=total, depth=depth)
        self._intake = stack.enter_context(closing(intake))
        self._link = link = feed.start(intake, lambda: self._paused)
        self._reporter.begin(
            labels=tuple(session.labels),
            learning=session.tracker.adapt,
            total=total,
            connected=link is None,
            port=link.port if link else None,
            results_port=sender.port if sender else None,
        )

    def _resume(self, folder: Path) -> float:
        """Track what an interrupted run recorded after its last checkpoint. Gives the time of its last slice."""
        recording = read_slices(folder)
        for index in range(self._session.frames, len(recording)):
            if self._stopped:
                self._finished = False
                break
            self._session.process(recording[index])
            self._session.learn()
        return float(recording.times_s[-1])

    def _track(self) -> None:
        intake = self.intake
        while not self._stopped:
            while self._work:
                self._work.popleft()(self._session)
            ended = intake.ended
            if self._paused and self._feed.waits:
                time.sleep(_TICK_S)
            elif arrivals := intake.take():
                self._handle(arrivals)
            elif ended:
                break
            else:
                intake.wait(min(self._watch_for_stall(), _TICK_S))
            self.refresh()
        intake.close()
        if intake.error is not None:
            raise intake.error
        self._skip(intake.take())
        while self._work:
            self._work.popleft()(self._session)

    def _handle(self, arrivals: list[Arrival]) -> None:
        """Skip to the newest slice, unless the backlog is short, or comes from calibrating and is shrinking."""
        session = self._session
        patient = self._feed.every_slice or session.tracker.calibration < 1 or len(arrivals) < self._behind
        backlog_s = (len(arrivals) - 1) * sorted(self._estimate_s)[len(self._estimate_s) // 2]
        if not patient and backlog_s > _CATCH_UP_S:
            self._skip(arrivals[:-1])
            arrivals = arrivals[-1:]
        self._behind = math.inf if session.tracker.calibration < 1 else len(arrivals) if patient else 0
        for arrival in arrivals:
            if self._stopped or (self._paused and not self._feed.waits):
                self._skip([arrival])
            else:
                self._estimate(arrival, newest=arrival is arrivals[-1] or self._feed.every_slice)

    def _estimate(self, arrival: Arrival, *, newest: bool) -> None:
        started_s = time.perf_counter()
        update = self._session.process(arrival.frame)
        now_s = time.perf_counter()
        self._estimate_s.append(now_s - started_s)
        patience_s = math.inf if self._feed.every_slice else max(self.intake.pace.patience_s, 3 * min(self._estimate_s))
        valid_for_s = arrival.arrived_s + patience_s - now_s
        if update.motion is None or (newest and valid_for_s > 0):  # an estimate that is too old is never sent
            self._reporter.deliver(update, arrival, valid_for_s, **self._counts())
        else:
            self._reporter.note(update)
        self._session.learn(model=update.calibration < 1 or (newest and self._has_time_to_learn(arrival)))
        self._last, self._idle_from_s = arrival, time.perf_counter()
        if newest:
            self._after_learning(self._session)

    def _has_time_to_learn(self, arrival: Arrival) -> bool:
        """A slice that had to wait is not learnt, or each would wait longer. No plane is passed over twice running."""
        plane = tuple(arrival.frame.image.grid.origin.round())
        if self._feed.every_slice or arrival.arrived_s > self._idle_from_s or plane in self._passed_over:
            self._passed_over.discard(plane)
            return True
        self._passed_over.add(plane)
        return False

    def _skip(self, arrivals: list[Arrival]) -> None:
        for arrival in arrivals:
            self._session.skip(arrival.frame)
            self._last = arrival
        self._skipped += len(arrivals)

    def _watch_for_stall(self) -> float:
        """Report a stall if one has begun. Gives the time until one can."""
        pace = self.intake.pace
        if self._feed.every_slice or self._paused or self._last is None:
            return math.inf
        since_s = time.perf_counter() - self._last.arrived_s
        if since_s < pace.patience_s:
            return pace.patience_s - since_s
        self._reporter.withhold("stalled")
        self._session.stall(self._last.frame.time_s + since_s)
        self._last = None
        return math.inf

    def _counts(self) -> dict[str, Any]:
        return {"received": self.intake.received, "skipped": self._skipped, "rate_hz": self.intake.pace.rate_hz}

    def _close(self) -> dict[str, Any]:
        self._reporter.change(**self._counts())
        link: dict[str, Any] = {"refused": self.intake.refused, "unsent": self._reporter.unsent}
        link["latency_ms"] = self._reporter.latency_ms()
        if (sender := self._reporter.sender) is not None:
            link["devices"] = dict(zip(self._session.labels, sender.devices, strict=True))
        return self._session.close(finished=self._finished, report=self._report, extra={"link": link})


class _LazyRecorder:
    """Makes the folder at the first slice, so that a run that gets none leaves none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer = RecordingWriter(folder) if folder.exists() else None

    def write(self, frame: Frame) -> None:
        self._writer = self._writer or RecordingWriter(self._folder)
        self._writer.write(frame)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


@contextmanager
def _low_latency() -> Iterator[None]:
    """Let the receiving thread in sooner, and keep the collector from walking every imported module mid-stream."""
    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval_s)
