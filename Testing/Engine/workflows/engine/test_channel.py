import threading
from contextlib import closing

import numpy as np

from MotionModelsLib.geometry import Grid, Image, PullField
from MotionModelsLib.workflows.engine.channel import Latest, Ordered

GRID = Grid((3, 2, 1), [1, 2, 3], [[0, 0, 8], [1.5, 0.1, 0], [0, -2, 0]])


def test_messages_arrive_in_order_with_their_types(tmp_path):
    writer, reader = Ordered(tmp_path, "a"), Ordered(tmp_path, "a")
    image = Image(GRID, np.arange(6, dtype=np.uint8).reshape(1, 3, 2).swapaxes(1, 2))
    field = PullField(GRID, np.arange(18, dtype=np.float32).reshape(1, 2, 3, 3))
    writer.put({"image": image, "field": field, "none": np.empty((0, 3)), "labels": {"$grid": "é"}, "on": np.True_})
    writer.put({})
    got = reader.take()
    assert (reader.take(), reader.take(), list(tmp_path.iterdir())) == ({}, None, [])
    assert (type(got["field"]), got["none"].shape, got["labels"], got["on"]) == (
        PullField,
        (0, 3),
        {"$grid": "é"},
        True,
    )
    np.testing.assert_array_equal(got["image"].array, image.array, strict=True)
    np.testing.assert_array_equal(got["field"].vectors, field.vectors, strict=True)
    np.testing.assert_array_equal(got["field"].grid.matrix, GRID.matrix)


def test_the_newest_wins_and_is_never_torn(tmp_path):
    with closing(Latest(tmp_path, "a")) as writer, closing(Latest(tmp_path, "a")) as reader:
        assert reader.take() is None

        def write():
            for number in range(1, 1001):
                writer.put({"number": number, "values": np.full(50_000 + number % 7 * 9000, number)})

        thread, numbers = threading.Thread(target=write), [0]
        thread.start()
        while numbers[-1] < 1000:
            if (message := reader.take()) is not None:
                assert message["number"] > numbers[-1]
                assert (message["values"] == message["number"]).all()
                numbers.append(message["number"])
        thread.join()
        assert reader.take() is None
