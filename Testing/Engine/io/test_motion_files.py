"""Fields, sequences and DICOM registrations, each opened by another program's reader."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk  # noqa: N813

from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Grid, Image, PullField, PushField
from MotionModelsLib.io.dicom.registration import RegistrationSeries
from MotionModelsLib.io.fields import read_field, write_field
from MotionModelsLib.io.images import read_volumes
from MotionModelsLib.io.sequences import write_transform_sequence, write_volume_sequence
from MotionModelsLib.io.slices import read_slices

LPS = np.array([-1, -1, 1])
SUFFIXES = ["nrrd", "mha", "nii.gz"]


def pull(points):
    return points @ np.array([[0.05, 0.02, 0], [0, -0.04, 0.03], [0.01, 0, 0.06]]) + [1, -2, 3]


def shift(grid, vector, kind=PullField):
    return kind(grid, np.broadcast_to(np.float32(vector), (*grid.shape, 3)))


def from_parent(node, point):
    return np.array(node.GetTransformFromParent().TransformPoint(*map(float, point)))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_itk_and_slicer_map_points_as_the_field_does(tmp_path, oblique, mrml, suffix):
    path, point = tmp_path / f"field.{suffix}", oblique.index_to_ras([1.3, 3.6, 2.2])
    write_field(PullField(oblique, pull(oblique.points())), path)
    transform = sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))
    assert LPS * transform.TransformPoint(LPS * point) == pytest.approx(point + pull(point), abs=1e-3)
    assert from_parent(mrml.load("Transform", "Transform", path), point) == pytest.approx(point + pull(point), abs=1e-3)
    assert read_field(path).sample(point) == pytest.approx(pull(point), abs=0.02)


def test_a_push_field_is_written_as_what_resamples(tmp_path, oblique):
    write_field(shift(oblique, [0, 0, 10], PushField), tmp_path / "field.nrrd")
    assert sitk.ReadImage(tmp_path / "field.nrrd")[2, 2, 2] == pytest.approx((0, 0, -10))


@pytest.mark.parametrize("suffix", ["nrrd", "mha"])
@pytest.mark.parametrize("direction", [(0, 0, -1, 1, 0, 0, 0, -1, 0), (1, 0, 0, 0, 0, 1, 0, -1, 0)])
def test_lps_vectors_on_sagittal_and_coronal_planes_come_out_as_ras(tmp_path, suffix, direction):
    image = sitk.GetImageFromArray(np.tile([2.0, 3, 5], (1, 6, 4, 1)), isVector=True)
    image.SetDirection(direction)
    sitk.WriteImage(image, tmp_path / f"field.{suffix}")
    assert read_field(tmp_path / f"field.{suffix}").vectors[0, 1, 1].tolist() == [-2, -3, 5]


def test_a_transform_sequence_keeps_its_identity_frame_and_its_grid(tmp_path, oblique, mrml):
    import slicer.util

    path = tmp_path / "motion.seq.nrrd"
    fields = [shift(oblique, [0, 0, 0]), shift(oblique, [4, 0, 0]), shift(oblique, [0, 8, 0])]
    write_transform_sequence([*fields, PullField(oblique, pull(oblique.points()))], [0, 0.25, 0.7, 1], path)
    sequence, point = mrml.load("Sequence", "TransformSequence", path), oblique.index_to_ras([1.3, 3.6, 2.2])
    assert [float(sequence.GetNthIndexValue(n)) for n in range(sequence.GetNumberOfDataNodes())] == [0, 0.25, 0.7, 1]
    for n, expected in enumerate([[0, 0, 0], [4, 0, 0], [0, 8, 0], pull(point)]):
        node = sequence.GetNthDataNode(n)
        assert from_parent(node, point) - point == pytest.approx(expected, abs=1e-3)
        transform = node.GetTransformFromParentAs("vtkOrientedGridTransform")
        lattice, directions = transform.GetDisplacementGrid(), transform.GetGridDirectionMatrix()
        axes = slicer.util.arrayFromVTKMatrix(directions)[:3, :3] * lattice.GetSpacing()
        assert Grid(lattice.GetDimensions(), lattice.GetOrigin(), axes).matches(oblique, 1e-4)


def test_slicer_and_we_read_a_volume_sequence(tmp_path, oblique, mrml):
    import slicer.util
    import vtk

    arrays, path = np.random.default_rng(0).random((3, *oblique.shape), np.float32), tmp_path / "volumes.seq.nrrd"
    write_volume_sequence((Image(oblique, array) for array in arrays), [1, 1.5, 3], path)
    sequence, matrix = mrml.load("Sequence", "VolumeSequence", path), vtk.vtkMatrix4x4()
    assert (sequence.GetIndexName(), sequence.GetIndexUnit(), sequence.GetNthIndexValue(1)) == ("time", "s", "1.5")
    sequence.GetNthDataNode(2).GetIJKToRASMatrix(matrix)
    assert np.allclose(slicer.util.arrayFromVTKMatrix(matrix), oblique.matrix)
    assert np.array_equal(slicer.util.arrayFromVolume(sequence.GetNthDataNode(2)), arrays[2])
    assert np.array_equal([volume.array for volume in read_volumes(path)], arrays)
    assert np.unique(read_slices(path).times_s).tolist() == [1, 1.5, 3]


def test_a_sequence_that_fails_leaves_the_earlier_file(tmp_path, oblique):
    (path := tmp_path / "motion.seq.nrrd").write_text("earlier")
    with pytest.raises(InputError, match="one grid"):
        write_transform_sequence([shift(oblique, 0), shift(oblique.with_spacing(5), 0)], [0, 1], path)
    with pytest.raises(InputError, match="millisecond"):
        write_transform_sequence([shift(oblique, 0)] * 2, [0, 0.0005], path)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["earlier"]


def by_the_standard(path):
    """Every node's LPS position in the registered frame and in the source, by the equation of PS3.3 C.20.3.1.1."""
    (registration,) = pydicom.dcmread(path).DeformableRegistrationSequence
    assert "PreDeformationMatrixRegistrationSequence" not in registration
    (grid,) = registration.DeformableRegistrationGridSequence
    row, column = np.reshape(np.array(grid.ImageOrientationPatient, float), (2, 3))
    k, j, i = np.indices(grid.GridDimensions[::-1])
    steps = np.stack([i, j, k], -1) * grid.GridResolution
    registered = np.array(grid.ImagePositionPatient, float) + steps @ [row, column, np.cross(row, column)]
    return registered, registered + np.frombuffer(grid.VectorGridData, "<f4").reshape(registered.shape)


