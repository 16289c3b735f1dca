"""Volumes in and out."""

import logging
from pathlib import Path

from ..errors import InputError
from ..geometry import Image
from .itk import from_sitk, to_sitk
from .itk_files import write_sitk
from .planes import stacks
from .sources import Source, find_source
from .stored import StoredImage

__all__ = ["from_sitk", "open_volumes", "read_volume", "read_volumes", "to_sitk", "write_image"]

logger = logging.getLogger(__name__)


def open_volumes(path: str | Path, *, series: str | None = None) -> list[StoredImage]:
    """The checked headers of the volumes that :func:`read_volumes` reads. Each has ``grid`` and ``read()``."""
    source = find_source(path)
    if source.is_dicom:
        return _dicom_volumes(source, series)
    images = [image for file in source.headers for image in file.images]
    if len(source.files) > 1 and all(1 in image.grid.size for image in images):
        return stacks([image.slices()[0] for image in images], path)
    return images


def _dicom_volumes(source: Source, series: str | None) -> list[StoredImage]:
    from .dicom import series as dicom  # pydicom is slow to import

    opened = dicom.open_volumes(source.series, source.path, series)
    for note in opened.notes:
        logger.warning("%s: %s", source.path, note)
    return opened.images


def read_volume(path: str | Path, *, series: str | None = None) -> Image:
    """The one volume in a file, or in a folder of DICOM or other slices."""
    volumes = open_volumes(path, series=series)
    if len(volumes) != 1:
        raise InputError(f"{path}: holds {len(volumes)} volumes where one is needed")
    return volumes[0].read_finite()


def read_volumes(path: str | Path, *, series: str | None = None) -> list[Image]:
    """The volumes of a 4D file, of a folder of files in natural name order, or of DICOM in time order."""
    return [volume.read_finite() for volume in open_volumes(path, series=series)]


def write_image(image: Image, path: str | Path) -> None:
    """Write atomically as ``.nrrd``, ``.mha``, ``.nii`` or ``.nii.gz``. Masks and label maps are compressed."""
    write_sitk(to_sitk(image), path, compress=image.array.dtype.itemsize == 1)
