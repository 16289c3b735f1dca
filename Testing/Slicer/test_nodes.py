"""Conversions, against analytic truth on oblique, anisotropic and left-handed grids."""

import subprocess
import sys

import numpy as np
import pytest
import slicer
import vtk
from scipy.spatial.transform import Rotation

from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Grid, Image, PullField
from MotionModelsLib.io.targets import Points, Structure
from MotionModelsSlicer import Inputs, Nodes
from MotionModelsSlicer.Scene import writeScene

TURN = Rotation.from_euler("xyz", [20, -35, 10], degrees=True).as_matrix()
STRAIN = np.array([[0.02, 0.01, 0], [0, -0.03, 0.02], [0.04, 0, 0.05]])
RIGID = np.block([[Rotation.from_euler("z", 30, degrees=True).as_matrix(), np.c_[[5, -8, 12]]], [np.eye(4)[3]]])


@pytest.fixture(params=[1, -1], ids=["right-handed", "left-handed"])
def grid(request):
    return Grid.around([[2, 1, 0]], [2.5, 3, 4], directions=TURN * [1, 1, request.param], margin_mm=42)


def strained(grid, shift):
    return PullField(grid, (grid.points() @ STRAIN.T + shift).astype(np.float32))


def ball(grid, centre, radius=12):
    return Image(grid, np.linalg.norm(grid.points() - centre, axis=-1) < radius)


def centroid(image):
    return np.average(image.grid.points().reshape(-1, 3), 0, image.array.ravel().astype(float))


def world(points):
    return slicer.util.arrayFromMarkupsControlPoints(points, world=True)


def rigid(scene):
    node = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, RIGID)
    return node


def test_a_field_moves_markups_the_other_way_with_one_event(desktop, grid):
    motion, rest = Nodes.addMotion(desktop.scene, "motion"), np.array([[10.0, -5, 8], [-20, 12, 3]])
    points, events = Nodes.addPoints(desktop.scene, "points", ["a", "b"], rest), []
    Nodes.placeUnder(points, motion)
    motion.AddObserver(motion.TransformModifiedEvent, lambda *_: events.append(1))
    for shift in ([0, 0, 5], [2, -3, 9]):
        Nodes.setField(motion, strained(grid, shift))
        np.testing.assert_allclose(world(points), np.linalg.solve(np.eye(3) + STRAIN, (rest - shift).T).T, atol=0.02)
    assert len(events) == 2
    Nodes.setRest(motion)
    np.testing.assert_allclose(world(points), rest)


@pytest.mark.parametrize("dtype", ["u1", ">i2", "u2", "i8", "f4", "f8"])
def test_a_volume_keeps_its_values_in_place(desktop, grid, dtype):
    array = np.random.default_rng(0).integers(0, 200, grid.shape).astype(dtype)
    array.flags.writeable = False
    node, matrix = Nodes.addVolume(desktop.scene, "volume", Image(grid, array)), vtk.vtkMatrix4x4()
    node.GetRASToIJKMatrix(matrix)
    assert matrix.MultiplyPoint([*grid.index_to_ras([3, 5, 7]), 1])[:3] == pytest.approx((3, 5, 7))
    assert node.GetImageData().GetScalarComponentAsDouble(3, 5, 7, 0) == array[7, 5, 3]
    image = Inputs.volumeReader(node)()
    assert image.grid.matches(grid, 1e-6)
    np.testing.assert_array_equal(image.array, array)


@pytest.mark.parametrize("parent", ["rigid", "warp", "rigid in breathing"])
def test_parent_transforms_count_but_breathing_does_not(desktop, grid, parent):
    scene, centre, sphere = desktop.scene, np.array([8.0, -4, 6]), vtk.vtkSphereSource(radius=12, phi_resolution=24)
    sphere.SetCenter(centre)
    sphere.Update()
    model = scene.AddNewNodeByClass("vtkMRMLModelNode", "model")
    model.SetAndObservePolyData(sphere.GetOutput())
    volume = Nodes.addVolume(scene, "volume", ball(grid, centre))
    points = Nodes.addPoints(scene, "points", ["a"], [centre])
    segments = Nodes.addSegmentation(scene, "segments", [("ball", ball(grid, centre))])
    transform, expected = rigid(scene), RIGID[:3, :3] @ centre + RIGID[:3, 3]
    if parent == "warp":
        Nodes.setField(transform := scene.AddNewNodeByClass("vtkMRMLGridTransformNode"), strained(grid, [0, 2, 7]))
        expected = np.linalg.solve(np.eye(3) + STRAIN, centre - [0, 2, 7])
    for node in (model, volume, points, segments):
        node.SetAndObserveTransformNodeID(transform.GetID())
    if "breathing" in parent:
        Nodes.setField(breathing := Nodes.addMotion(scene, "breathing"), PullField(grid, 0 * grid.points() + 9))
        Nodes.placeUnder(points, breathing)
        np.testing.assert_allclose(world(points)[0], expected - 9, atol=0.02)
    np.testing.assert_allclose(Inputs.readPoints([points]).ras[0], expected, atol=0.02)
    for image in (Inputs.volumeReader(volume)(), *(Inputs.structuresReader(n)()[0].mask for n in (model, segments))):
        np.testing.assert_allclose(centroid(image), expected, atol=0.6)


