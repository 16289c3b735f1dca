import socket
import time

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from MotionModelsLib.geometry import Grid, Image


@pytest.fixture
def oblique():
    """A left-handed, anisotropic, oblique slice of distinct values."""
    axes = Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix() * [1.5, 2.5, -7.0]
    return Image(Grid((5, 7, 1), [11.0, -23.0, 37.0], axes), np.arange(-10, 25, dtype=np.int16).reshape(1, 7, 5) * 300)


@pytest.fixture
def collect():
    """Polls a link until it has given so many messages or refusals, or until a condition holds."""

    def poll(link, until):
        received, deadline = [], time.monotonic() + 30
        while not (until() if callable(until) else len(received) >= until):
            assert time.monotonic() < deadline, received
            received += link.poll(0.05)
        return received

    return poll


@pytest.fixture
def dial():
    """Connects a plain socket to a loopback port."""
    opened = []

    def connect(port):
        opened.append(socket.create_connection(("127.0.0.1", port), timeout=30))
        return opened[-1]

    yield connect
    for connection in opened:
        connection.close()
