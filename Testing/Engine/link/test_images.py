import struct

import numpy as np
import pyigtl
import pytest

from MotionModelsLib.geometry import Grid, Image
from MotionModelsLib.link.images import decode_slice, encode_image
from MotionModelsLib.link.wire import Decoder, ProtocolError, pack

SCALARS = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}


def by_hand(size=(4, 6, 1), *, scalar=3, order=2, space=1, components=1, part=None, pixels=None, spacing=(2, 3, 8)):
    start, count = part or ((0, 0, 0), size)
    geometry = [*np.diag(spacing).flat, 10, 20, 30]
    header = struct.pack(">HBBBB3H12f6H", 1, components, scalar, order, space, *size, *geometry, *start, *count)
    return header + (bytes(int(np.prod(count)) * components) if pixels is None else pixels)


def through_pyigtl(array, matrix, space):
    (message,) = Decoder(["IMAGE"]).feed(pyigtl.ImageMessage(array, matrix, space).pack())
    return decode_slice(message.content)


@pytest.mark.parametrize(("space", "first"), [(1, [7, 12.5, 30]), (2, [-7, -12.5, 30])])
def test_a_streamed_image_lands_where_its_file_would(space, first):
    grid = decode_slice(by_hand(space=space)).grid
    np.testing.assert_allclose(grid.origin, first)
    np.testing.assert_allclose(grid.centre, np.sign(first) * [10, 20, 30])


@pytest.mark.parametrize(("order", "mark"), [(1, ">"), (2, "<")])
@pytest.mark.parametrize(("scalar", "name"), SCALARS.items())
def test_every_scalar_type_in_both_byte_orders(scalar, name, order, mark):
    limits = np.iinfo(name) if scalar < 10 else np.finfo("f2")
    values = np.linspace(float(limits.min), float(limits.max), 24).astype(name)
    array = decode_slice(by_hand(scalar=scalar, order=order, pixels=values.astype(mark + name).tobytes())).array
    assert array.dtype == np.dtype(name)
    np.testing.assert_array_equal(array.ravel(), values)


@pytest.mark.parametrize(("space", "flip"), [("ras", [1, 1, 1]), ("lps", [-1, -1, 1])])
@pytest.mark.parametrize("shape", [(1, 7, 5), (7, 1, 5), (7, 5, 1)])
def test_pyigtl_slices_thin_along_any_axis_keep_every_voxel_in_place(oblique, shape, space, flip):
    array = np.arange(35, dtype=np.float32).reshape(shape)
    image = through_pyigtl(array, oblique.grid.matrix, space)
    index = np.argwhere(array >= 0)[:, ::-1]
    places = (index @ oblique.grid.matrix[:3, :3].T + oblique.grid.matrix[:3, 3]) * flip
    assert image.grid.size == (5, 7, 1)
    np.testing.assert_allclose(image.grid.points().reshape(-1, 3)[image.array.ravel().argsort()], places, atol=1e-4)
    assert image.grid.spacing[2] == pytest.approx(oblique.grid.spacing[2 - shape.index(1)])


@pytest.mark.parametrize("name", [*SCALARS.values(), ">i2", "i8", "?"])
def test_pyigtl_reads_our_images(oblique, name):
    image = Image(oblique.grid, np.arange(35).reshape(1, 7, 5).astype(name))
    data = pack("IMAGE", "Slice", 1700000000.125, encode_image(image))
    theirs = pyigtl.ImageMessage()
    theirs.unpack(pyigtl.ImageMessage.parse_header(data[:58]), data[58:])
    np.testing.assert_array_equal(theirs.image, image.array)
    np.testing.assert_allclose(theirs.ijk_to_world_matrix, oblique.grid.matrix, atol=1e-4)
    assert (theirs.world_coordinate_system, theirs.timestamp) == ("ras", 1700000000.125)


def test_a_whole_plane_sent_as_a_subvolume_lies_at_its_index():
    grid = decode_slice(by_hand((4, 6, 5), part=((0, 0, 4), (4, 6, 1)))).grid
    assert grid.matches(Grid((4, 6, 1), [7, 12.5, 46], np.diag([2, 3, 8])), 1e-6)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (by_hand()[:50], "shorter than its header"),
        (by_hand()[:-1], "23 bytes of pixels, not 24"),
        (by_hand(scalar=9), "unknown scalar type"),
        (by_hand(space=0), "unknown scalar type, byte order or space"),
        (by_hand(components=3), "send magnitude images"),
        (by_hand((4, 6, 5)), "4×6×5 voxels is not a slice"),
        (by_hand((4, 1, 1)), "not a slice"),
        (by_hand((0, 6, 1)), "positive sizes"),
        (by_hand((5000, 2, 1)), "over the limit of 4096"),
        (by_hand(part=((0, 2, 0), (4, 3, 1))), "part of a plane"),
        (by_hand(spacing=(2, 3, 0)), "do not span"),
        (by_hand(spacing=(2, np.inf, 8)), "not finite"),
        (by_hand((65535, 65535, 65535), pixels=b""), "0 bytes of pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_slice_is_refused_with_its_cause(content, reason):
    with pytest.raises(ProtocolError, match=reason):
        decode_slice(content)
