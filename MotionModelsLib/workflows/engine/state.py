"""What the engine tells its parent."""

import math
import time
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

from ...geometry import Array, Image, PullField


class Phase(StrEnum):
    """Where a run stands. From ``finishing`` on the ports are free; the model and the report are being written."""

    STARTING = "starting"
    WAITING = "waiting"
    RUNNING = "running"
    PAUSED = "paused"
    FINISHING = "finishing"
    FINISHED = "finished"
    FAILED = "failed"


@dataclass(frozen=True, eq=False)
class EngineState:
    """One whole picture of a run, so that a parent that misses some loses nothing."""

    phase: Phase = Phase.STARTING
    message: str = ""
    """For the user: why the run failed, or the last thing that was refused."""
    status: str = "calibrating"
    """``ok``, or the reason not to trust the estimate: a tracker's status, ``paused`` or ``stopped``."""
    calibration: float = 0.0
    learning: bool = True
    connected: bool = False
    port: int | None = None
    """The port on which the engine listens for the scanner, if it does."""
    results_port: int | None = None

    received: int = 0
    total: int | None = None
    """How many slices the source has, if that is known."""
    skipped: int = 0
    refused: int = 0
    rate_hz: float = 0.0
    latency_ms: float = 0.0
    """From a slice's last byte to its results being sent: the median of the last few."""

    frame: int = -1
    """The number of the slice that the following fields describe. They change only when it does."""
    time_s: float = 0.0
    arrived_s: float | None = None
    """When that slice arrived, by ``time.perf_counter``, which all processes share."""
    expires_s: float = math.inf
    """When, by the same clock, the estimate is too old to be ``ok``."""
    slice: Image | None = None
    field: PullField | None = None
    """None where the slice gave no estimate, as are positions, radii and forecast."""
    labels: tuple[str, ...] = ()
    """Points, then the centroids of structures."""
    positions: Array | None = None
    radii: Array | None = None
    forecast: Array | None = None
    target_status: tuple[str, ...] = ()
    trace: Array | None = None
    """The recent past, oldest first, as rows of time in s, breathing in mm and drift in mm."""
    drift_mm: float | None = None
    drift_alarm: bool = False
    gate_open: bool | None = None
    """None without targets. It also closes between slices, on a stall, pause or stop."""
    gate_reason: str = ""
    """``ok`` when open; else ``beyond-margin`` or the status that closed it."""
    duty_cycle: float | None = None
    """The share of the stream's time for which the gate has been open, since the first estimate."""
    amplitude_mm: float | None = None
    period_s: float | None = None

    reference: Image | None = None
    """Set only in the state in which the reference appears or improves."""
    saved: str | None = None
    """The path of the last model that ``save_model`` wrote."""
    saves: int = 0
    """How many calls of ``save_model`` have been answered. One that failed leaves ``saved`` None, and a message."""
    summary: dict[str, Any] | None = None
    """The contents of summary.json, once finished."""

    @property
    def age_s(self) -> float | None:
        """How long ago the slice behind the estimate arrived."""
        return None if self.arrived_s is None else time.perf_counter() - self.arrived_s

    @property
    def active(self) -> bool:
        """Whether slices are still wanted."""
        return self.phase not in (Phase.FINISHING, Phase.FINISHED, Phase.FAILED)

    @property
    def over(self) -> bool:
        """Whether this is the last state."""
        return self.phase in (Phase.FINISHED, Phase.FAILED)

    def withheld(self, status: str) -> Self:
        """This state with nothing left to trust, and the gate closed."""
        gate_open = False if self.labels else None
        statuses = (status,) * len(self.labels)
        return replace(self, status=status, target_status=statuses, gate_open=gate_open, gate_reason=status)

    def ended(self, phase: Phase, message: str = "") -> Self:
        """This state once no more slices are taken."""
        return replace(self.withheld("stopped"), phase=phase, message=message or self.message, connected=False)
