"""Repeats the experiments of Baumgartner et al. (2016) on simulated sweeps, one person for each seed.

    python benchmarks/paper.py [1 2 3] [--seeds 1 2] [--phantom]

1. Normal breathing: mean 3D error in five equal periods after calibration.
2. Deep breathing: the same, after every method has learnt the normal breathing of the first 40% of the scan.
3. Drift: the correlation of an estimated diaphragm navigator with the true one.

Methods are compared on the frames that all of them estimate. p is, for each period, from a one-tailed
Wilcoxon signed-rank test that AAMM's error per frame is the smaller.
"""

import argparse
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from common import stream
from scipy.stats import wilcoxon

from MotionModelsLib.adaptive.manifold.tracker import ManifoldTracker
from MotionModelsLib.adaptive.tracker import Status
from MotionModelsLib.geometry import Array, Frame, Image
from MotionModelsLib.io.slices import read_reference, read_slices
from MotionModelsLib.phantoms.scanner import ScanSettings, simulate

SCENARIOS = {1: "normal", 2: "deep", 3: "drift"}
PHANTOM = {"normal": {"sampled": True}, "deep": {"sampled": True, "deep_from": 0.4}, "drift": {"drift_mm": 10.0}}


@dataclass
class Subject:
    """A sweep, points on its reference, and their true ``(frames, n, 3)`` positions."""

    frames: Sequence[Frame]
    reference: list[Image]
    points: Array
    truth: Array


@dataclass
class Run:
    """What a method gave for each frame, with NaN where it gave nothing."""

    positions: Array
    radii: Array
    ok: Array
    latencies_ms: Array
    cpu_ms: Array


def load(scenario: str, seed: int, phantom: bool) -> Subject:
    """Fifty sweeps at one slice a second, of our phantom or else from the referee."""
    if phantom:
        scan = simulate(ScanSettings(frames=1550, rate_hz=1.0, seed=seed, point_count=200, **PHANTOM[scenario]))
        return Subject(list(scan), scan.reference, scan.points, scan.truth())
    folder = stream(scenario, seed)
    truth = np.load(folder / "truth.npz")
    frames = list(read_slices(folder / "slices"))
    return Subject(frames, read_reference(folder / "reference"), truth["rest"], truth["ras"])


def track(subject: Subject, *, coronal: bool = True, frozen_from: float = np.inf) -> Run:
    """Track a sweep, adapting until the frame ``frozen_from``."""
    tracker, shape = ManifoldTracker(subject.reference, coronal=coronal), subject.truth.shape
    run = Run(
        np.full(shape, np.nan), np.full(shape[:2], np.nan), np.zeros(shape[0], bool), *np.full((2, shape[0]), np.nan)
    )
    for index, frame in enumerate(subject.frames):
        tracker.adapt, start, cpu_start = index < frozen_from, time.perf_counter(), time.process_time()
        estimate = tracker.estimate(frame)
        if estimate.motion is not None:
            run.positions[index] = estimate.motion.move(subject.points)
            run.radii[index] = estimate.motion.radius95(subject.points)
            run.latencies_ms[index] = 1000 * (time.perf_counter() - start)
            run.cpu_ms[index] = 1000 * (time.process_time() - cpu_start)
        run.ok[index] = estimate.status is Status.OK
        tracker.learn()
    return run


def report_errors(subject: Subject, runs: dict[str, Run], periods: list[Array]) -> None:
    """Experiments 1 and 2."""
    errors = {name: np.linalg.norm(run.positions - subject.truth, axis=-1).mean(1) for name, run in runs.items()}
    ours = errors["AAMM"]
    for name, error in errors.items():
        row = "".join(f"{error[frames].mean():7.2f}" for frames in [*periods, np.concatenate(periods)])
        if name != "AAMM":
            gain = 1 - ours[periods[-1]].mean() / error[periods[-1]].mean()
            tests = (wilcoxon(ours[frames], error[frames], alternative="less") for frames in periods)
            row += f"   AAMM gains {gain:.0%} in T5; p = " + ", ".join(f"{test.pvalue:.1g}" for test in tests)
        print(f"  {name:<22}{row}")


def report_navigator(subject: Subject, runs: dict[str, Run], periods: list[Array]) -> None:
    """Experiment 3. The navigator is the height of the point that moves most on the patient's left."""
    left = subject.points[:, 0] < np.median(subject.points[:, 0])
    dome = np.argmax(subject.truth[..., 2].std(0) * left)
    for name, run in runs.items():
        pairs = np.array([run.positions[:, dome, 2], subject.truth[:, dome, 2]])
        row = "".join(f"{np.corrcoef(pairs[:, frames])[0, 1]:7.3f}" for frames in [*periods, np.concatenate(periods)])
        print(f"  {name:<22}{row}")


def report_whole(subject: Subject, run: Run) -> None:
    """AAMM over every frame after calibration."""
    first = int(run.ok.argmax())
    errors = np.linalg.norm(run.positions - subject.truth, axis=-1)
    median, p99 = np.nanpercentile(run.latencies_ms, [50, 99])
    print(
        f"  AAMM from frame {first}: error {np.nanmean(errors):.2f} mm, {1 - run.ok[first:].mean():.1%} flagged, "
        f"radius {np.nanmean(run.radii):.1f} mm holds {(errors <= run.radii)[run.ok].mean():.1%}, "
        f"latency {median:.1f} ms median ({np.nanmedian(run.cpu_ms):.1f} of CPU) and {p99:.1f} ms p99",
        flush=True,
    )


def experiment(number: int, subject: Subject) -> None:
    """Run every method, and print a table of the five periods."""
    start = int(0.4 * len(subject.frames)) if number == 2 else 0
    runs = {"AAMM": track(subject), "AAMM, no adaptation": track(subject, frozen_from=start)}
    if start:
        runs["AAMM, never adapted"] = track(subject, frozen_from=0)
    runs["SGA"] = track(subject, coronal=False)
    shared = np.flatnonzero(np.all([np.isfinite(run.latencies_ms) for run in runs.values()], axis=0))
    print(f"  {'correlation' if number == 3 else 'mean error, mm':<22}", *(f"    T{n}" for n in range(1, 6)), "   all")
    (report_navigator if number == 3 else report_errors)(subject, runs, np.array_split(shared[shared >= start], 5))
    report_whole(subject, runs["AAMM"])


def main() -> None:
    """Run the chosen experiments."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiments", nargs="*", type=int, help="any of 1, 2 and 3; default: all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--phantom", action="store_true", help="use our own phantom instead of the referee's streams")
    arguments = parser.parse_args()
    if not set(arguments.experiments) <= set(SCENARIOS):
        parser.error("the experiments are 1, 2 and 3")
    for number in arguments.experiments or SCENARIOS:
        for seed in arguments.seeds:
            print(f"Experiment {number}, {SCENARIOS[number]}, seed {seed}", flush=True)
            experiment(number, load(SCENARIOS[number], seed, arguments.phantom))


if __name__ == "__main__":
    main()
