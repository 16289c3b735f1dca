"""What a session answers to each slice."""

from dataclasses import dataclass

from ..clinic.gate import GateDecision
from ..geometry import Array, Motion


@dataclass(slots=True)
class Moment:
    """The anatomy and the targets at one time, estimated or forecast.

    ``positions`` is ``(targets, 3)`` in RAS mm and ``radii`` is ``(targets,)``, in the order of ``Session.labels``:
    the points, then the structures' centroids. They and ``motion`` are None where there is no estimate.
    ``status`` is that of the whole moment. ``statuses`` has one per target, since a target can be ``outside``.
    """

    time_s: float
    status: str
    statuses: tuple[str, ...]
    motion: Motion | None = None
    positions: Array | None = None
    radii: Array | None = None


@dataclass(slots=True, kw_only=True)
class Update(Moment):
    """The estimate at frame number ``frame``, and all that follows from it. After a stall, ``frame`` is the last seen.

    ``forecast`` is None without ``ahead_ms``. ``breathing_mm`` is about 0 at exhale and negative on inhaling, with
    drift taken out. ``drift_mm`` is the largest shift of a target's exhale position. Both are NaN while unknown.
    """

    frame: int
    gate: GateDecision
    calibration: float
    forecast: Moment | None = None
    breathing_mm: float = float("nan")
    drift_mm: float = float("nan")
    drift_alarm: bool = False
    latency_ms: float = float("nan")
