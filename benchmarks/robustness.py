"""The default model on our phantom: what each nuisance costs, and the status that each event gets.

    python benchmarks/robustness.py [CASE ...] [--seed 1] [--layout sweep] [--frames 620] [--rate 5]

Errors are mean 3D distances over 200 points and the second half of the scan. An event comes at 60% of the scan.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np

from MotionModelsLib.adaptive.lowrank.tracker import LowRankTracker
from MotionModelsLib.adaptive.tracker import Status
from MotionModelsLib.geometry import Array
from MotionModelsLib.phantoms.scanner import EVENTS, LAYOUTS, NUISANCES, Event, ScanSettings, simulate

CONDITIONS = {"clean": {}, **NUISANCES, "no-reference": {}}


@dataclass
class Run:
    """Each frame's status, and ``(frames, points)`` errors and radii, which are NaN without an estimate."""

    statuses: Array
    errors: Array
    radii: Array

    def summary(self, first: int) -> tuple[float, float, float, float]:
        """From a frame on: mean error, mean radius, the share of ``ok`` rows inside it, and the share flagged."""
        errors, radii, ok = self.errors[first:], self.radii[first:], self.statuses[first:] == Status.OK
        held = (errors <= radii)[ok].mean() if ok.any() else np.nan
        return np.nanmean(errors), np.nanmean(radii), held, 1 - ok.mean()


def track(settings: ScanSettings, with_reference: bool = True) -> Run:
    """Track a scan. Without a reference, the points are placed on frame 0, as ``track`` has them."""
    scan = simulate(settings)
    tracker, truth = LowRankTracker(scan.reference if with_reference else None), scan.truth()
    statuses, errors, radii = [], np.full(truth.shape[:2], np.nan), np.full(truth.shape[:2], np.nan)
    points, version = scan.points, -1
    for index, frame in enumerate(scan):
        estimate = tracker.estimate(frame)
        statuses.append(str(estimate.status))
        if estimate.motion is not None:
            if not with_reference and tracker.version != version:
                points, version = truth[0] + tracker.revisit(scan[0]).pull(truth[0]), tracker.version
            errors[index] = np.linalg.norm(estimate.motion.move(points) - truth[index], axis=-1)
            radii[index] = estimate.motion.radius95(points)
        tracker.learn()
    return Run(np.array(statuses), errors, radii)


def report_conditions(settings: ScanSettings, names: list[str], clean_mm: float | None) -> None:
    """One row per nuisance."""
    print(f"{'condition':<14}{'error mm':>9}{'× clean':>9}{'radius mm':>11}{'held':>8}{'flagged':>9}", flush=True)
    for name in names:
        run = track(replace(settings, **CONDITIONS[name]), with_reference=name != "no-reference")
        error, radius, held, flagged = run.summary(settings.frames // 2)
        clean_mm = error if name == "clean" else clean_mm
        ratio = f"{error / clean_mm:.2f}" if clean_mm else "-"
        print(f"{name:<14}{error:>9.2f}{ratio:>9}{radius:>11.2f}{held:>8.1%}{flagged:>9.1%}", flush=True)


def report_events(settings: ScanSettings, kinds: list[str]) -> None:
    """One row per event: its frame's status, how long flags last, and the errors of frames marked ``ok`` after it."""
    start, last_fifth = int(0.6 * settings.frames), int(0.8 * settings.frames)
    print(f"{'event':<9}{'status':<15}{'frames to ok':>13}{'worst ok mm':>13}{'last fifth mm':>15}{'flagged':>9}")
    for kind in kinds:
        run = track(replace(settings, events=(Event(kind, start),)))
        ok = run.statuses[start:] == Status.OK
        wait = str(ok.argmax()) if ok.any() else "never"
        worst = run.errors[start:][ok].mean(1).max() if ok.any() else np.nan
        error, _, _, flagged = run.summary(last_fifth)
        print(f"{kind:<9}{run.statuses[start]:<15}{wait:>13}{worst:>13.2f}{error:>15.2f}{flagged:>9.1%}", flush=True)


def main() -> None:
    """Run the chosen cases."""
    cases = [*CONDITIONS, *EVENTS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}; default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--layout", choices=LAYOUTS, default="sweep")
    parser.add_argument("--frames", type=int, default=620)
    parser.add_argument("--rate", type=float, default=5.0, help="frames a second")
    parser.add_argument("--small", action="store_true", help="few planes and coarse pixels")
    parser.add_argument("--clean-mm", type=float, help="the clean error, when that case is not run again")
    arguments = parser.parse_args()
    chosen = set(arguments.cases or cases)
    if unknown := chosen - set(cases):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    settings = (ScanSettings.small if arguments.small else ScanSettings)(
        seed=arguments.seed, layout=arguments.layout, frames=arguments.frames, rate_hz=arguments.rate, point_count=200
    )
    if conditions := [name for name in CONDITIONS if name in chosen]:
        report_conditions(settings, conditions, arguments.clean_mm)
    if events := [kind for kind in EVENTS if kind in chosen]:
        report_events(settings, events)


if __name__ == "__main__":
    main()