def test_segments_that_share_a_layer_stay_apart_and_hidden_ones_are_left_out(desktop, grid):
    centres = {"a": [-15, 0, 0], "b": [20, 5, 0], "c": [0, 0, 25]}
    node = Nodes.addSegmentation(desktop.scene, "organs", [(name, ball(grid, at, 9)) for name, at in centres.items()])
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    assert node.GetSegmentation().GetNumberOfLayers() == 1
    node.GetDisplayNode().SetSegmentVisibility(node.GetSegmentation().GetNthSegmentID(0), False)
    structures = Inputs.structuresReader(node)()
    assert [structure.label for structure in structures] == ["b", "c"]
    for structure in structures:
        np.testing.assert_allclose(
            centroid(structure.mask), centroid(ball(grid, centres[structure.label], 9)), atol=1e-6
        )


def test_points_get_distinct_labels_and_unplaced_ones_are_left_out(desktop):
    nodes = [Nodes.addPoints(desktop.scene, "list", ["tip", "=1+1"], np.eye(3)[:2] * n) for n in (1, 2)]
    nodes[1].UnsetNthControlPointPosition(1)
    points = Inputs.readPoints(nodes)
    assert points.labels == ["tip", "=1+1", "tip (2)"]
    np.testing.assert_allclose(points.ras, [[1, 0, 0], [0, 1, 0], [2, 0, 0]])


@pytest.mark.parametrize(
    ("className", "read"),
    [
        ("vtkMRMLScalarVolumeNode", Inputs.volumeReader),
        ("vtkMRMLModelNode", Inputs.structuresReader),
        ("vtkMRMLSegmentationNode", Inputs.structuresReader),
    ],
)
def test_an_empty_node_is_refused_by_name(desktop, className, read):
    with pytest.raises(InputError, match=r"^Liver: "):
        read(desktop.scene.AddNewNodeByClass(className, "Liver"))()


def test_a_written_scene_reopens_and_plays(desktop, grid, tmp_path):
    rest, shifts = np.array([[8.0, -4, 6]]), (0, 4, 8)
    fields = [PullField(grid, 0 * grid.points() + [0, 0, shift]) for shift in shifts]
    structures = [Structure("tumour", ball(grid, rest[0]))]
    writeScene(tmp_path / "a b.mrb", ball(grid, rest[0]), Points(["p"], rest), [0, 0.5, 1], fields, structures)
    assert [path.name for path in tmp_path.iterdir()] == ["a b.mrb"]
    assert desktop.scene.ReadFromMRB(str(tmp_path / "a b.mrb"), False)
    browser, motion = slicer.util.getNode("Breathing"), slicer.util.getNode("Motion")
    assert (browser.GetNumberOfItems(), browser.GetPlaybackRateFps()) == (3, 2)
    for item, shift in enumerate(shifts):
        browser.SetSelectedItemNumber(item)
        np.testing.assert_allclose(world(slicer.util.getNode("Targets")), rest - [0, 0, shift], atol=0.02)
        lattice = motion.GetTransformFromParentAs("vtkOrientedGridTransform")
        assert lattice.GetDisplacementGrid().GetDimensions() == grid.size
        np.testing.assert_allclose(lattice.GetDisplacementGrid().GetOrigin(), grid.origin, atol=1e-4)
        directions = slicer.util.arrayFromVTKMatrix(lattice.GetGridDirectionMatrix())[:3, :3]
        np.testing.assert_allclose(directions, grid.directions, atol=1e-5)
    assert all(slicer.util.getNode(name).GetParentTransformNode() is motion for name in ("Reference", "Structures"))
    assert desktop.views["Green"].GetBackgroundLayer().GetVolumeNode().GetName() == "Reference"


def test_the_scene_writer_needs_no_qt():
    code = "import sys, MotionModelsSlicer.Scene; sys.exit('qt' in sys.modules or 'PySide6' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
