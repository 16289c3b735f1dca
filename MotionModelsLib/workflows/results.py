"""What is written when a session ends: the summary, the model, the volumes and the report."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import NOTICE, __version__
from ..adaptive.tracker import Status
from ..clinic import anatomy
from ..clinic.breathing import BreathingMonitor, amplitude_and_period
from ..clinic.states import BreathingStates
from ..geometry import Array, Grid, Image, Motion
from ..io.images import write_image
from . import journal
from .folder import MODEL, REPORT, write_summary
from .follower import Follower
from .models import Model
from .options import TrackingOptions

_TRACED = 4
_RADIUS_VOXELS = 100_000


def plain(value: Any) -> Any:
    """A value as JSON holds it: numbers rounded to 4 places, and None for those that are unknown."""
    if isinstance(value, dict):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return round(value, 4) if math.isfinite(value) else None
    return value


def _tally(names: Array) -> dict[str, int]:
    return dict(zip(*np.unique(names, return_counts=True), strict=True))


@dataclass
class Outcome:
    """What a session has learnt by its end."""

    out: Path
    options: TrackingOptions
    model: Model
    follower: Follower
    monitor: BreathingMonitor
    planes: list[Grid]

    @cached_property
    def log(self) -> dict[str, Array]:
        """The columns of ``frames.csv``."""
        return journal.read_log(self.out)

    def summarise(self, extra: dict[str, Any]) -> dict[str, Any]:
        """The contents of ``summary.json``. It names no input file, since names can identify a patient."""
        log = self.log
        slices, trusted = np.isfinite(log["plane"]), log["status"] == Status.OK
        latency_ms = log["latency_ms"][trusted if trusted.any() else np.isfinite(log["latency_ms"])]
        amplitude_mm, period_s = amplitude_and_period(log["time_s"][trusted], log["breathing_mm"][trusted])
        quantiles = np.percentile(latency_ms, [50, 99, 100]) if len(latency_ms) else [math.nan] * 3
        summary = {
            **{"software": f"MotionModels {__version__}", "notice": NOTICE, "finished": False},
            **{"method": self.model.method, "adapt": self.options.adapt, "prior": self.options.prior is not None},
            "reference": "given" if self.model.reference else "stream",
            **{"frames": slices.sum(), "planes": len(self.planes), "dropped": np.sum(log["status"] == Status.SKIPPED)},
            "calibrated": self.model.tracker.calibration >= 1,
            "targets_placed": self.follower.rest is not None,
            "duration_s": np.diff(log["time_s"][slices]).clip(0).sum(),
            "first_estimate": int(log["frame"][trusted][0]) if trusted.any() else None,
            **{"statuses": _tally(log["status"][slices]), "stalls": np.sum(~slices)},
            "latency_ms": dict(zip(("median", "p99", "max"), quantiles, strict=True)),
            "breathing": {"amplitude_mm": amplitude_mm, "period_s": period_s if extra.get("timed", True) else None},
            **{"drift": self._drift(), "gate": self._gate(), "forecast": self._forecast(slices)},
            "targets": self._targets(amplitude_mm),
        }
        return plain(summary | extra)

    def _drift(self) -> dict[str, Any]:
        alarms = self.log["time_s"][self.log["drift_alarm"] == 1]
        return {
            "last_mm": self.monitor.drift_mm,
            "max_mm": np.fmax.reduce(self.log["drift_mm"], initial=math.nan),
            "alarm_mm": self.options.drift_alarm_mm,
            "first_alarm_s": alarms[0] if len(alarms) else None,
        }

    def _gate(self) -> dict[str, Any] | None:
        """Each decision stands until the next. The duty cycle is the share of time open since the first estimate."""
        if not len(self.follower.gate.watched):
            return None
        decided = np.logical_or.accumulate(self.log["status"] == Status.OK) & (self.log["status"] != Status.SKIPPED)
        held_s = np.diff(self.log["time_s"][decided]).clip(0)
        opened = self.log["gate_open"][decided][:-1] == 1
        return {
            "targets": [self.follower.targets.labels[index] for index in self.follower.gate.watched],
            **{"margin_mm": self.options.gate_margin_mm, "share": self.options.gate_share},
            "duty_cycle": held_s[opened].sum() / held_s.sum() if held_s.sum() else None,
            "closed_by": _tally(self.log["gate_reason"][decided & (self.log["gate_open"] == 0)]),
        }

    def _forecast(self, slices: Array) -> dict[str, Any] | None:
        if not self.options.ahead_ms:
            return None
        return {"ahead_ms": self.options.ahead_ms, "statuses": _tally(self.log["forecast_status"][slices])}

    def _targets(self, amplitude_mm: float) -> list[dict[str, Any]]:
        targets, statistics, entries = self.follower.targets, self.monitor.statistics(), []
        for index, label in enumerate(targets.labels):
            entry = {"label": label, "kind": "point" if index < targets.point_count else "structure"}
            entry["outside"] = self.follower.outside[index]
            entries.append(entry | {"drawn": targets.drawn[index]} | self._motion_of(index, statistics, amplitude_mm))
        return entries

    def _motion_of(self, index: int, statistics: dict[str, Array], amplitude_mm: float) -> dict[str, Any]:
        if not statistics:
            return {}
        return {
            "mid_position": statistics["mean"][index],
            "range_mm": statistics["high"][index] - statistics["low"][index],
            "amplitude_mm": np.linalg.norm(statistics["gain"][index]) * amplitude_mm,
            "drift_mm": self.monitor.drift[index] if len(self.monitor.drift) else None,
        }

    def write(self, summary: dict[str, Any], states: BreathingStates | None, *, finished: bool) -> None:
        """Write the model and the summary first and then, given the states seen, the volumes and the report."""
        self.model.save(self.out / MODEL)
        if states is not None:
            write_summary(self.out, summary)
            self._write_pictures(summary, states)
        summary["finished"] = finished
        write_summary(self.out, summary)

    def _write_pictures(self, summary: dict[str, Any], states: BreathingStates) -> None:
        from ..reports.track import Findings, write_track_report

        tracker, follower = self.model.tracker, self.follower
        kept = [(snapshot, tracker.revisit(snapshot.frame), count) for snapshot, count in states.weighted()]
        fitting = [(snapshot.frame, motion) for snapshot, motion, _ in kept if motion is not None]
        motions = [motion for snapshot, now, _ in kept if (motion := now or snapshot.sketch) is not None]
        envelopes = self._write_envelopes(summary, motions) if motions else []
        if (reference := tracker.reference()) is not None:
            write_image(reference, self.out / "reference.nrrd")
        if reference is not None and fitting:
            self._write_maps(reference, fitting[-1][1], motions, np.array([count for _, _, count in kept]))
        findings = Findings(
            *(summary, self.log, self._traces(summary), self.planes, reference),
            states=fitting,
            rest=np.empty((0, 3)) if follower.rest is None else follower.targets.centres_of(follower.rest),
            envelopes=envelopes,
        )
        write_track_report(self.out / REPORT, findings)

    def _write_maps(self, reference: Image, inhale: Motion, motions: list[Motion], counts: Array) -> None:
        field = anatomy.mid_position(motions, counts)
        middle = anatomy.evaluate(lambda points: reference.sample(field.map(points)), reference.grid)
        write_image(Image(reference.grid, middle), self.out / "mid-position.nrrd")
        grid = anatomy.coarsened(inhale.grid, _RADIUS_VOXELS)
        write_image(Image(grid, anatomy.evaluate(inhale.radius95, grid)), self.out / "radius95.nrrd")

    def _write_envelopes(self, summary: dict[str, Any], motions: list[Motion]) -> list[Image]:
        targets, envelopes = self.follower.targets, []
        for index, structure in enumerate(targets.structures):
            envelopes.append(anatomy.envelope(structure.mask, motions, self.follower.anchor))
            write_image(envelopes[-1], self.out / (name := f"envelope-{index + 1}.nrrd"))
            volumes = {"volume_ml": anatomy.volume_ml(structure.mask), "envelope_ml": anatomy.volume_ml(envelopes[-1])}
            summary["targets"][targets.point_count + index] |= plain(volumes) | {"envelope": name}
        return envelopes

    def _traces(self, summary: dict[str, Any]) -> dict[int, tuple[Array, Array | None]]:
        """The estimates and forecasts of a few targets: gated ones first, then structures, then what moves most."""
        targets, watched = self.follower.targets, set(self.follower.gate.watched.tolist())
        points, amplitudes = targets.point_count, [entry.get("amplitude_mm") or 0 for entry in summary["targets"]]
        chosen = sorted(range(len(targets)), key=lambda i: (i not in watched, i < points, -amplitudes[i]))[:_TRACED]
        traces = {}
        for now, ahead, part in [
            (journal.POINTS, journal.FORECAST, range(points)),
            (journal.STRUCTURES, journal.STRUCTURE_FORECAST, range(points, len(targets))),
        ]:
            if rows := [index - part.start for index in chosen if index in part]:
                estimates = journal.read_traces(self.out / now, len(part), rows)
                forecasts = journal.read_traces(self.out / ahead, len(part), rows) if self.options.ahead_ms else None
                for column, row in enumerate(rows):
                    traces[part[row]] = estimates[:, column], None if forecasts is None else forecasts[:, column]
        return {index: traces[index] for index in chosen}
