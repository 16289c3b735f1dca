from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

from MotionModelsLib.adaptive.lowrank.tracker import LowRankTracker
from MotionModelsLib.phantoms.scanner import ScanSettings, simulate


@dataclass
class Run:
    """A tracker after some frames, with each one's status, and its points' errors and radii (NaN without them)."""

    tracker: LowRankTracker
    estimates: list
    statuses: np.ndarray
    errors: np.ndarray
    radii: np.ndarray


def _follow(tracker, frames, truth, points):
    estimates, errors, radii = [], np.full(truth.shape[:2], np.nan), np.full(truth.shape[:2], np.nan)
    for index, frame in enumerate(frames):
        estimates.append(estimate := tracker.estimate(frame))
        if estimate.motion is not None:
            errors[index] = np.linalg.norm(estimate.motion.move(points) - truth[index], axis=1)
            radii[index] = estimate.motion.radius95(points)
        tracker.learn()
    return Run(tracker, estimates, np.array([estimate.status for estimate in estimates]), errors, radii)


@cache
def _scan(**changes):
    return simulate(ScanSettings.small(**{"seed": 3, "point_count": 60, **changes}))


@cache
def _tracked(**changes):
    scan = _scan(**changes)
    return _follow(LowRankTracker(scan.reference), scan, scan.truth(), scan.points)


@pytest.fixture(scope="session")
def scan_of():
    return _scan


@pytest.fixture(scope="session")
def follow():
    return _follow


@pytest.fixture(scope="session")
def tracked():
    """The run of a small scan with its reference. Runs are shared, so their trackers must not be fed."""
    return _tracked
