"""Image files through SimpleITK, with the checks that it leaves out: size, truncation and missing geometry."""

import gzip
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813

from ..errors import InputError
from ..geometry import Array, Grid
from . import limits, nrrd
from .itk import grid_of
from .output import atomic_path
from .stored import cause_of, check_complete, reading

_READERS = {"nrrd": "NrrdImageIO", "nhdr": "NrrdImageIO", "mha": "MetaImageIO", "mhd": "MetaImageIO"}
_NIFTI = "NiftiImageIO"
_NIFTI_TIME_UNITS = (8, 16, 24)  # s, ms and µs; ITK converts each to seconds
_NO_PLACE = "does not say where it lies in the patient"


class ItkFile:
    """A checked header. ``fields`` holds its keys as text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        nifti = path.name.lower().endswith((".nii", ".nii.gz"))
        self._io = _NIFTI if nifti else _READERS.get(path.suffix[1:].lower(), "")
        self.fields = _meta_header(path) if self._io == "MetaImageIO" else {}
        if self._io == "NrrdImageIO":
            header = nrrd.read_header(path)
            header.check(header.sizes)
            self.fields = header.fields
        reader = self._reader()
        reader.ReadImageInformation()
        if nifti:
            self.fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        self.size, self.spacing = list(reader.GetSize()), list(reader.GetSpacing())
        self.components = reader.GetNumberOfComponents()
        self._grid = grid_of(reader) if len(self.size) > 2 else None
        self._check(sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent() * self.components)

    def _reader(self) -> sitk.ImageFileReader:
        reader = sitk.ImageFileReader()
        reader.SetImageIO(self._io)
        reader.SetFileName(str(self.path))
        return reader

    def _check(self, voxel_bytes: int) -> None:
        limits.check_image_size(self.path, self.size, voxel_bytes)
        if prod(self.size[4:]) > 1:
            raise InputError("has more than four axes")
        if self._io == _NIFTI:
            needed = int(float(self.fields["vox_offset"])) + prod(self.size) * int(self.fields["bitpix"]) // 8 * (
                self.components if self.fields["dim[0]"] == "5" else 1
            )
            self._check_nifti(needed)
        elif self.fields.get("ElementDataFile", "").upper() == "LOCAL":
            packed = self.fields.get("CompressedData", "").lower() == "true"
            needed = int(self.fields.get("CompressedDataSize", 0)) if packed else prod(self.size) * voxel_bytes
            check_complete(self.path, int(self.fields["header bytes"]) + needed)

    def _check_nifti(self, needed: int) -> None:
        gzipped = self.path.suffix.lower() == ".gz"
        try:
            check_complete(self.path, needed, gzipped)
        except InputError:
            if not gzipped:
                raise
            try:  # a stream written in several pieces ends with the length of its last piece alone
                with gzip.open(self.path) as file:
                    if file.seek(needed) == needed:
                        return
            except EOFError:
                pass
            raise

    def grid(self) -> Grid:
        """The grid of the space axes. ITK's defaults for a header that has no geometry are refused."""
        fields = self.fields
        if self._io == _NIFTI and int(fields["qform_code"]) == int(fields["sform_code"]) == 0:
            raise InputError(f"{_NO_PLACE} (it has neither a qform nor an sform)")
        if self._io == "MetaImageIO" and not {"Offset", "Position", "Origin"} & fields.keys():
            raise InputError(f"{_NO_PLACE} (its header has no Offset)")
        if self._io == "NrrdImageIO" and "space directions" not in fields:
            raise InputError(f"{_NO_PLACE} (its header has no space directions)")
        if self._grid is not None:
            return self._grid
        if self._io == _NIFTI and int(fields["sform_code"]) > 0:
            matrix = np.array([fields[f"srow_{axis}"].split() for axis in "xyz"], float)
            return Grid((self.size[0], self.size[1], 1), matrix[:, 3], matrix[:, :3])
        raise InputError(f"is a 2D image, which {_NO_PLACE}; save it with three axes")

    def times(self) -> tuple[Array | None, str, tuple[str, ...]]:
        """The times along the fourth axis, where they came from, and what was assumed."""
        times = np.round(np.arange(self.size[3]) * float(f"{self.spacing[3]:.7g}"), 6)
        if self._io == _NIFTI and int(self.fields.get("xyzt_units") or 0) & 0x38 in _NIFTI_TIME_UNITS:
            return (times if float(self.fields["pixdim[4]"]) > 0 else None), "NIfTI pixdim[4]", ()
        if self.spacing[3] == 1:  # what writers put where they know no period
            return None, "", ()
        scale, unit = (1e-3, "ms") if self.spacing[3] >= 20 else (1.0, "seconds")
        return (
            times * scale,
            "fourth-axis spacing",
            (f"the fourth axis states no unit; its spacing was read as {unit}",),
        )

    def values(self) -> Array:
        """All values, slowest axis first and components last."""
        with reading(self.path, "an image"):
            return sitk.GetArrayFromImage(self._reader().Execute())


def _meta_header(path: Path) -> dict[str, str]:
    fields, left = {}, limits.MAX_TEXT_BYTES
    with path.open("rb") as file:
        while line := file.readline(left):
            left -= len(line)
            key, _, value = line.decode(errors="replace").partition("=")
            fields[key.strip()] = value.strip()
            if key.strip() == "ElementDataFile":
                return fields | {"header bytes": str(file.tell())}
    raise InputError("is truncated, or is not a MetaImage file: its header does not end")


def write_sitk(image: sitk.Image, path: str | Path, *, compress: bool = False) -> None:
    """Write atomically, in one of the formats that keep an image in a single file."""
    name = Path(path).name
    if not name.endswith((".nrrd", ".mha", ".nii", ".nii.gz")):
        raise InputError(f"{path}: the name must end with .nrrd, .mha, .nii or .nii.gz")
    directions = np.reshape(image.GetDirection(), (3, 3))
    if name.endswith((".nii", ".nii.gz")) and not np.allclose(directions.T @ directions, np.eye(3), atol=1e-4):
        raise InputError(f"{path}: ITK cannot keep a sheared grid in NIfTI; use .nrrd or .mha")
    if name.endswith((".nii", ".nii.gz")) and image.GetNumberOfComponentsPerPixel() > 1 and image.GetDepth() == 1:
        raise InputError(f"{path}: ITK cannot keep a field of one slice in NIfTI; use .nrrd or .mha")
    with atomic_path(path) as partial:
        try:
            sitk.WriteImage(image, str(partial), compress, 1)
            ItkFile(partial)  # ITK does not report every write that a full disk cut short
        except (RuntimeError, InputError) as error:
            raise OSError(f"{path}: could not be written; is the disk full? ({cause_of(error)})") from error
