"""The settings of a tracking session. This module imports nothing heavy, so the command line can read its defaults."""

import math
import os
from dataclasses import dataclass

from ..errors import InputError

METHODS = ("lowrank", "manifold", "sga")
PATH_OPTIONS = ("reference", "points", "structures", "prior")
MAX_AHEAD_MS = 2000.0


@dataclass(frozen=True)
class TrackingOptions:
    """What to follow, and how. ``TrackingOptions(**json.loads(json.dumps(asdict(options))))`` gives it back.

    Paths may be given as any path-like object and are kept as text. ``gate`` names the targets that the gate
    watches; by default it watches all. ``gate_share`` is the share of a structure allowed beyond the margin.
    ``on_reference`` says that the targets were drawn on the reference that a saved model built from its stream.
    """

    reference: str | os.PathLike[str] | None = None
    points: str | os.PathLike[str] | None = None
    points_frame: int = 0
    structures: str | os.PathLike[str] | None = None
    method: str = "lowrank"
    adapt: bool = True
    ahead_ms: float | None = None
    prior: str | os.PathLike[str] | None = None
    gate: tuple[str, ...] = ()
    gate_margin_mm: float = 5.0
    gate_share: float = 0.05
    drift_alarm_mm: float = 3.0
    on_reference: bool = False

    def __post_init__(self) -> None:
        for name in PATH_OPTIONS:
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, os.fspath(path))
        object.__setattr__(self, "gate", (self.gate,) if isinstance(self.gate, str) else tuple(self.gate))
        ahead_is_valid = self.ahead_ms is None or 0 < self.ahead_ms <= MAX_AHEAD_MS
        for name, valid, wanted in [
            ("method", self.method in METHODS, f"one of {', '.join(METHODS)}"),
            ("points_frame", self.points_frame >= 0, "0 or more"),
            ("ahead_ms", ahead_is_valid, f"above 0 and at most {MAX_AHEAD_MS:g}"),
            ("gate_margin_mm", 0 <= self.gate_margin_mm < math.inf, "0 or more"),
            ("gate_share", 0 <= self.gate_share < 1, "at least 0 and below 1"),
            ("drift_alarm_mm", 0 < self.drift_alarm_mm < math.inf, "above 0"),
        ]:
            if not valid:
                raise InputError(f"--{name.replace('_', '-')} must be {wanted}, not {getattr(self, name)}")
