"""Carries the targets along with each motion, and says which of them can be trusted."""

import math

import numpy as np

from ..adaptive.tracker import Status, Tracker
from ..clinic.gate import Gate, GateDecision
from ..clinic.states import Snapshot
from ..clinic.targets import Targets
from ..geometry import Array, Frame, Grid, Motion
from .update import Moment


class Follower:
    """Knows where the targets' samples rest in the tracker's reference.

    With ``on_reference`` that is where they were drawn. Otherwise they were drawn on ``frame``, and are pulled back
    through its motion, ``anchor``, again whenever the model changes. ``outside`` marks the targets that have ever
    lain beyond what the model covers.
    """

    def __init__(self, targets: Targets, gate: Gate, *, on_reference: bool) -> None:
        self.targets, self.gate, self.on_reference = targets, gate, on_reference
        self.frame: Frame | None = None
        self.anchor: Motion | None = None
        self.rest: Array | None = targets.samples if on_reference or not len(targets) else None
        self.outside = np.zeros(len(targets), bool)
        self._version = -1
        self._grid: Grid | None = None
        self._beyond: Array | None = None

    def restart(self, drawn: Snapshot | None, tracker: Tracker) -> None:
        """Carry on with a model that was restored, and the :meth:`snapshot` saved with it."""
        if drawn is not None:
            self.frame, self._version = drawn.frame, -1
            self._hold(drawn.sketch)
            self.settle(tracker)

    def snapshot(self) -> Snapshot | None:
        """The frame that the targets were drawn on, with its motion."""
        return Snapshot.of(self.frame, self.anchor) if self.frame else None

    def settle(self, tracker: Tracker) -> None:
        """Find the samples' resting places under the present model. They stay if it no longer fits their frame."""
        if self.frame is not None and tracker.version != self._version:
            self._version = tracker.version
            self._hold(tracker.revisit(self.frame))

    def _hold(self, anchor: Motion | None) -> None:
        if anchor is not None:
            self.anchor, self.rest = anchor, self.targets.samples + anchor.pull(self.targets.samples)
            self._check_bounds(anchor.grid)

    def _check_bounds(self, grid: Grid) -> None:
        inside = grid.contains(self.targets.samples if self.rest is None else self.rest)
        self._grid, self._beyond = grid, None if inside.all() else ~inside

    def follow(self, time_s: float, status: str, motion: Motion | None, *, gating: bool) -> tuple[Moment, GateDecision]:
        """The targets under a motion and, if ``gating``, the gate's decision on them. This is the latency path."""
        count, closed = len(self.targets), GateDecision(False, status)
        if motion is None or self.rest is None:
            return Moment(time_s, status, (status,) * count, motion), closed
        if not count:
            moment = Moment(time_s, status, (), motion, np.empty((0, 3)), np.empty(0))
            return moment, GateDecision(False, "no-target") if status == Status.OK else closed
        moved, radii = motion.move(self.rest), motion.radius95(self.rest)
        if motion.grid is not self._grid:
            self._check_bounds(motion.grid)
        doubtful = self._beyond is not None or not math.isfinite(radii.sum() + moved.sum())
        if doubtful:
            known = np.isfinite(radii + moved.sum(1)) & (True if self._beyond is None else ~self._beyond)
            radii = np.where(known, radii, np.nan)
        positions, target_radii = self.targets.centres_of(moved), self.targets.radii_of(radii)
        moment = Moment(time_s, status, (status,) * count, motion, positions, target_radii)
        if status != Status.OK:
            return moment, closed
        if doubtful:
            outside = np.isnan(target_radii)
            self.outside |= outside
            moment.statuses = tuple(Status.OUTSIDE if lost else status for lost in outside.tolist())
            if outside[self.gate.watched].any():
                return moment, GateDecision(False, Status.OUTSIDE)
        return moment, self.gate.decide(moved, radii) if gating else closed
