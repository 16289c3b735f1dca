"""Files for the readers' tests, written with SimpleITK and pydicom alone."""

import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk  # noqa: N813
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy.spatial.transform import Rotation

from MotionModelsLib.geometry import Grid

ROTATION = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()


@pytest.fixture
def oblique():
    return Grid((7, 6, 5), [12.0, -30.0, 44.0], ROTATION * [2.0, 3.0, 4.5])


@pytest.fixture
def itk_image():
    """Writes an array with an oblique LPS geometry, and returns the SimpleITK image."""

    def write(path, array, origin=(5, -7, 11), period=1.0, compress=False, **keys):
        image = sitk.GetImageFromArray(array, isVector=False)
        direction = np.eye(array.ndim)
        direction[:3, :3] = ROTATION
        image.SetDirection(direction.ravel())
        image.SetSpacing((2, 3, 8, period)[: array.ndim])
        image.SetOrigin((*map(float, origin), 0)[: array.ndim])
        for key, value in keys.items():
            image.SetMetaData(key, value)
        sitk.WriteImage(image, path, compress)
        return image

    return write


@pytest.fixture
def itk_position():
    """Where SimpleITK puts a voxel, in RAS."""
    return lambda image, index: np.array(image.TransformIndexToPhysicalPoint(index)[:3]) * [-1, -1, 1]


class Dicom:
    @staticmethod
    def item(**values):
        item = Dataset()
        for keyword, value in values.items():
            if value is not None:
                setattr(item, keyword, value)
        return item

    @staticmethod
    def save(dataset, path, syntax=ExplicitVRLittleEndian):
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
        if pydicom.__version__.startswith("2."):
            dataset.is_little_endian, dataset.is_implicit_VR = syntax.is_little_endian, syntax == ImplicitVRLittleEndian
            pydicom.dcmwrite(path, dataset, write_like_original=False)
        else:
            pydicom.dcmwrite(path, dataset, enforce_file_format=True)
        return path

    def dataset(self, pixels=0, x=0.0, series=1, **values):
        """A sagittal MR image at LPS x. A number for the pixels fills them."""
        pixels = np.full((6, 4), pixels, np.uint16) if np.isscalar(pixels) else pixels
        defaults = {
            **{"SOPClassUID": MRImageStorage, "SOPInstanceUID": generate_uid(), "Modality": "MR"},
            **{"StudyInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.4", "PatientName": "Phantom^Test"},
            **{"SeriesInstanceUID": f"1.2.5.{series}", "SeriesNumber": series},
            "ImageType": ["ORIGINAL", "PRIMARY", "M", "ND"],
            **{"ImagePositionPatient": [x, -20, 30], "ImageOrientationPatient": [0, 1, 0, 0, 0, -1]},
            **{"PixelSpacing": [3, 2], "SliceThickness": 8, "Rows": pixels.shape[-2], "Columns": pixels.shape[-1]},
            **{"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2", "BitsAllocated": 16},
            **{"BitsStored": 16, "HighBit": 15, "PixelRepresentation": int(pixels.dtype.kind == "i")},
            "PixelData": pixels.tobytes(),
        }
        return self.item(**defaults | values)

    def write(self, path, *arguments, syntax=ExplicitVRLittleEndian, **values):
        return self.save(self.dataset(*arguments, **values), path, syntax)


@pytest.fixture
def dicom():
    return Dicom()


@pytest.fixture(scope="session")
def vendors(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vendors")
    shutil.unpack_archive(shared / "real/vendor-dicom/series.zip", folder)
    return folder


@pytest.fixture
def mrml(tmp_path):
    """Slicer's own scene, with ``load(node class, storage class, path)`` and ``save(node, path)``."""
    slicer = pytest.importorskip("slicer", reason="slicer-core is not installed")

    class Scene:
        scene = slicer.vtkMRMLScene()
        application = slicer.vtkSlicerApplicationLogic()
        application.SetMRMLScene(scene)
        logics = [slicer.vtkSlicerMarkupsLogic(), slicer.vtkSlicerSegmentationsModuleLogic()]  # noqa: RUF012
        for logic in logics:
            logic.SetMRMLApplicationLogic(application)
            logic.SetMRMLScene(scene)

        def add(self, name):
            return self.scene.AddNewNodeByClass(f"vtkMRML{name}Node")

        def load(self, name, storage_name, path):
            node, storage = self.add(name), self.add(f"{storage_name}Storage")
            storage.SetFileName(str(path))
            assert storage.ReadData(node)
            return node

        def save(self, node, storage_name, path, ras=False):
            storage = self.add(f"{storage_name}Storage")
            storage.SetFileName(str(path))
            if ras:
                storage.SetCoordinateSystem(storage.CoordinateSystemRAS)
            assert storage.WriteData(node)
            return path

    return Scene()
