"""The content of IMAGE messages, to and from slices in RAS."""

import struct

import numpy as np

from ..errors import InputError
from ..geometry import LPS_TO_RAS, Grid, Image
from .wire import ProtocolError

MAX_SIDE = 4096
_HEADER = struct.Struct(">HBBBB3H12f6H")
_SCALARS = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
_SCALAR_CODES = {name: code for code, name in _SCALARS.items()}
_BYTE_ORDERS = {1: ">", 2: "<"}
_TO_RAS = {1: np.ones(3), 2: LPS_TO_RAS}


def as_slice(image: Image) -> Image:
    """The same voxels in the same places, with the axis that is one voxel thick as k."""
    size = image.grid.size
    described = "×".join(map(str, size))
    if size.count(1) != 1:
        raise InputError(f"an image of {described} voxels is not a slice, which is one voxel thick along one axis")
    if max(size) > MAX_SIDE:
        raise InputError(f"a slice of {described} pixels is over the limit of {MAX_SIDE} a side")
    order = sorted(range(3), key=lambda axis: size[axis] == 1)
    grid = Grid((size[order[0]], size[order[1]], 1), image.grid.origin, image.grid.axes[:, order])
    return Image(grid, image.array.reshape(grid.shape))


def decode_slice(content: bytes) -> Image:
    """The slice in an IMAGE, in native byte order. Raises ProtocolError for anything else."""
    if len(content) < _HEADER.size:
        raise ProtocolError("IMAGE is shorter than its header")
    _, components, scalar, order, space, *rest = _HEADER.unpack_from(content)
    whole, vectors, start, size = np.array(rest[:3]), np.reshape(rest[3:15], (4, 3)), np.array(rest[15:18]), rest[18:]
    if scalar not in _SCALARS or order not in _BYTE_ORDERS or space not in _TO_RAS:
        raise ProtocolError(f"IMAGE has an unknown scalar type, byte order or space ({scalar}, {order}, {space})")
    if components != 1:
        raise ProtocolError(f"IMAGE has {components} components a pixel; send magnitude images")
    if (start + size > whole).any() or any(part not in (1, full) for part, full in zip(size, whole, strict=True)):
        raise ProtocolError("IMAGE holds only part of a plane; send whole slices")
    dtype = np.dtype(_BYTE_ORDERS[order] + _SCALARS[scalar])
    expected = size[0] * size[1] * size[2] * dtype.itemsize
    if len(content) - _HEADER.size != expected:
        raise ProtocolError(f"IMAGE has {len(content) - _HEADER.size:,} bytes of pixels, not {expected:,}")
    if not np.isfinite(vectors).all():
        raise ProtocolError("IMAGE has a position or direction that is not finite")
    vectors = vectors * _TO_RAS[space]
    axes, centre = vectors[:3].T, vectors[3]
    pixels = np.frombuffer(content, dtype, offset=_HEADER.size).astype(_SCALARS[scalar])
    try:
        grid = Grid((size[0], size[1], size[2]), centre + axes @ (start - (whole - 1) / 2), axes)
        return as_slice(Image(grid, pixels.reshape(grid.shape)))
    except InputError as error:
        raise ProtocolError(f"IMAGE: {error}") from None


def encode_image(image: Image) -> bytes:
    """The content of an IMAGE in RAS. Pixels of a type that the protocol lacks go as float32."""
    grid = image.grid
    code = _SCALAR_CODES.get(image.array.dtype.str[1:], _SCALAR_CODES["f4"])
    header = _HEADER.pack(1, 1, code, 2, 1, *grid.size, *grid.axes.T.flat, *grid.centre, 0, 0, 0, *grid.size)
    return header + np.asarray(image.array, "<" + _SCALARS[code]).tobytes()
