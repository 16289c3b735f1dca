"""Writes a simulated scan as the files that a scanner and a planner would give, with its truth."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ..io.images import write_image
from ..io.output import atomic_path, claim_folder
from ..io.recording import RecordingWriter
from ..io.results import PointsWriter
from ..io.targets import Points, write_points
from ..phantoms.scanner import Scan, ScanSettings, simulate


def write_phantom(settings: ScanSettings, out: str | Path, on_frame: Callable[[], object] = lambda: None) -> Scan:
    """Simulate a scan into a new or empty folder, calling ``on_frame`` after each slice.

    ``settings.json`` is written last, so a folder that has it is complete.
    """
    scan = simulate(settings)
    points = Points(scan.labels, scan.points)
    out = claim_folder(out)
    write_points(points, out / "points.csv")
    for number, image in enumerate(scan.reference):
        write_image(image, out / "reference" / f"{number:03d}.nrrd")
    for name, image in {"anatomy": scan.anatomy, **scan.structures}.items():
        write_image(image, out / f"{name}.nrrd")
    diaphragm_mm = scan.states[:, 3] - scan.states[:, 0] + settings.reference_offset_mm
    with atomic_path(out / "surrogate.csv") as path:
        np.savetxt(
            path, np.column_stack([scan.times_s, diaphragm_mm]), "%.4f", ",", header="time_s,surrogate", comments=""
        )
    with RecordingWriter(out / "slices") as slices, PointsWriter(out / "truth.csv", scan.labels) as truth:
        for index, frame in enumerate(scan):
            slices.write(frame)
            truth.write(index, frame.time_s, scan.true_motion(index).move(scan.points), np.zeros(len(points)), "ok")
            on_frame()
    with atomic_path(out / "settings.json") as path:
        path.write_text(json.dumps(asdict(settings), indent=1) + "\n", encoding="utf-8")
    return scan
