"""Images and grids as the plain arrays that archives hold."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from ..geometry import Array, Grid, Image


def pack_image(name: str, image: Image) -> dict[str, Array]:
    """The voxels as ``name``, and the 4×4 index-to-RAS matrix as ``name_to_ras``."""
    return {name: image.array, f"{name}_to_ras": image.grid.matrix}


def unpack_grid(matrix: Array, shape: Sequence[int]) -> Grid:
    """The grid of a ``[k, j, i]`` array with this index-to-RAS matrix."""
    return Grid((shape[2], shape[1], shape[0]), matrix[:3, 3], matrix[:3, :3])


def unpack_image(name: str, arrays: Mapping[str, Array]) -> Image:
    """The reverse of :func:`pack_image`."""
    return Image(unpack_grid(arrays[f"{name}_to_ras"], arrays[name].shape), arrays[name])


@contextmanager
def stored(path: Path | str) -> Iterator[None]:
    """Turns a missing or misshapen entry of an archive into a message that names the file."""
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the file is damaged: {error}") from error
