"""Conversion to and from SimpleITK, whose positions are LPS."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813
from numpy.typing import ArrayLike

from ..errors import InputError
from ..geometry import LPS_TO_RAS, Array, Grid, Image
from .nrrd import storable
from .output import atomic_path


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


def write_sitk(image: sitk.Image, path: str | Path, *, compress: bool = False) -> None:
    """Write atomically, in one of the formats that keep an image in a single file."""
    name = Path(path).name
    if not name.endswith((".nrrd", ".mha", ".nii", ".nii.gz")):
        raise InputError(f"{path}: the name must end with .nrrd, .mha, .nii or .nii.gz")
    directions = np.reshape(image.GetDirection(), (3, 3))
    if name.endswith((".nii", ".nii.gz")) and not np.allclose(directions.T @ directions, np.eye(3), atol=1e-4):
        raise InputError(f"{path}: ITK cannot keep a sheared grid in NIfTI; use .nrrd or .mha")
    with atomic_path(path) as partial:
        try:
            sitk.WriteImage(image, str(partial), compress, 1)
        except RuntimeError as error:
            raise OSError(f"{path}: could not be written ({str(error).strip().splitlines()[-1]})") from error
