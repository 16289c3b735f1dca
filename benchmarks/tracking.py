"""The default model's accuracy, trust and speed, beside OpenCV's DIS optical flow.

    python benchmarks/tracking.py accuracy [NAME ...] [--seeds 1 2] [--method lowrank] [--jobs 1]
    python benchmarks/tracking.py latency [NAME ...]

``accuracy`` runs the ``track`` command and scores its points. ``latency`` times a session and DIS on the same
frames, each straight after a learning step, and also times dense fields and checks that none folds.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from common import cine, motionmodels, score, shared, stream

from MotionModelsLib.io.slices import read_slices
from MotionModelsLib.io.targets import Points, read_points, write_points
from MotionModelsLib.registration.flow import to_grey
from MotionModelsLib.workflows.session import Session, TrackingOptions

STREAMS = ("normal", "deep", "drift", "fast", "orthogonal")
SERIES = ("regular", "deep-breaths", "noisy")


def inputs(name: str, seed: int) -> tuple[Path, Path | None, Path]:
    """The slices, the reference if there is one, and the folder of ``points.csv`` and ``truth.npz``."""
    if name in SERIES:
        return cine(name), None, shared(f"real/liver-cine/{name}")
    folder = stream(name, seed)
    return folder / "slices", folder / "reference", folder


def accuracy(name: str, seed: int, method: str) -> str:
    """One row: errors, radius, flags, and the command's wall time and peak memory."""
    slices, reference, folder = inputs(name, seed)
    known = (folder / "truth.npz").exists()
    options = [*(["--reference", reference] if reference else []), *(["--points", folder / "points.csv"] * known)]
    with tempfile.TemporaryDirectory() as out:
        started_s = time.perf_counter()
        command = motionmodels("track", slices, "--out", out, "--method", method, *options)
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, failed, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - started_s
        if failed:
            raise subprocess.CalledProcessError(failed, command)
        summary = json.loads(Path(out, "summary.json").read_text())
        first, row = summary["first_estimate"], f"{name:<13}{seed if reference else '-':>2}"
        if known:
            scores = score(folder / "truth.npz", Path(out, "points.csv"))
            table = np.genfromtxt(Path(out, "points.csv"), delimiter=",", skip_header=1, usecols=(0, 6))
            radius = np.nanmean(table[table[:, 0] >= np.load(folder / "truth.npz")["first"], 1])
            row += f"  error {scores['mean']:.3f}  radius {radius:.2f} holds {scores['share_within_radius95']:.1%}"
    flagged = 1 - summary["statuses"]["ok"] / (summary["frames"] - first)
    row += f"  flagged {flagged:.2%}  first {first}  latency {summary['latency_ms']['median']:.2f} ms"
    return row + f"  {wall_s:.1f} s  {usage.ru_maxrss / 1024:.0f} MB"


def latency(name: str, seed: int, frames: int) -> str:
    """One row, for 200 points. The slice's estimate and its DIS flow take turns to come first."""
    slices, reference, folder = inputs(name, seed)
    recording, flow = read_slices(slices), cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    rests: dict[int, np.ndarray] = {}
    ours, peers, dense, least = [], [], [], np.inf
    with tempfile.TemporaryDirectory() as out:
        points = np.resize(read_points(folder / "points.csv").ras, (200, 3))
        write_points(Points([f"p{n}" for n in range(200)], points), Path(out, "points.csv"))
        session = Session(TrackingOptions(reference, Path(out, "points.csv")), Path(out, "run"))
        for index in range(min(frames, len(recording))):
            frame = recording[index]
            grey = to_grey(frame.image.array[0])
            rest = rests.setdefault(int(recording.plane_of[index]), grey)
            update = session.process(frame) if index % 2 else None
            started_s = time.perf_counter()
            flow.calc(grey, rest, None)
            peer_ms = 1000 * (time.perf_counter() - started_s)
            update = update or session.process(frame)
            if update.status == "ok":
                ours.append(update.latency_ms)
                peers.append(peer_ms)
            if update.status == "ok" and index % 5 == 0:
                started_s = time.perf_counter()
                field = update.motion.field(update.motion.grid.with_spacing(4.0))
                dense.append(1000 * (time.perf_counter() - started_s))
                least = min(least, field.determinant().min())
            session.learn()
        session.close(report=False)
    median, peer = np.median(ours), np.median(peers)
    row = f"{name:<13}  median {median:.2f} ms  p99 {np.percentile(ours, 99):.2f}"
    row += f"  DIS {peer:.2f}  ratio {median / peer:.2f}"
    return row + f"  4 mm field {field.grid.size} {np.median(dense):.2f} ms  least volume ratio {least:.2f}"


def main() -> None:
    """Print one row for each stream and seed."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("accuracy", "latency"))
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(STREAMS + SERIES)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--method", default="lowrank")
    parser.add_argument("--frames", type=int, default=800, help="for latency")
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side, which spoils their times")
    arguments = parser.parse_args()
    if arguments.part == "latency":
        for name in arguments.names or ("normal", "orthogonal", "regular"):
            print(latency(name, arguments.seeds[0], arguments.frames), flush=True)
        return
    names = arguments.names or STREAMS + SERIES
    cases = [(name, seed) for name in names for seed in arguments.seeds[: 1 if name in SERIES else None]]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for row in pool.map(lambda case: accuracy(*case, arguments.method), cases):
            print(row, flush=True)


if __name__ == "__main__":
    main()
