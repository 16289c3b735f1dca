import socket
import struct
import threading
import time
from itertools import islice

import numpy as np
import pyigtl
import pytest

from MotionModelsLib.errors import InputError
from MotionModelsLib.link.endpoint import Endpoint
from MotionModelsLib.link.signal import read_signal
from MotionModelsLib.link.wire import pack


def sensor(stamp_s, *values, device="Belt"):
    return pack("SENSOR", device, stamp_s, struct.pack(f">BBQ{len(values)}d", len(values), 0, 0, *values))


def read(count, *connections, **options):
    """The first values from a server that sends each of these on a connection of its own."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            for data in connections:
                with server.accept()[0] as peer:
                    peer.sendall(data)

        threading.Thread(target=serve, daemon=True).start()
        end = time.monotonic() + 30
        signal = read_signal(Endpoint(*server.getsockname()), stop=lambda: time.monotonic() > end, **options)
        return list(islice(signal, count))


def test_each_kind_of_message_gives_its_value_and_time_across_reconnection():
    matrix = np.eye(4)
    matrix[:3, 3] = 1, 2, -3.5
    first = sensor(100, 4.0, 9.0) + pyigtl.StringMessage("-1.25", 100.5, "Belt").pack()
    second = pyigtl.TransformMessage(matrix, 100.75, "Belt").pack() + pack(
        "POSITION", "Belt", 101, struct.pack(">3f", 1, 2, 7)
    )
    assert read(4, first, second) == [(0, 4), (0.5, -1.25), (0.75, -3.5), (1, 7)]


def test_what_holds_no_number_is_passed_over():
    noise = pyigtl.StringMessage("hello", 1, "Chat").pack() + sensor(1, np.nan) + sensor(1) + pack("SENSOR", "", 1, b"")
    assert read(1, noise + pack("TRANSFORM", "Belt", 1, b"short") + sensor(2, 5.0)) == [(0, 5)]


def test_two_signals_are_never_mixed():
    data = sensor(1, 1.0, 10.0) + sensor(1, 2.0, 20.0, device="ECG") + sensor(2, 3.0, 30.0)
    assert read(2, data, device="Belt", channel=1) == [(0, 10), (1, 30)]
    with pytest.raises(InputError, match="both 'Belt' and 'ECG'"):
        read(2, data)
    with pytest.raises(InputError, match="channels 0 to 1, not 2"):
        read(1, data, channel=2)
