"""Limits on what is read, well above real use. Each is checked from a header, before memory is spent."""

from collections.abc import Iterable
from math import prod

from ..errors import InputError

MAX_SLICE_SIDE = 4096
MAX_IMAGE_BYTES = 4 * 2**30
MAX_ARCHIVE_BYTES = 16 * 2**30
MAX_TEXT_BYTES = 64 * 2**20
MAX_PLANES = 2048
MAX_FRAMES = 1_000_000


def check_image_size(source: object, size: Iterable[int], item_bytes: int) -> None:
    """Refuse an image whose header declares no pixels, or too many. ``size`` starts with its three space axes."""
    sides = [int(n) for n in size]
    shown = "×".join(map(str, sides))
    if not sides or min(sides) < 1:
        raise InputError(f"{source}: the header declares an image of size {shown}")
    if max(sides[:2]) > MAX_SLICE_SIDE:
        raise InputError(f"{source}: a {shown} image is over the limit of {MAX_SLICE_SIDE} pixels a side")
    if prod(sides) * item_bytes > MAX_IMAGE_BYTES:
        raise InputError(f"{source}: a {shown} image is over the limit of {MAX_IMAGE_BYTES >> 30} GiB a file")
