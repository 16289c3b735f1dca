"""Drive a fitted or personalised model from a breathing signal: a file, or live over OpenIGTLink."""

import json
import time
from array import array
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from ..adaptive.tracker import Status
from ..errors import InputError
from ..geometry import Array
from ..io.output import AppendLog, atomic_path, claim_folder
from ..io.results import PointsWriter
from ..io.tables import read_signal
from ..io.targets import Points, read_points
from ..link import signal as live_signal
from ..link.endpoint import Endpoint
from ..link.pace import Pace
from ..link.results import ResultSender
from ..population.model import SurrogateModel, load_model
from ..population.surrogate import Calibration, SignalOptions, calibrate

EXTRAPOLATED = "extrapolated"
_PLOTTED = 20_000


class _Run:
    """Moves the points for each sample, and keeps what the summary and the report need."""

    def __init__(self, model: SurrogateModel, points: Points, out: Path) -> None:
        self.model, self.points, self.out = model, points, out
        self.calibration: Calibration | None = None
        self.counts = Counter[str]()
        self._covered = model.covers(points.ras)
        self._writer = PointsWriter(out / "points.csv", points.labels)
        self._trace, self._latencies_s, self._radius_sum = array("d"), array("d"), 0.0

    def step(self, time_s: float, value: float, deliver: Callable[..., None] | None = None) -> None:
        """Estimate, deliver, then write."""
        started, frame, rest = time.perf_counter(), self.counts.total(), self.points.ras
        status, positions, radii = str(Status.CALIBRATING), None, None
        if self.calibration is not None:
            surrogate = float(self.calibration(value))
            motion = self.model.motion(surrogate)
            status = EXTRAPOLATED if self.model.extrapolates(surrogate) else Status.OK
            positions, radii = motion.move(rest), motion.radius95(rest)
            self._latencies_s.append(time.perf_counter() - started)
            self._trace.extend([time_s, surrogate, status == EXTRAPOLATED, *(positions[0] - rest[0])])
            self._radius_sum += float(radii.mean())
        statuses = [status if covered else Status.OUTSIDE for covered in self._covered]
        if deliver:
            deliver(status, positions, statuses=statuses, frame=frame)
        self._writer.write(frame, time_s, positions, radii, statuses)
        self.counts[status] += 1

    def close(self) -> None:
        self._writer.close()

    def finish(self) -> dict[str, Any]:
        """Write the report and the summary."""
        from ..reports.population import write_apply_report

        count = len(self._latencies_s)
        latency = (1000 * np.percentile(self._latencies_s, [50, 99])).tolist() if count else [None, None]
        summary = {
            "frames": self.counts.total(),
            "planes": 0,
            "dropped": 0,
            "method": self.model.provenance.method,
            "latency_ms": dict(zip(("median", "p99"), latency, strict=True)),
            "extrapolated": self.counts[EXTRAPOLATED],
            "outside": [label for label, held in zip(self.points.labels, self._covered, strict=True) if not held],
            "mean_radius95_mm": self._radius_sum / count if count else None,
            "calibration": self.calibration and {"exhale": self.calibration.exhale, "gain": self.calibration.gain},
        }
        trace = np.reshape(self._trace, (-1, 6))[:: 1 + count // _PLOTTED]
        write_apply_report(self.out / "report.html", summary, trace, self.points.labels[0])
        with atomic_path(self.out / "summary.json") as partial:
            partial.write_text(json.dumps(summary, indent=1), "utf-8")
        return summary


def calibration_for(model: SurrogateModel, values: Array, signal: SignalOptions, source: object) -> Calibration:
    """Millimetres stay millimetres where both the model and the signal have them. Otherwise the ranges are matched."""
    return calibrate(values, signal, source, model.range_mm if _by_range(model, signal) else None)


def _by_range(model: SurrogateModel, signal: SignalOptions) -> bool:
    return model.normalised or signal.mm_per_unit is None


def _open(model_path: Path | str, points_path: Path | str) -> tuple[SurrogateModel, Points]:
    model, points = load_model(model_path), read_points(points_path)
    if not model.covers(points.ras).any():
        raise InputError(f"{points_path}: no point lies where the model holds; place them on its image, in RAS mm")
    return model, points


def apply(
    model: Path | str, surrogate: Path | str, points: Path | str, out: Path | str, signal: SignalOptions | None = None
) -> dict[str, Any]:
    """Write ``points.csv``, ``report.html`` and ``summary.json`` for a recorded signal, and return the summary."""
    signal, (loaded, targets) = signal or SignalOptions(), _open(model, points)
    times, values = read_signal(surrogate, signal.column, unit=signal.units)
    calibration = calibration_for(loaded, values, signal, surrogate)
    folder = claim_folder(out, ["apply", *(Path(each).absolute() for each in (model, surrogate, points)), signal])
    with closing(_Run(loaded, targets, folder)) as run:
        run.calibration = calibration
        for time_s, value in zip(times.tolist(), values.tolist(), strict=True):
            run.step(time_s, value)
    return run.finish()


def apply_live(
    model: Path | str,
    endpoint: Endpoint,
    points: Path | str,
    out: Path | str,
    signal: SignalOptions | None = None,
    *,
    results: Endpoint | None = None,
    calibrate_s: float = 15.0,
    device: str | None = None,
    channel: int | None = None,
    frames: int | None = None,
    stop: Callable[[], bool] = lambda: False,
) -> dict[str, Any]:
    """As :func:`apply`, until ``stop`` or for ``frames`` samples. The signal is recorded as ``surrogate.csv``.

    The first ``calibrate_s`` seconds find the signal's levels, unless ``signal`` gives those that are needed.
    """
    signal, (loaded, targets), pace, seen = signal or SignalOptions(), _open(model, points), Pace(), []
    known = signal.exhale is not None and (signal.inhale is not None or not _by_range(loaded, signal))
    calibration = calibration_for(loaded, np.empty(0), signal, endpoint) if known else None
    folder = claim_folder(out)
    with ExitStack() as stack:
        sender = stack.enter_context(ResultSender(results, targets.labels)) if results else None
        run = stack.enter_context(closing(_Run(loaded, targets, folder)))
        log = stack.enter_context(closing(AppendLog(folder / "surrogate.csv", "time_s,surrogate\n", append=False)))
        run.calibration = calibration

        def deliver(*result: Any, **details: Any) -> None:
            if sender:
                sender.send(*result, **details, valid_for_s=pace.patience_s)

        def finished() -> bool:
            return stop() or run.counts.total() == frames

        for time_s, value in live_signal.read_signal(endpoint, device=device, channel=channel, stop=finished):
            if finished():
                continue  # the reader closes its own connection
            pace.tick(time.perf_counter())
            if run.calibration is None:
                seen.append(value)
                if time_s >= calibrate_s:
                    run.calibration = calibration_for(loaded, np.array(seen), signal, endpoint)
            run.step(time_s, value, deliver)
            log.write(f"{time_s:.6f},{value!r}\n")
    return run.finish()
