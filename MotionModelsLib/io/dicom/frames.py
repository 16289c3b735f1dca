"""The frames of one classic or enhanced DICOM file: place, clocks, contrast and pixels."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import (
    UID,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    RLELossless,
)

from ...errors import InputError
from ...geometry import LPS_TO_RAS, Array, Grid
from .. import limits
from ..nrrd import with_normal
from ..stored import StoredImage, check_complete, latest, reading
from .tags import Tags, read_tags

_SUFFIXES = (".dcm", ".ima", ".dicom")
_COMPONENTS = {
    **dict.fromkeys(("P", "PHASE", "PHASE MAP", "VELOCITY"), "phase"),
    **dict.fromkeys(("R", "REAL", "FIELD_MAP"), "real"),
    **dict.fromkeys(("I", "IMAGINARY"), "imaginary"),
    **dict.fromkeys(("F", "FAT"), "fat"),
    **dict.fromkeys(("W", "WATER"), "water"),
    **dict.fromkeys(("IP", "IN_PHASE"), "in-phase"),
    **dict.fromkeys(("OP", "OPP_PHASE", "OUT_PHASE"), "opposed-phase"),
    "LOCALIZER": "localizer",
}
_PLACE = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
_GE_COMPONENT = 0x0043102F
_GE_COMPONENTS = {1: "phase", 2: "real", 3: "imaginary"}
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "FrameContentSequence",
    "MRImageFrameTypeSequence",
    "MREchoSequence",
    "PixelValueTransformationSequence",
    "CardiacSynchronizationSequence",
    "TemporalPositionSequence",
)
CLOCK_TAGS = (
    "FrameAcquisitionDateTime",
    "FrameReferenceDateTime",
    "TemporalPositionTimeOffset",
    "AcquisitionDateTime",
    "AcquisitionDate",
    "AcquisitionTime",
    "TriggerTime",
    "NominalCardiacTriggerDelayTime",
    "ContentDate",
    "ContentTime",
    "FrameTime",
    "TemporalPositionIndex",
    "TemporalPositionIdentifier",
    "InstanceNumber",
)


@dataclass(frozen=True, slots=True)
class DicomFrame:
    """One frame. ``image`` is None where it cannot be used, and ``problem`` then says why."""

    path: Path
    index: int
    image: StoredImage | None
    problem: str
    instance_uid: str
    series_uid: str
    series_number: str
    description: str
    frame_of_reference: str
    component: str
    echo: str
    clocks: dict[str, str]


def is_dicom(path: Path) -> bool:
    """Whether the file is named as DICOM, or starts as DICOM does with or without its preamble."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or start[:4] in (b"\x08\0\x05\0", b"\x08\0\x08\0", b"\x08\0\0\0", b"\x02\0\0\0")


def modality(path: Path) -> str:
    """The file's Modality."""
    with reading(path, "DICOM"), warnings.catch_warnings(action="ignore"):
        return read_tags(path).text("Modality")


def read_frames(path: Path) -> list[DicomFrame]:
    """The frames of a file, without their pixels. A DICOM object that is no image has none."""
    with reading(path, "DICOM"), warnings.catch_warnings(action="ignore"):
        tags = read_tags(path)
        if tags.pixels is None:
            kind = UID(tags.text("SOPClassUID") or tags.text("MediaStorageSOPClassUID")).name
            identified = tags.text("SOPInstanceUID") or "Directory" in kind
            if not identified or "Image Storage" in kind or tags.text("Rows"):
                raise InputError("is truncated, or is not DICOM: it ends before its pixels begin")
            return []
        if tags.text("Modality") == "SEG":
            return []
        count = int(tags.text("NumberOfFrames") or 1)
        load = _pixel_reader(path, tags, count)
        shared = tags.within(tags.items("SharedFunctionalGroupsSequence")[:1], _GROUPS)
        groups = tags.items("PerFrameFunctionalGroupsSequence")
        if groups and len(groups) != count:
            raise InputError(f"describes {len(groups)} frames but declares {count}")
        return [_frame(path, at, shared.within(groups[at : at + 1], _GROUPS), load) for at in range(count)]


def _frame(path: Path, index: int, tags: Tags, load: Callable[[int, float, float], Array]) -> DicomFrame:
    text = tags.text
    kinds = [*(text("FrameType") or text("ImageType")).split("\\")[2:], text("ComplexImageComponent")]
    problem = _problem(tags, kinds)
    scaling = float(text("RescaleSlope") or text("DoseGridScaling") or 1), float(text("RescaleIntercept") or 0)
    return DicomFrame(
        path=path,
        index=index,
        image=None if problem else StoredImage(path, _place(tags, index), partial(load, index, *scaling)),
        problem=problem,
        instance_uid=text("SOPInstanceUID"),
        series_uid=text("SeriesInstanceUID"),
        series_number=text("SeriesNumber"),
        description=text("SeriesDescription"),
        frame_of_reference=text("FrameOfReferenceUID"),
        component=_component(tags, kinds),
        echo=text("EffectiveEchoTime") or text("EchoNumbers"),
        clocks={name: value for name in CLOCK_TAGS if (value := text(name))},
    )


