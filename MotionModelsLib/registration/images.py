"""What registration needs of an image: a common intensity scale, gradients, and the body's outline."""

import numpy as np

from ..geometry import Array, Field, Grid, Image
from .separable import coarser, smoothed


def rescaled(image: Image) -> Image:
    """Intensities from 0 to 1, with the darkest and brightest half percent clipped."""
    low, high = np.percentile(image.array.ravel()[:: 1 + 2 * (image.array.size // 200_000)], [0.5, 99.5])
    values = (np.asarray(image.array, np.float32) - np.float32(low)) / np.float32(max(high - low, 1e-12))
    return Image(image.grid, np.clip(values, 0, 1, out=values))


def reduced(image: Image, spacing_mm: float, voxels: int) -> Image:
    """The image with voxels of at least ``spacing_mm``, and larger still if there would be more than ``voxels``."""
    grid = coarser(image.grid, spacing_mm)
    while np.prod(grid.size) > voxels:
        spacing_mm *= 1.05
        grid = coarser(image.grid, spacing_mm)
    return image if grid.size == image.grid.size else smoothed(image, 0.35 * spacing_mm, grid)


def with_gradient(image: Image) -> Array:
    """``[k, j, i, 4]``: the value and its RAS gradient. Beyond a face the image is flat, so its slope there is 0."""
    values, steps = image.array, np.zeros((3, *image.array.shape), np.float32)
    steps[0, :, :, 1:-1] = values[:, :, 2:] - values[:, :, :-2]
    steps[1, :, 1:-1] = values[:, 2:] - values[:, :-2]
    steps[2, 1:-1] = values[2:] - values[:-2]
    gradient = (0.5 * image.grid.inverse_axes.T).astype(np.float32) @ steps.reshape(3, -1)
    return np.stack([values, *gradient.reshape(steps.shape)], -1)


def inside(grid: Grid, index: Array, margin: float = 0.5) -> Array:
    """Whether each column of ``(3, n)`` continuous indices is within ``margin`` voxels of the grid's centres."""
    return np.all((index >= -margin) & (index <= np.array(grid.size, np.float32)[:, None] - 1 + margin), axis=0)


def body_mask(image: Image) -> Image:
    """Tissue, and whatever lies between tissue along any axis, so that the lungs are included."""
    body = smoothed(rescaled(image), 4.0).array > 0.06
    for axis in range(3):
        backwards = np.logical_or.accumulate(np.flip(body, axis), axis)
        body = np.logical_or.accumulate(body, axis) & np.flip(backwards, axis)
    return Image(image.grid, body.astype(np.uint8))


def dilated(mask: Image, margin_mm: float) -> Image:
    """The mask grown by about this much."""
    grown = smoothed(mask, margin_mm).array > 0.15
    return Image(mask.grid, (grown | (mask.array >= 0.5)).astype(np.uint8))


def bounds(mask: Image) -> Array:
    """The eight corners of the box, in the mask's own axes, around the voxels that are at least half inside."""
    within = mask.array >= 0.5
    spans = [np.flatnonzero(within.any(others))[[0, -1]] for others in ((0, 1), (0, 2), (1, 2))]
    return mask.grid.index_to_ras(np.stack(np.meshgrid(*spans), -1).reshape(-1, 3))


def box_around(mask: Image, like: Grid) -> Grid:
    """A grid over the mask, with the voxels and directions of another."""
    return Grid.around(bounds(mask), like.spacing, directions=like.directions)


def edges(image: Image, blur_mm: float) -> Image:
    """How strong the edges are, from 0 to 1, whichever side is brighter."""
    strength = np.linalg.norm(with_gradient(smoothed(image, blur_mm))[..., 1:], axis=-1)
    return Image(image.grid, strength / (strength + np.percentile(strength, 75) + np.float32(1e-6)))


def centre_of_mass(mask: Image) -> Array:
    """The RAS centre of a mask."""
    sums = [mask.array.sum(others, dtype=float) for others in ((0, 1), (0, 2), (1, 2))]
    return mask.grid.index_to_ras([np.average(np.arange(len(values)), weights=values) for values in sums])


def translation(vector: Array) -> Field:
    """The field that shifts everything alike."""
    return Field(Grid((1, 1, 1), np.zeros(3), np.eye(3)), np.asarray(vector, np.float32).reshape(1, 1, 1, 3))
