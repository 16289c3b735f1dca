"""What a session adds to its tracker: on the latency path, off it, and at the end; and whether that stays flat.

python benchmarks/session.py                           # the `normal` stream with its 200 points
python benchmarks/session.py --repeat 10 --no-adapt    # 15,500 slices
"""

import argparse
import resource
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from common import stream

from MotionModelsLib.geometry import Frame
from MotionModelsLib.io.slices import read_slices
from MotionModelsLib.threads import one_blas_thread
from MotionModelsLib.workflows.session import Session, TrackingOptions

spent: dict[str, list[float]] = defaultdict(list)


def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, noting the processor time of each call."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        started_s = time.thread_time()
        result = function(*arguments, **keywords)
        spent[name].append(time.thread_time() - started_s)
        return result

    return call


def main() -> None:
    """Print the shares."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scenario", default="normal")
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--no-adapt", action="store_true")
    parser.add_argument("--ahead-ms", type=float)
    arguments = parser.parse_args()
    folder, memory_mb = stream(arguments.scenario, 1), []
    recording = read_slices(folder / "slices")
    lap_s = recording.times_s[-1] + recording.times_s[1] - 2 * recording.times_s[0]
    settings = {"adapt": not arguments.no_adapt, "ahead_ms": arguments.ahead_ms}
    with tempfile.TemporaryDirectory() as out, one_blas_thread():
        session = Session(TrackingOptions(folder / "reference", folder / "points.csv", **settings), out)
        tracker = session.tracker
        tracker.estimate, tracker.learn = timed("estimate", tracker.estimate), timed("teach", tracker.learn)
        session.follower.follow = timed("targets", session.follower.follow)
        for lap in range(arguments.repeat):
            for index in range(len(recording)):
                frame = timed("read", recording.__getitem__)(index)
                timed("process", session.process)(Frame(frame.image, frame.time_s + lap * lap_s))
                timed("learn", session.learn)()
            memory_mb.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
        timed("close", session.close)()
    report(arguments.repeat, memory_mb)


def report(laps: int, memory_mb: list[float]) -> None:
    """Print what was spent."""
    seconds = {name: np.array(values) for name, values in spent.items()}
    targets = seconds["targets"].reshape(len(seconds["process"]), -1).sum(1)
    rest, chores = seconds["process"] - seconds["estimate"] - targets, seconds["learn"].sum() - seconds["teach"].sum()
    parts = {"process": seconds["process"], "estimate": seconds["estimate"], "targets": targets, "rest": rest}
    print("median µs:", ", ".join(f"{name} {1e6 * np.median(values):.0f}" for name, values in parts.items()))
    own = {"targets": targets.sum(), "rest": rest.sum(), "rows and statistics": chores, "close": seconds["close"][0]}
    print(f"session {sum(own.values()):.2f} s:", ", ".join(f"{name} {value:.2f}" for name, value in own.items()))
    print(f"tracker {seconds['estimate'].sum() + seconds['teach'].sum():.2f} s, reading {seconds['read'].sum():.2f} s")
    per_slice = (seconds["process"] + seconds["learn"]).reshape(laps, -1).mean(1)
    print("ms a slice, by lap:", np.round(1e3 * per_slice, 2).tolist())
    print("peak MB, by lap:", np.round(memory_mb).tolist())


if __name__ == "__main__":
    main()