def _component(tags: Tags, kinds: list[str]) -> str:
    if tags.text("Modality") == "RTDOSE":
        return "dose"
    component = next((_COMPONENTS[kind] for kind in kinds if kind in _COMPONENTS), "magnitude")
    if tags.text("Manufacturer").startswith("GE") and tags.text("Modality") == "MR":
        return _GE_COMPONENTS.get(tags.private_short(_GE_COMPONENT), component)
    return component


def _problem(tags: Tags, kinds: list[str]) -> str:
    if missing := [name for name in _PLACE if not tags.text(name)]:
        return f"has no {' or '.join(missing)}, so its place is unknown"
    if tags.text("SamplesPerPixel") not in ("", "1"):
        return "is a colour image"
    return "is a Siemens mosaic; export it as enhanced DICOM, or convert it to NIfTI" if "MOSAIC" in kinds else ""


def _place(tags: Tags, index: int) -> Grid:
    thickness = tags.text("SliceThickness") or tags.text("SpacingBetweenSlices")
    grid = _grid(*map(tags.text, ("Columns", "Rows", *_PLACE)), thickness)
    if offsets := tags.text("GridFrameOffsetVector"):  # the planes of a dose grid
        along = offsets.split("\\")
        return Grid(grid.size, grid.origin + (float(along[index]) - float(along[0])) * grid.normal, grid.axes)
    return grid


@lru_cache(maxsize=limits.MAX_PLANES)
def _grid(columns: str, rows: str, position: str, orientation: str, spacing: str, thickness: str) -> Grid:
    origin, cosines, (between_rows, between_columns) = (
        np.array(text.split("\\"), float) for text in (position, orientation, spacing)
    )
    across, down = cosines.reshape(2, 3) * LPS_TO_RAS
    steps = with_normal(across * between_columns, down * between_rows, abs(float(thickness or 0)))
    return Grid((int(columns), int(rows), 1), origin * LPS_TO_RAS, np.transpose(steps))


def _pixel_reader(path: Path, tags: Tags, count: int) -> Callable[[int, float, float], Array]:
    """Check the pixels' size and presence, and return what reads one frame of them."""
    assert tags.pixels is not None
    (offset, length), syntax = tags.pixels, tags.text("TransferSyntaxUID") or ImplicitVRLittleEndian
    rows, columns, bits = (int(tags.text(name)) for name in ("Rows", "Columns", "BitsAllocated"))
    limits.check_image_size(path, (columns, rows, count), -(-bits // 8))
    if count > limits.MAX_FRAMES:
        raise InputError(f"has {count} frames, over the limit of {limits.MAX_FRAMES}")
    if syntax in (ExplicitVRLittleEndian, ImplicitVRLittleEndian) and bits in (8, 16, 32):
        needed = count * rows * columns * bits // 8
        check_complete(path, offset + needed if length >= needed else 2**62)
        dtype = np.dtype(f"<{'i' if tags.text('PixelRepresentation') == '1' else 'u'}{bits // 8}")
        spare = bits - int(tags.text("BitsStored") or bits)
        return partial(_native, path, offset, (1, rows, columns), dtype, spare)
    if length == 0xFFFFFFFF:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 2**16, offset))
            if b"\xfe\xff\xdd\xe0\0\0\0\0" not in file.read():  # the delimiter that ends compressed pixels
                raise InputError("is truncated: it ends before its pixels do")
    return partial(_decoded, partial(_decode, path, (count, rows, columns), UID(syntax)))


def _native(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, spare: int, index: int, *scaling: float
) -> Array:
    array = np.empty(shape, dtype)
    with path.open("rb") as file:
        file.seek(offset + index * array.nbytes)
        if file.readinto(array.data) < array.nbytes:
            raise InputError(f"{path}: is truncated: it ends before its pixels do")
    if spare > 0:  # the unused high bits may hold anything
        array <<= spare
        array >>= spare
    return _rescaled(array, *scaling)


def _decoded(decode: Callable[[], Array], index: int, *scaling: float) -> Array:
    return _rescaled(latest(decode)[index : index + 1].copy(), *scaling)


def _rescaled(array: Array, slope: float, intercept: float) -> Array:
    return array if (slope, intercept) == (1, 0) else array * np.float32(slope) + np.float32(intercept)


def _decode(path: Path, shape: tuple[int, ...], syntax: UID) -> Array:
    """The stored values of every frame. GDCM gets a copy with pixels alone, or it would rescale them its own way."""
    with reading(path, f"DICOM in {syntax.name}"), warnings.catch_warnings(action="ignore"):
        dataset: Any = pydicom.dcmread(path, force=True)
        if not syntax.is_compressed or syntax == RLELossless:
            array = dataset.pixel_array
            return array.astype(array.dtype.newbyteorder("=")).reshape(shape)
        import SimpleITK as sitk  # noqa: N813  slow to import, and only compressed pixels need it

        for tag in list(dataset.keys()):
            if tag != 0x7FE00010 and not 0x00280002 <= tag <= 0x00280103:
                del dataset[tag]
        dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = (
            MultiFrameGrayscaleWordSecondaryCaptureImageStorage
        )
        dataset.PhotometricInterpretation = "MONOCHROME2"
        with TemporaryDirectory() as folder:
            dataset.save_as(Path(folder, "pixels.dcm"))
            image = sitk.ReadImage(str(Path(folder, "pixels.dcm")), imageIO="GDCMImageIO")
        return sitk.GetArrayFromImage(image).reshape(shape)
