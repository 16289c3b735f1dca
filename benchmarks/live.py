"""Latency, losses, memory and accuracy of ``motionmodels live``, fed 288×264 phantom slices over loopback.

    python benchmarks/live.py [--minutes 10] [--rate 20] [--points 20] [--seed 1] [--layout sweep]

The recording takes 180 MB a minute, and is removed afterwards.
"""

import argparse
import csv
import json
import re
import struct
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from common import CACHE, motionmodels

from MotionModelsLib.geometry import Array
from MotionModelsLib.io.images import write_image
from MotionModelsLib.io.slices import read_slices
from MotionModelsLib.io.targets import Points, write_points
from MotionModelsLib.link.connection import Link
from MotionModelsLib.link.endpoint import LOOPBACK, Endpoint
from MotionModelsLib.link.wire import Message
from MotionModelsLib.phantoms.scanner import LAYOUTS, Scan, ScanSettings, simulate
from MotionModelsLib.workflows.replay import Player


class Consumer(threading.Thread):
    """Notes when each frame's trusted result has arrived whole."""

    def __init__(self, port: int) -> None:
        super().__init__(daemon=True)
        self.port, self.heard = port, threading.Event()
        self.received_s: dict[int, float] = {}

    def run(self) -> None:
        with Link(Endpoint(LOOPBACK, self.port), ["STATUS"]) as link:
            while True:
                for message in link.poll(1):
                    assert isinstance(message, Message)
                    code, frame = struct.unpack_from(">Hq", message.content)
                    if code == 1:
                        self.received_s[frame] = time.perf_counter()
                    elif code == 19:
                        return
                    self.heard.set()


def stream(scan: Scan, command: list[str]) -> tuple[Array, Array]:
    """Milliseconds from a slice's last byte leaving to its result arriving, and each second's memory in MB."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as live:
        assert live.stderr is not None
        port, results_port = map(int, re.findall(r"(\d+)\.(?!\d)", live.stderr.readline()))
        consumer, process, sent_s, memory_mb = Consumer(results_port), psutil.Process(live.pid), [], []
        consumer.start()
        with Link(Endpoint(LOOPBACK, port)) as link:
            for count in Player(scan).send(link, first_wait_s=10):
                sent_s.append(time.perf_counter())
                consumer.heard.clear()
                consumer.heard.wait(0.5 / scan.settings.rate_hz)  # painting the next slice would delay the consumer
                if count % round(scan.settings.rate_hz) == 1:
                    memory_mb.append(process.memory_info().rss / 1e6)
        complaint = live.communicate()[1]
        if live.returncode:
            raise SystemExit(complaint)
    return np.array([1e3 * (at_s - sent_s[frame]) for frame, at_s in consumer.received_s.items()]), np.array(memory_mb)


def errors_mm(out: Path, truth: Array) -> Array:
    """``(frames, points)``, NaN where there is no estimate."""
    with (out / "points.csv").open(encoding="utf-8-sig") as file:
        positions = [[float(row[axis] or "nan") for axis in "ras"] for row in csv.DictReader(file)]
    return np.linalg.norm(np.reshape(positions, truth.shape) - truth, axis=2)


def measure(scan: Scan, folder: Path) -> dict[str, object]:
    """Run ``live``, then ``track`` on what it recorded."""
    for number, image in enumerate(scan.reference):
        write_image(image, folder / "reference" / f"{number:03d}.nrrd")
    write_points(Points(scan.labels, scan.points), folder / "points.csv")
    tracking = ["--reference", folder / "reference", "--points", folder / "points.csv"]
    link = ["--listen", 0, "--send-listen", 0, "--frames", len(scan)]
    latency_ms, memory_mb = stream(scan, motionmodels("live", *link, "--out", folder / "live", *tracking))
    recording = folder / "live" / "recording"
    track = motionmodels("track", recording, "--out", folder / "track", *tracking)
    subprocess.run(track, stdout=subprocess.DEVNULL, check=True)

    summary, truth = json.loads((folder / "live" / "summary.json").read_text()), scan.truth()
    live_mm, track_mm = errors_mm(folder / "live", truth), errors_mm(folder / "track", truth)
    both, tenths = np.isfinite(live_mm + track_mm), np.array_split(memory_mb, 10)
    return {
        "slices": len(scan),
        "lost": len(scan) - len(read_slices(recording)),
        "skipped": summary["dropped"],
        "stalls": summary["stalls"],
        "first estimate": summary["first_estimate"],
        "estimates too late to send, the backlog of calibrating included": summary["link"]["unsent"],
        "trusted results delivered": len(latency_ms),
        "last byte received to TRANSFORM sent, ms": summary["link"]["latency_ms"],
        "last byte sent to result received, ms": {
            "median": round(np.median(latency_ms), 2),
            "p99": round(np.percentile(latency_ms, 99), 2),
        },
        "memory by tenth of the run, MB": [round(np.median(tenth)) for tenth in tenths if len(tenth)],
        "mean error, mm": {"live": round(live_mm[both].mean(), 3), "track": round(track_mm[both].mean(), 3)},
    }


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=20, help="slices a second")
    parser.add_argument("--points", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--layout", choices=LAYOUTS, default="sweep")
    arguments = parser.parse_args()
    settings = ScanSettings(
        frames=round(60 * arguments.minutes * arguments.rate),
        rate_hz=arguments.rate,
        layout=arguments.layout,
        matrix=(288, 264),
        pixel_mm=1.4,
        seed=arguments.seed,
        point_count=arguments.points,
    )
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        for name, value in measure(simulate(settings), Path(folder)).items():
            print(f"{name}: {json.dumps(value)}")


if __name__ == "__main__":
    main()
