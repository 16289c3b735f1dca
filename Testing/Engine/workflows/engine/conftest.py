import csv
import socket
import time

import pytest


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
