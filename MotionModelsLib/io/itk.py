"""Conversion to and from SimpleITK, whose positions are LPS."""

import numpy as np
import SimpleITK as sitk  # noqa: N813
from numpy.typing import ArrayLike

from ..errors import InputError
from ..geometry import LPS_TO_RAS, Array, Grid, Image
from .nrrd import storable


def grid_of(source: sitk.Image | sitk.ImageFileReader) -> Grid:
    """The grid of the first three axes."""
    count = source.GetDimension()
    if count < 3:
        raise InputError("is a 2D image, which does not say where it lies in the patient; save it with three axes")
    axes = np.reshape(source.GetDirection(), (count, count))[:3, :3] * source.GetSpacing()[:3]
    return Grid(source.GetSize()[:3], LPS_TO_RAS * source.GetOrigin()[:3], LPS_TO_RAS[:, None] * axes)


def placed(array: Array, grid: Grid) -> sitk.Image:
    """Scalars ``[k, j, i]`` or vectors ``[k, j, i, c]`` as a SimpleITK image on the grid. Values are not converted."""
    image = sitk.GetImageFromArray(storable(array), isVector=array.ndim == 4)
    image.SetOrigin(_floats(LPS_TO_RAS * grid.origin))
    image.SetSpacing(_floats(grid.spacing))
    image.SetDirection(_floats(LPS_TO_RAS[:, None] * grid.directions))
    return image


def _floats(values: ArrayLike) -> list[float]:
    return (np.ravel(values) + 0.0).tolist()


def to_sitk(image: Image) -> sitk.Image:
    """A copy of the image at the same place in the patient."""
    return placed(image.array, image.grid)


def from_sitk(image: sitk.Image) -> Image:
    """A copy of a scalar 3D image at the same place in the patient."""
    return Image(grid_of(image), sitk.GetArrayFromImage(image))