def test_a_target_moved_superior_is_still_superior_in_dicom(tmp_path, oblique):
    RegistrationSeries().write(shift(oblique, [0, 0, 10], PushField), tmp_path / "reg.dcm")
    now, reference = by_the_standard(tmp_path / "reg.dcm")
    assert np.allclose(now - reference, [0, 0, 10], atol=1e-4)


@pytest.mark.parametrize("change", [np.eye(3), np.diag([1, 1, -1]), [[1, 0, 0.3], [0, 1, 0], [0, 0, 1]]])
def test_dicom_vectors_are_right_on_oblique_left_handed_and_sheared_grids(tmp_path, oblique, change):
    grid = Grid(oblique.size, oblique.origin, oblique.axes @ change)
    RegistrationSeries().write(PullField(grid, pull(grid.points())), tmp_path / "reg.dcm")
    now, reference = (LPS * positions for positions in by_the_standard(tmp_path / "reg.dcm"))
    inside = np.all(
        np.abs(grid.ras_to_index(now) - (np.array(grid.size) - 1) / 2) <= np.array(grid.size) / 2 - 0.499, -1
    )
    assert inside.sum() > 100
    assert np.allclose((reference - now)[inside], pull(now[inside]), atol=0.02)


def test_a_dicom_field_keeps_its_orientation(tmp_path):
    coronal = Grid((2, 2, 2), [0, 0, 0], np.transpose(2 * LPS * [[1, 0, 0], [0, 0, 1], [0, -1, 0]]))
    RegistrationSeries().write(shift(coronal, 0), tmp_path / "reg.dcm")
    grid = pydicom.dcmread(tmp_path / "reg.dcm").DeformableRegistrationSequence[0].DeformableRegistrationGridSequence[0]
    assert grid.ImageOrientationPatient == [1, 0, 0, 0, 0, 1]
    assert by_the_standard(tmp_path / "reg.dcm")[0][1, 0, 0].tolist() == [0, -2, 0]


def test_registrations_name_a_patient_only_when_given_one(tmp_path, oblique, dicom):
    for n in range(2):
        values = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Fantôme", "PatientComments": "private"}
        dicom.write(tmp_path / "reference" / str(n), x=8 * n, SOPInstanceUID=f"1.7.{n}", **values)
    series = RegistrationSeries(tmp_path / "reference")
    for name in "ab":
        series.write(shift(oblique, 1), tmp_path / name)
    RegistrationSeries().write(shift(oblique, 1), tmp_path / "c")
    a, b, alone = (pydicom.dcmread(tmp_path / name) for name in "abc")
    assert (a.PatientName, a.StudyInstanceUID, a.FrameOfReferenceUID, a.Modality) == (
        "Fantôme",
        "1.2.3",
        "1.2.4",
        "REG",
    )
    assert "PatientComments" not in a
    images = a.DeformableRegistrationSequence[0].ReferencedImageSequence
    assert [image.ReferencedSOPInstanceUID for image in images] == ["1.7.0", "1.7.1"]
    assert (a.SeriesInstanceUID, a.InstanceNumber + 1) == (b.SeriesInstanceUID, b.InstanceNumber)
    assert a.SOPInstanceUID != b.SOPInstanceUID
    assert (alone.PatientName, alone.PatientID) == ("", "")
