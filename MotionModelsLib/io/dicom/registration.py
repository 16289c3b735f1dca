"""DICOM Deformable Spatial Registration objects (PS3.3 A.39.2 and C.20.3).

The standard's vectors lead from the registered frame, where the grid lies, to the source that is sampled. Here the
source is the reference and the registered frame is the anatomy now, so they are pull-back vectors, in LPS.
"""

import warnings
from collections.abc import Iterable
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filewriter import dcmwrite
from pydicom.uid import DeformableSpatialRegistrationStorage, ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import format_number_as_ds

from ... import __version__
from ...errors import InputError
from ...geometry import LPS_TO_RAS, Field, Grid, PullField, PushField
from ..fields import lps_vectors
from ..output import atomic_path
from ..sources import find_source
from ..stored import reading
from .series import choose_series

_PATIENT_AND_STUDY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PositionReferenceIndicator"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)


def _item(**values: Any) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item


class RegistrationSeries:
    """Writes fields as the instances of one new series.

    With ``reference``, the DICOM images that the model's reference came from, they join that patient, study and frame
    of reference and name those images as their source. Without it they hold no identity, and new UIDs.
    """

    def __init__(self, reference: str | Path | None = None) -> None:
        now = datetime.now()
        self._count = 0
        self._images: list[Dataset] = []
        self._common = _item(
            **dict.fromkeys((*_PATIENT_AND_STUDY, "SeriesNumber", "Laterality", "ContentCreatorName"), ""),
            **{name: generate_uid(None) for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")},
            SpecificCharacterSet="ISO_IR 192",
            SOPClassUID=DeformableSpatialRegistrationStorage,
            SOPInstanceUID=generate_uid(None),
            Modality="REG",
            SeriesDescription="Respiratory motion, for research",
            Manufacturer="MotionModels",
            ManufacturerModelName="MotionModels",
            DeviceSerialNumber="0",
            SoftwareVersions=__version__,
            ContentDate=f"{now:%Y%m%d}",
            ContentTime=f"{now:%H%M%S}",
            ContentLabel="MOTION",
        )
        if reference is not None:
            self._join(Path(reference))
        method = _item(CodeValue="125024", CodingSchemeDesignator="DCM", CodeMeaning="Image Content-based Alignment")
        source = self._common.FrameOfReferenceUID
        registration = _item(SourceFrameOfReferenceUID=source, RegistrationTypeCodeSequence=[method])
        if self._images:
            registration.ReferencedImageSequence = self._images
        self._common.DeformableRegistrationSequence = [registration]
        self._common = _encoded(self._common)

    def _join(self, path: Path) -> None:
        source = find_source(path)
        if not source.is_dicom:
            raise InputError(f"{path}: is not DICOM, so it names no patient, study or frame of reference")
        chosen = choose_series(source.series, None, path, "all")
        with reading(path, "DICOM"), warnings.catch_warnings(action="ignore"):
            firsts = [pydicom.dcmread(one.frames[0].path, stop_before_pixels=True, force=True) for one in chosen]
            if len({(first.StudyInstanceUID, first.FrameOfReferenceUID) for first in firsts}) > 1:
                raise InputError("its series do not share one study and frame of reference")
            for name in (*_PATIENT_AND_STUDY, "StudyInstanceUID", "FrameOfReferenceUID"):
                setattr(self._common, name, str(firsts[0].get(name) or ""))
            self._common.ReferencedSeriesSequence = []
            for one, first in zip(chosen, firsts, strict=True):
                uids = dict.fromkeys(frame.instance_uid for frame in one.frames)
                images = [_item(ReferencedSOPClassUID=first.SOPClassUID, ReferencedSOPInstanceUID=uid) for uid in uids]
                self._images += images
                series = _item(SeriesInstanceUID=first.SeriesInstanceUID, ReferencedInstanceSequence=images)
                self._common.ReferencedSeriesSequence.append(series)

    def write(self, field: Field, path: str | Path, description: str = "") -> None:
        """Write the next instance atomically. ``description`` says which moment it is."""
        self._count += 1
        dataset = self._common
        dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = generate_uid(None)
        dataset.InstanceNumber = self._count
        dataset.ContentDescription = description[:64]
        dataset.DeformableRegistrationSequence[0].DeformableRegistrationGridSequence = [_grid_item(field)]
        with atomic_path(path) as partial:
            dataset.save_as(partial)


def _encoded(dataset: Any) -> Dataset:
    """The dataset as read back from a file, which pydicom writes again without encoding what has not changed."""
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file = BytesIO()
    if pydicom.__version__.startswith("2."):
        dataset.is_little_endian, dataset.is_implicit_VR = True, False
        dcmwrite(file, dataset, write_like_original=False)
    else:
        dcmwrite(file, dataset, enforce_file_format=True)
    return pydicom.dcmread(BytesIO(file.getvalue()))


def _grid_item(field: Field) -> Dataset:
    field = _square(field.inverse() if isinstance(field, PushField) else field)
    grid = field.grid
    return _item(
        ImagePositionPatient=_decimals(LPS_TO_RAS * grid.origin),
        ImageOrientationPatient=_decimals((LPS_TO_RAS * grid.directions.T[:2]).ravel()),
        GridDimensions=list(grid.size),
        GridResolution=grid.spacing.tolist(),
        VectorGridData=lps_vectors(field).astype("<f4", copy=False).tobytes(),
    )


def _decimals(values: Iterable[float]) -> list[str]:
    return [format_number_as_ds(round(float(value), 10) + 0.0) for value in values]


def _square(field: Field) -> Field:
    """The field on a grid that DICOM can state: its third axis is the cross product of two perpendicular ones."""
    grid = field.grid
    if not np.allclose(grid.directions.T @ grid.directions, np.eye(3), atol=1e-5):
        across = grid.directions[:, 0]
        directions = np.column_stack([across, np.cross(grid.normal, across), grid.normal])
        return field.resampled(Grid.around(grid.corners(), grid.spacing, directions=directions))
    if np.linalg.det(grid.axes) > 0:
        return field
    flipped = Grid(grid.size, grid.plane(grid.size[2] - 1).origin, grid.axes * [1, 1, -1])
    return PullField(flipped, field.vectors[::-1])
