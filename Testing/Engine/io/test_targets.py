import numpy as np
import pytest
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage

from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Image
from MotionModelsLib.io.targets import Points, Structure, read_points, read_structures, write_points, write_structures


def volume_and_centroid(structure):
    grid, inside = structure.mask.grid, np.argwhere(structure.mask.array)[:, ::-1]
    return len(inside) * abs(np.linalg.det(grid.axes)), grid.index_to_ras(inside.mean(0))


@pytest.mark.parametrize("ras", [False, True])
@pytest.mark.parametrize(
    ("name", "storage"),
    [("a.mrk.json", "MarkupsJson"), ("a.fcsv", "MarkupsFiducial")],
)
def test_markups_that_slicer_saved(tmp_path, mrml, name, storage, ras):
    node = mrml.add("MarkupsFiducial")
    for position, label in [((1, -2, 3.5), 'tip, "left"'), ((0, 0, 0), "unplaced"), ((4, 5, 6), "b")]:
        node.AddControlPoint(position, label)
    node.UnsetNthControlPointPosition(1)
    points = read_points(mrml.save(node, storage, tmp_path / name, ras))
    assert (points.labels, points.ras.tolist()) == (['tip, "left"', "b"], [[1, -2, 3.5], [4, 5, 6]])


def test_slicer_reads_our_markups(tmp_path, mrml):
    write_points(Points(["é"], np.array([[1, -2, 3.5]])), tmp_path / "a.mrk.json")
    node = mrml.load("MarkupsFiducial", "MarkupsJson", tmp_path / "a.mrk.json")
    assert (node.GetNthControlPointLabel(0), tuple(node.GetNthControlPointPosition(0))) == ("é", (1, -2, 3.5))


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"markups": [{}]}', '{"markups": [{"controlPoints": [{}]}]}'])
def test_json_that_is_no_markups_is_named(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=r"a\.json: "):
        read_points(tmp_path / "a.json")


def test_a_label_map_gives_a_structure_per_value(tmp_path, itk_image, itk_position):
    labels = np.zeros((9, 12, 14), np.uint8)
    labels[0:3, 5:8, 9:12], labels[7, 1, 1] = 7, 2
    image = itk_image(tmp_path / "Patient Name.nii.gz", labels)
    small, large = read_structures(tmp_path / "Patient Name.nii.gz")
    assert (small.label, large.label) == ("label 2", "label 7")
    volume, centroid = volume_and_centroid(large)
    assert volume == pytest.approx(27 * 48, rel=1e-4)
    assert centroid == pytest.approx(itk_position(image, (10, 6, 1)), abs=1e-3)


@pytest.mark.parametrize(("values", "cause"), [(np.zeros(512), "no structure"), (np.arange(512), "not a label map")])
def test_an_empty_or_grey_image_is_no_label_map(tmp_path, itk_image, values, cause):
    itk_image(tmp_path / "a.nrrd", values.astype(np.int16).reshape(8, 8, 8))
    with pytest.raises(InputError, match=cause):
        read_structures(tmp_path / "a.nrrd")


def test_overlapping_segments_that_slicer_saved(tmp_path, mrml, oblique):
    import slicer
    import slicer.util
    from vtk.util.numpy_support import numpy_to_vtk

    node, masks = mrml.add("Segmentation"), np.zeros((3, *oblique.shape), np.uint8)
    masks[0, 1:4, 1:4, 1:4] = masks[1, 2:5, 2:5, 2:6] = masks[2, 0, 0, 6] = 1
    for name, mask in zip(("liver", "tumör: a=b", "dot"), masks, strict=True):
        image = slicer.vtkOrientedImageData()
        image.SetDimensions(oblique.size)
        image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(oblique.matrix))
        image.GetPointData().SetScalars(numpy_to_vtk(mask.ravel(), deep=True))
        node.AddSegmentFromBinaryLabelmapRepresentation(image, name)
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    structures = read_structures(mrml.save(node, "Segmentation", tmp_path / "a.seg.nrrd"))
    assert [structure.label for structure in structures] == ["liver", "tumör: a=b", "dot"]
    for structure, mask in zip(structures, masks, strict=True):
        assert np.array_equal(structure.mask.resampled(oblique, 0).array.round(), mask)


def test_written_structures_keep_labels_order_and_grids(tmp_path, oblique, mrml):
    mask = Image(oblique, np.ones(oblique.shape, bool))
    labels = [f"{n} a\\n\nb:=é " for n in range(12, 0, -1)]
    write_structures([Structure(label, mask) for label in labels], tmp_path / "out")
    again = read_structures(tmp_path / "out")
    assert [structure.label for structure in again] == labels
    assert again[0].mask.grid.matches(oblique, 1e-6)
    assert (
        mrml.load("Segmentation", "Segmentation", tmp_path / "out/1.seg.nrrd").GetSegmentation().GetNumberOfSegments()
        == 1
    )


@pytest.fixture
def rtstruct(dicom, tmp_path, oblique):
    """Writes regions of circles ``(radius, height)`` around the oblique grid's origin and k axis."""

    def write(**regions):
        angles, item = np.linspace(0, 2 * np.pi, 90, endpoint=False), dicom.item

        def contour(radius, height):
            local = np.column_stack([radius * np.cos(angles), radius * np.sin(angles), np.full(90, height)])
            lps = (local @ oblique.directions.T + oblique.origin) * [-1, -1, 1]
            return item(ContourGeometricType="CLOSED_PLANAR", ContourData=lps.round(2).ravel().tolist())

        dataset = item(
            **{"SOPClassUID": RTStructureSetStorage, "SOPInstanceUID": "1.2", "Modality": "RTSTRUCT"},
            StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, name in enumerate(regions)][::-1],
            ROIContourSequence=[
                item(ReferencedROINumber=n, ContourSequence=[contour(*circle) for circle in circles])
                for n, circles in enumerate(regions.values())
            ],
        )
        return dicom.save(dataset, tmp_path / "structures.dcm", ImplicitVRLittleEndian)

    return write


def test_oblique_contours_give_the_analytic_volumes(rtstruct, oblique):
    heights = np.arange(5) * 3.0
    path = rtstruct(
        GTV=[(5, height) for height in heights],
        ring=[(radius, height) for height in heights for radius in (40, 20)],
        empty=[],
        disc=[(10, 6)],
        parts=[(10, 0), (10, 12)],
    )
    found = {structure.label: volume_and_centroid(structure) for structure in read_structures(path)}
    assert list(found) == ["GTV", "ring", "disc", "parts"]
    for name, volume in {"GTV": 25 * 15, "ring": 1200 * 15, "disc": 100 * 3, "parts": 100 * 6}.items():
        assert found[name][0] == pytest.approx(np.pi * volume, rel=0.015)
        assert found[name][1] == pytest.approx(oblique.origin + 6 * oblique.directions[:, 2], abs=0.06)


def test_a_truncated_structure_set_is_refused(rtstruct):
    path = rtstruct(GTV=[(5, height) for height in range(5)])
    whole = path.read_bytes()
    for length in range(100, len(whole), 499):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"structures\.dcm"):
            read_structures(path)
