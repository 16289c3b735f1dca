"""Keeps the state of a run, and tells the consumer and the parent of each change."""

import math
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...clinic.breathing import amplitude_and_period
from ...geometry import Motion, PullField
from ...link.results import ResultSender
from ..update import Update
from .intake import Arrival
from .state import EngineState, Phase

_TRACE_SAMPLES, _MEASURE_S = 1200, 2.0
_LATENCY_EDGES_MS = np.geomspace(0.01, 1e6, 4000)  # steps of 0.5%, so that memory stays flat


class Reporter:
    """Any thread may report. Once the run has ended, nothing can open the gate again."""

    def __init__(self, show: Callable[[EngineState], object], field_voxels: int) -> None:
        self._show, self._field_voxels, self._lock = show, field_voxels, threading.RLock()
        self._history = _History()
        self._recent_ms: deque[float] = deque(maxlen=21)
        self._latency_counts = np.zeros(len(_LATENCY_EDGES_MS) + 1, int)
        self.sender: ResultSender | None = None
        self.state, self.unsent = EngineState(), 0

    def begin(self, **changes: Any) -> None:
        """Say that the run is ready for slices."""
        with self._lock:
            phase = Phase.WAITING if self.state.phase == Phase.STARTING else self.state.phase
            self._replace(replace(self.state, phase=phase, **changes).withheld(self.state.status))

    def change(self, **changes: Any) -> None:
        """Change plain fields of the state, and show it if that made a difference."""
        with self._lock:
            if any(getattr(self.state, name) != value for name, value in changes.items()):
                self._replace(replace(self.state, **changes))

    def withhold(self, status: str, **changes: Any) -> None:
        """Say that the last estimate no longer holds, and close the gate."""
        with self._lock:
            if self.state.active:
                if self.sender:
                    self.sender.send(status)
                self._replace(replace(self.state.withheld(status), **changes))

    def end(self, phase: Phase, message: str = "", **changes: Any) -> None:
        """Close the gate for good, and free the consumer's port."""
        with self._lock:
            if self.sender:
                self.sender.close()
            if not self.state.over:
                self._replace(replace(self.state.ended(phase, message), **changes))

    def note(self, update: Update) -> None:
        """Count an estimate that came too late to deliver, and add it to the trace."""
        self.unsent += 1
        self._history.add(update)

    def deliver(self, update: Update, arrival: Arrival, valid_for_s: float, **changes: Any) -> None:
        """Send an estimate to the consumer and then, with its dense field, to the parent."""
        gate_open, expires_s = update.gate.open if update.statuses else None, time.perf_counter() + valid_for_s
        with self._lock:
            if self.state.phase not in (Phase.WAITING, Phase.RUNNING):
                return
            if self.sender:
                _send(self.sender, update, arrival.stamp_s, gate_open, valid_for_s)
        self._recent_ms.append(1e3 * (time.perf_counter() - arrival.arrived_s))
        if update.motion is not None:
            self._latency_counts[np.searchsorted(_LATENCY_EDGES_MS, self._recent_ms[-1])] += 1
        self._history.add(update)
        changes |= (
            _described(update)
            | self._history.described()
            | {
                "gate_open": gate_open,
                "arrived_s": arrival.arrived_s,
                "expires_s": expires_s,
                "slice": arrival.frame.image,
                "field": self._dense(update.motion),
                "latency_ms": statistics.median(self._recent_ms),
            }
        )
        with self._lock:
            if self.state.phase in (Phase.WAITING, Phase.RUNNING):
                self._replace(replace(self.state, phase=Phase.RUNNING, **changes))

    def latency_ms(self) -> dict[str, float] | None:
        """The median and 99th percentile from last byte to results sent, over all delivered estimates."""
        below = np.cumsum(self._latency_counts)
        if not below[-1]:
            return None
        bins = np.searchsorted(below, [0.5 * below[-1], 0.99 * below[-1]])
        return dict(zip(("median", "p99"), _LATENCY_EDGES_MS.take(bins, mode="clip").round(2).tolist(), strict=True))

    def _replace(self, state: EngineState) -> None:
        self.state = state
        self._show(state)

    def _dense(self, motion: Motion | None) -> PullField | None:
        if motion is None or not self._field_voxels:
            return None
        grid, spacing_mm = motion.grid, motion.grid.spacing.min()
        while math.prod(grid.size) > max(self._field_voxels, 8):
            spacing_mm *= 1.2
            grid = motion.grid.with_spacing(np.maximum(motion.grid.spacing, spacing_mm))
        return motion.field(grid)


class _History:
    """The breathing trace, its amplitude and period, and the gate's duty cycle."""

    def __init__(self) -> None:
        self._trace = np.empty((0, 3))
        self._last: Update | None = None
        self._open_s, self._total_s, self._measured_s, self._breathing = 0.0, 0.0, -math.inf, (math.nan, math.nan)

    def add(self, update: Update) -> None:
        if self._last is not None:
            held_s = update.time_s - self._last.time_s
            self._total_s += held_s
            self._open_s += held_s * (self._last.gate.open and update.status != "stalled")
        if self._last is not None or update.status == "ok":
            self._last = update
        if update.status == "ok":
            row = update.time_s, update.breathing_mm, update.drift_mm
            self._trace = np.vstack([self._trace[1 - _TRACE_SAMPLES :], row])

    def described(self) -> dict[str, Any]:
        if len(self._trace) and self._trace[-1, 0] > self._measured_s + _MEASURE_S:
            self._measured_s, self._breathing = self._trace[-1, 0], amplitude_and_period(*self._trace.T[:2])
        return {
            "trace": self._trace,
            "duty_cycle": self._open_s / self._total_s if self._total_s else None,
            "amplitude_mm": _known(self._breathing[0]),
            "period_s": _known(self._breathing[1]),
        }


def _send(sender: ResultSender, update: Update, stamp_s: float, gate_open: bool | None, valid_for_s: float) -> None:
    ahead, forecast = update.forecast, None
    if ahead is not None and ahead.positions is not None:
        forecast = ahead.time_s - update.time_s, ahead.positions, ahead.statuses
    sender.send(
        update.status,
        update.positions,
        statuses=update.statuses,
        gate_open=gate_open,
        frame=update.frame,
        stamp_s=stamp_s,
        forecast=forecast,
        valid_for_s=valid_for_s,
    )


def _described(update: Update) -> dict[str, Any]:
    same = ("status", "calibration", "frame", "time_s", "positions", "radii", "drift_alarm")
    return {name: getattr(update, name) for name in same} | {
        "target_status": update.statuses,
        "forecast": update.forecast and update.forecast.positions,
        "drift_mm": _known(update.drift_mm),
        "gate_reason": update.gate.reason,
    }


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
