"""Simulates a scan, tracks it by every method, and shows how far each is from the truth."""

import logging
import shutil
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..adaptive.tracker import Status
from ..clinic.anatomy import coarsened
from ..clinic.targets import Targets
from ..geometry import Array, PullField
from ..io.output import claim_folder
from ..io.slices import Recording, read_slices
from ..io.targets import Points, Structure
from ..phantoms.scanner import Event, Scan, ScanSettings
from ..threads import one_blas_thread
from .folder import SUMMARY, read_summary
from .models import start_model
from .phantom import write_phantom
from .progress import Progress, silent
from .session import Session, TrackingOptions

logger = logging.getLogger(__name__)
SETTINGS = ScanSettings(drift_mm=2.0, events=(Event("cough", 520),))
SCENE = "scene.mrb"
_PEERS = ("manifold", "sga")
_SCENE_S, _SCENE_NODES = 8.0, 30_000


def demo(out: Path | str, settings: ScanSettings = SETTINGS, *, progress: Progress = silent) -> dict[str, Any]:
    """Fill ``out`` like ``track``, with the simulated ``scan/``, the true errors and a Slicer scene added.

    A folder that already holds this demo is left as it is. Returns the summary.
    """
    out, steps = claim_folder(out, ["demo", repr(settings)], finished=None), count(1)

    def step() -> None:
        progress(next(steps), settings.frames * (2 + len(_PEERS)))

    if not (out / SUMMARY).exists():
        shutil.rmtree(work := out / ".demo", ignore_errors=True)
        try:
            with one_blas_thread():
                _run(work, settings, step)
            shutil.rmtree(out / "scan", ignore_errors=True)
            for path in sorted([work / "scan", *(work / "run").glob("[!.]*")], key=lambda path: path.name == SUMMARY):
                path.replace(out / path.name)
        finally:
            shutil.rmtree(work, ignore_errors=True)
    return read_summary(out)


def _run(work: Path, settings: ScanSettings, step: Callable[[], None]) -> None:
    scan = write_phantom(settings, work / "scan", step)
    recording, points = read_slices(work / "scan" / "slices"), Points(scan.labels, scan.points)
    tumour = Structure("GTV", scan.structures["tumour"])
    estimates = {method: _follow(method, scan, recording, step) for method in _PEERS}
    options = TrackingOptions(reference=work / "scan" / "reference", ahead_ms=400, gate=(tumour.label,))
    fields: dict[float, PullField] = {}
    positions = np.full((len(scan), len(points), 3), np.nan)
    with Session(options, work / "run", source="demo", targets=Targets(points, [tumour])) as session:
        for index, frame in enumerate(recording):
            update = session.process(frame)
            session.learn()
            if update.status == Status.OK and update.motion is not None and update.positions is not None:
                positions[index] = update.positions[: len(points)]
                if frame.time_s > recording.times_s[-1] - _SCENE_S:
                    fields[frame.time_s] = update.motion.field(coarsened(update.motion.grid, _SCENE_NODES))
            step()
        errors = true_errors({"lowrank": positions, **estimates}, scan.truth(), scan.points)
        session.close(extra={"timing": recording.timing, "timed": True, "true_error_mm": errors})
    _write_scene(work / "run" / SCENE, scan, points, tumour, fields)


def _follow(method: str, scan: Scan, recording: Recording, step: Callable[[], None]) -> Array:
    """``(frames, n, 3)`` positions by one method, NaN where it trusts none."""
    tracker = start_model(TrackingOptions(method=method), scan.reference).tracker
    positions = np.full((len(scan), *scan.points.shape), np.nan)
    for index, frame in enumerate(recording):
        estimate = tracker.estimate(frame)
        if estimate.status == Status.OK and estimate.motion is not None:
            positions[index] = estimate.motion.move(scan.points)
        tracker.learn()
        step()
    return positions


def true_errors(estimates: dict[str, Array], truth: Array, rest: Array) -> dict[str, dict[str, Any]]:
    """Each method's error, and that of ``no model``, over the frames on which all of the methods have an estimate."""
    known = {method: np.isfinite(positions).all((1, 2)) for method, positions in estimates.items()}
    common, errors = np.logical_and.reduce(list(known.values())), {}
    for method, positions in (estimates | {"no model": rest}).items() if common.any() else ():
        distances = np.linalg.norm(positions - truth, axis=-1)[common]
        first = int(known[method].argmax()) if method in known else None
        errors[method] = {"mean": distances.mean(), "p95": np.percentile(distances, 95), "first_estimate": first}
    return errors


def _write_scene(path: Path, scan: Scan, points: Points, tumour: Structure, fields: dict[float, PullField]) -> None:
    try:
        from MotionModelsSlicer.Scene import writeScene
    except ImportError:
        logger.warning("No Slicer scene was written, because slicer-core is not installed (the extra 'scene').")
        return
    times_s = np.array(list(fields))
    writeScene(path, scan.anatomy, points, times_s - times_s[:1], list(fields.values()), [tumour])
