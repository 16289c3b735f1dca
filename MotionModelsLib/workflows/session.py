"""One tracking run, fed a slice at a time. ``track``, ``live`` and the Slicer panel all work through it."""

import math
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..adaptive.tracker import Status, Tracker
from ..clinic.breathing import BreathingMonitor
from ..clinic.cadence import Cadence
from ..clinic.gate import Gate, GateDecision
from ..clinic.resumable import Resumable
from ..clinic.states import BreathingStates
from ..clinic.targets import Targets
from ..errors import InputError
from ..geometry import Array, Frame, Motion
from ..geometry.packing import nest, unnest
from ..io.slices import read_reference
from ..io.targets import read_points, read_structures
from . import journal, results
from .checkpoint import Checkpoints
from .folder import Claim
from .follower import Follower
from .models import Model, digest, digest_images, model_from, start_model
from .options import PATH_OPTIONS, TrackingOptions
from .update import Moment, Update

__all__ = ["Session", "TrackingOptions", "Update"]

_PROBES = np.stack(np.meshgrid(*[(0.3, 0.5, 0.7)] * 3), -1).reshape(-1, 3)
"""Where breathing is measured when there are no targets, as shares of the model's grid."""


class Session:
    """Call :meth:`process` with each slice, deliver its update, then call :meth:`learn`; at the end, :meth:`close`.

    ``out`` must be new or empty, or hold an unfinished run with the same inputs, which is then carried on from
    frame number :attr:`frames`. ``source`` is the fingerprint of a recording that can be fed again from any frame.
    Without one the stream is live, and every row that was written is kept. ``targets`` replace the options' files.
    A ready ``tracker`` replaces the one that the options describe; the targets then lie on its reference.

    As a context manager, a session closes itself, and an exception leaves it resumable.
    """

    def __init__(
        self,
        options: TrackingOptions,
        out: Path | str,
        *,
        source: str = "",
        targets: Targets | None = None,
        tracker: Tracker | None = None,
    ) -> None:
        self.options, self.out = options, Path(out)
        self.targets = targets or Targets(
            read_points(Path(options.points)) if options.points else None,
            read_structures(Path(options.structures)) if options.structures else (),
        )
        self.labels = self.targets.labels
        reference = read_reference(Path(options.reference)) if options.reference else None
        self.model = Model(tracker, options.method, "given") if tracker else start_model(options, reference)
        self.follower = self._place_targets()
        self.monitor, self.states, self.planes = BreathingMonitor(), BreathingStates(), journal.Planes()
        self._cadence, self._forecaster = Cadence(), None
        if options.ahead_ms:
            from ..clinic.forecast import Forecaster

            self._forecaster = Forecaster(options.ahead_ms / 1000)
        self.frames, self._stalled, self._estimated, self._teachable = 0, False, False, False
        self._pending: list[tuple[Frame | None, Update, Array | None]] = []
        self._summary: dict[str, Any] | None = None
        self._checkpoints = Checkpoints(self.out)
        self._live, self._claim = not source, Claim(self.out, self._fingerprint(source, digest_images(reference or [])))
        if self._claim.resumed:
            self._resume()
        self._journal = journal.Journal(self.out, self.targets, forecast=self._forecaster is not None)

    @property
    def tracker(self) -> Tracker:
        """The model. Setting its ``adapt`` to False freezes it."""
        return self.model.tracker

    @property
    def stall_after_s(self) -> float | None:
        """How long after a live slice to call :meth:`stall`. None until the stream's rate is known."""
        return self._cadence.patience_s

    def process(self, frame: Frame) -> Update:
        """The estimate, targets, forecast and gate for a slice. This is the latency path: it writes nothing."""
        started_s = time.perf_counter()
        after_stall = self._admit(frame)
        try:
            estimate = self.tracker.estimate(frame)
        except InputError as error:
            raise self._blame(error) from error
        status, motion, follower = estimate.status, estimate.motion, self.follower
        self._teachable = not after_stall
        if follower.rest is None:
            follower.settle(self.tracker)
        if status == Status.OK and (after_stall or follower.rest is None):
            status = Status.STALLED if after_stall else Status.CALIBRATING
        if follower.frame is frame and status in (Status.BLANK, Status.MISMATCH):
            raise InputError(f"--points-frame: frame {self.frames - 1} cannot hold the targets; its status is {status}")
        now, gate = follower.follow(frame.time_s, status, motion, gating=self._forecaster is None)
        forecast = None
        if self._forecaster is not None:
            ahead = (
                self._forecaster.forecast(frame.time_s, motion) if motion and status == Status.OK else (status, None)
            )
            forecast, gate = follower.follow(frame.time_s + self._forecaster.ahead_s, *ahead, gating=True)
        update = self._update(now, gate, forecast)
        marks = self._marks(motion) if motion and not self.labels else now.positions
        if marks is not None:
            update.breathing_mm = self.monitor.level(marks)
        self._pending.append((frame, update, marks))
        update.latency_ms = (time.perf_counter() - started_s) * 1000
        return update

    def skip(self, frame: Frame) -> None:
        """Count a slice that there was no time for. Its rows have the status ``skipped``."""
        self._admit(frame)
        self._pending.append((frame, self._void(frame.time_s, Status.SKIPPED), None))

    def stall(self, time_s: float) -> Update:
        """Declare that no slice has come by ``time_s``, on the stream's clock. The update closes the gate."""
        update = self._note_stall(time_s)
        self._write_pending()
        return update

    def learn(self, *, model: bool = True) -> None:
        """Do all that can wait: write the rows, follow the baseline, and teach the forecast and the ``model``."""
        self._write_pending()
        self._cadence.learn()
        if self._forecaster is not None:
            self._forecaster.learn()
        if model and self._teachable:
            self._teachable = False
            try:
                self.tracker.learn()
            except InputError as error:
                raise self._blame(error) from error
        self.follower.settle(self.tracker)
        if self._checkpoints.due():
            self._checkpoint()

    def save_model(self, path: Path | str) -> None:
        """Save the model as it is now, for ``prior`` or :func:`.models.load_tracker`."""
        self._whole_model().save(path)

    def close(
        self, *, finished: bool = True, report: bool = True, extra: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Write the model and the summary, with ``extra`` in it; then, with ``report``, the volumes and the page.

        A run that is not ``finished`` keeps its checkpoint. One that saw no slice leaves nothing. Returns the summary.
        """
        if self._summary is not None:
            return self._summary
        self._write_pending()
        self._journal.close()
        if self.frames and not finished:
            self._checkpoint()
            self._checkpoints.wait()
        self._checkpoints.close()
        outcome = results.Outcome(
            self.out, self.options, self._whole_model(), self.follower, self.monitor, self.planes.grids
        )
        summary = outcome.summarise(extra or {})
        if self.frames:
            outcome.write(summary, self.states if report else None, finished=finished)
            if finished:
                self._checkpoints.path.unlink(missing_ok=True)
            self._claim.unlock()
        else:
            self._claim.withdraw()
        self._summary = summary
        return summary

    def abandon(self) -> None:
        """Stop after an error, leaving whole rows and the last checkpoint. A run with no result leaves nothing."""
        self._checkpoints.close()
        with suppress(OSError):  # the disk may be full
            self._journal.close()
        with suppress(OSError):
            journal.trim(self.out, written := journal.count_frames(self.out))
            if not (self._claim.resumed or (written if self._live else self._estimated)):
                self._claim.withdraw()
        self._claim.unlock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.close()
        finally:
            if self._summary is None:
                self.abandon()

    def _place_targets(self) -> Follower:
        options, model = self.options, self.model
        if options.on_reference and not (model.reference or options.prior):
            raise InputError("--on-reference: there is no reference for targets to lie on; give --prior or --reference")
        on_reference = options.on_reference or bool(model.reference)
        if on_reference and options.points_frame:
            raise InputError("--points-frame: targets lie on the reference, since --reference or --prior gives one")
        gate = Gate(self.targets, options.gate_margin_mm, options.gate_share, options.gate)
        follower = Follower(self.targets, gate, on_reference=on_reference)
        drawn = digest([self.targets.samples])
        # A saved model remembers the frame that its targets were drawn on; any others lie on a frame of this stream.
        same = model.targets == drawn and not (options.points_frame or on_reference)
        follower.restart(model.drawn if same else None, model.tracker)
        model.targets = drawn
        return follower

    def _blame(self, error: InputError) -> InputError:
        """A tracker's complaint with the name of the file that it is about, which the tracker does not know."""
        path = self.options.reference or self.options.prior
        return InputError(f"{path}: {error}" if path and "reference" in str(error) else str(error))

    def _fingerprint(self, source: str, reference: str) -> str:
        settings = {name: value for name, value in asdict(self.options).items() if name not in PATH_OPTIONS}
        settings = {name: float(value) if isinstance(value, int) else value for name, value in settings.items()}
        prior = np.fromfile(self.options.prior, np.uint8) if self.options.prior else None
        return digest([source, settings, reference, prior, self.labels, self.targets.samples])

    def _admit(self, frame: Frame) -> bool:
        """Give a slice its number, and say whether it ends a stall. A regular pause only closes the gate."""
        overdue_s = self._cadence.last_s + (self._cadence.patience_s or math.nan)
        if after_stall := self._cadence.tick(frame.time_s):
            self._note_stall(overdue_s)
        if self.frames == self.options.points_frame and self.follower.rest is None and self.follower.frame is None:
            self.follower.frame = frame
            self._checkpoints.hasten()  # a live run could never find this frame again
        self.frames, self._stalled = self.frames + 1, False
        return after_stall and not self._cadence.is_pause(len(self.planes.grids))

    def _note_stall(self, time_s: float) -> Update:
        update = self._void(time_s, Status.STALLED)
        if self.frames and not self._stalled:
            self._pending.append((None, update, None))
        self._stalled = True
        return update

    def _void(self, time_s: float, status: Status) -> Update:
        statuses, forecaster = (status,) * len(self.labels), self._forecaster
        forecast = Moment(time_s + forecaster.ahead_s, status, statuses) if forecaster else None
        return self._update(Moment(time_s, status, statuses), GateDecision(False, status), forecast)

    def _update(self, now: Moment, gate: GateDecision, forecast: Moment | None) -> Update:
        drift_mm = self.monitor.drift_mm
        return Update(
            *(now.time_s, now.status, now.statuses, now.motion, now.positions, now.radii),
            frame=self.frames - 1,
            gate=gate,
            calibration=self.tracker.calibration,
            forecast=forecast,
            drift_mm=drift_mm,
            drift_alarm=drift_mm > self.options.drift_alarm_mm,
        )

    @staticmethod
    def _marks(motion: Motion) -> Array:
        return -motion.pull(motion.grid.index_to_ras(_PROBES * (np.array(motion.grid.size) - 1)))

    def _write_pending(self) -> None:
        pending, self._pending = self._pending, []
        for frame, update, marks in pending:
            self._journal.write(update, self.planes.number(frame.image.grid) if frame else None)
            if frame and marks is not None and update.status == Status.OK and math.isfinite(marks.sum()):
                self._estimated = True
                self.monitor.observe(frame.time_s, marks)
                middle = marks[self.targets.point_count :] if self.targets.structures else marks
                self.states.observe(frame, update.motion, middle.mean(0))

    def _whole_model(self) -> Model:
        return replace(self.model, drawn=self.follower.snapshot())

    def _parts(self) -> dict[str, Resumable]:
        parts = {"monitor": self.monitor, "states": self.states, "planes": self.planes, "cadence": self._cadence}
        return parts | ({"forecaster": self._forecaster} if self._forecaster else {})

    def _checkpoint(self) -> None:
        metadata, arrays = self._whole_model().contents()
        for name, part in self._parts().items():
            arrays |= nest(name, part.state())
        self._checkpoints.write(metadata | {"frames": self.frames}, arrays, self._journal.paths)

    def _resume(self) -> None:
        written, saved = journal.count_frames(self.out), self._checkpoints.read()
        if saved is not None and (self._live or saved.metadata["frames"] <= written):
            self.model = model_from(self._checkpoints.path, saved.metadata, saved.arrays)
            self.frames, self.tracker.adapt = saved.metadata["frames"], self.options.adapt
            self.follower.restart(self.model.drawn, self.tracker)
            for name, part in self._parts().items():
                part.restore(unnest(name, saved.arrays))
        if self._live:
            self.frames, self._cadence = written, Cadence()
            if self.follower.rest is None and self.follower.frame is None and written > self.options.points_frame:
                raise InputError(f"{self.out}: the frame that the targets lie on was not saved; choose a new folder")
        journal.trim(self.out, self.frames)
