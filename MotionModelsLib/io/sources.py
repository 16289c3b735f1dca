"""Finding the images at a path, whatever their format."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from .image_files import open_image_file
from .stored import StoredSeries, existing, is_image_file, visible_files

if TYPE_CHECKING:
    from .dicom.series import DicomSeries

_NEVER_DICOM = (".csv", ".txt", ".json", ".raw", ".zraw", ".html", ".png", ".npz")


@dataclass(frozen=True)
class Source:
    """The files to read at ``path``, either all DICOM or all image files, and how many others lie there."""

    path: Path
    files: list[Path]
    is_dicom: bool
    strays: int = 0

    @cached_property
    def series(self) -> list["DicomSeries"]:
        """Every DICOM series."""
        from .dicom.series import find_series  # pydicom is slow to import

        return find_series(self.files)

    def open_dicom(self, series: str | None, purpose: str) -> StoredSeries:
        """The frames of the chosen DICOM series, in time order."""
        from .dicom.series import open_series

        return open_series(self.series, self.path, series, purpose)

    @cached_property
    def headers(self) -> list[StoredSeries]:
        """The header of each image file."""
        return [open_image_file(path) for path in self.files]


def find_source(path: str | Path) -> Source:
    """One file, the DICOM files anywhere under a folder, or the image files of a single folder."""
    path = existing(path)
    files = visible_files(path) if path.is_dir() else [path]
    images = [file for file in files if is_image_file(file)]
    others = [file for file in files if not is_image_file(file) and file.suffix.lower() not in _NEVER_DICOM]
    if len(others) >= len(images):
        from .dicom.frames import is_dicom

        dicom = [file for file in others if is_dicom(file)]
        if dicom and len(dicom) >= len(images):
            return Source(path, dicom, True, len(files) - len(dicom))
    if not path.is_dir():
        if not images:
            hint = "unpack it first" if path.suffix.lower() == ".zip" else "it is not DICOM, NRRD, MetaImage or NIfTI"
            raise InputError(f"{path}: cannot be read as an image; {hint}")
        return Source(path, images, False)
    folders = Counter(file.parent for file in images)
    if not folders:
        raise InputError(f"{path}: holds no DICOM, NRRD, MetaImage or NIfTI images{'' if files else '; it is empty'}")
    if path not in folders and len(folders) > 1:
        names = ", ".join(str(folder.relative_to(path)) for folder in list(folders)[:5])
        raise InputError(f"{path}: holds images in several folders ({names}); name one of them")
    folder = path if path in folders else next(iter(folders))
    return Source(folder, [file for file in images if file.parent == folder], False, len(files) - folders[folder])
