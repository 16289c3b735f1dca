"""Geometry as named plain arrays, which is how models hand their state to an archive."""

from collections.abc import Mapping, Sequence

from .grid import Array, Grid
from .image import Image


def nest(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays under names that set them apart from other parts' arrays."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays that :func:`nest` put under a prefix."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


def nest_each(prefix: str, parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """A list of parts, numbered from zero."""
    return {name: array for n, part in enumerate(parts) for name, array in nest(f"{prefix}{n}", part).items()}


def unnest_each(prefix: str, arrays: Mapping[str, Array]) -> list[dict[str, Array]]:
    """The reverse of :func:`nest_each`."""
    parts: list[dict[str, Array]] = []
    while part := unnest(f"{prefix}{len(parts)}", arrays):
        parts.append(part)
    return parts


def pack_image(name: str, image: Image) -> dict[str, Array]:
    """The voxels as ``name``, and the 4×4 index-to-RAS matrix as ``name_to_ras``."""
    return {name: image.array, f"{name}_to_ras": image.grid.matrix}


def unpack_grid(matrix: Array, shape: Sequence[int]) -> Grid:
    """The grid of a ``[k, j, i]`` array with this index-to-RAS matrix."""
    return Grid((shape[2], shape[1], shape[0]), matrix[:3, 3], matrix[:3, :3])


def unpack_image(name: str, arrays: Mapping[str, Array]) -> Image:
    """The reverse of :func:`pack_image`."""
    return Image(unpack_grid(arrays[f"{name}_to_ras"], arrays[name].shape), arrays[name])
