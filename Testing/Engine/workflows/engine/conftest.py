import csv
import socket
import time
from itertools import takewhile

import pytest

from MotionModelsLib.phantoms.scanner import ScanSettings, simulate
from MotionModelsLib.workflows.phantom import write_phantom
from MotionModelsLib.workflows.session import Session, TrackingOptions


@pytest.fixture
def until():
    """Waits for a condition, and gives its value."""

    def wait(condition, timeout_s=120):
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.005)
        return value

    return wait


@pytest.fixture
def rows():
    """Reads a CSV file as dictionaries."""
    return lambda path: list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture
def dial():
    """Connects a plain socket to a loopback port."""
    opened = []

    def connect(port):
        opened.append(socket.create_connection(("127.0.0.1", port), timeout=120))
        return opened[-1]

    yield connect
    for connection in opened:
        connection.close()


@pytest.fixture(scope="session")
def scan():
    return simulate(ScanSettings.small(frames=110))


@pytest.fixture(scope="session")
def files(scan, tmp_path_factory):
    """The scan's slices, reference and points."""
    folder = tmp_path_factory.mktemp("scan")
    write_phantom(scan.settings, folder)
    return folder


@pytest.fixture(scope="session")
def model(scan, files):
    """A model that has just calibrated on the scan."""
    with Session(TrackingOptions(reference=files / "reference"), files / "calibrated") as session:
        for frame in takewhile(lambda _: session.tracker.calibration < 1, scan):
            session.process(frame)
            session.learn()
        session.close(report=False)
    return files / "calibrated" / "model.mmodel"
