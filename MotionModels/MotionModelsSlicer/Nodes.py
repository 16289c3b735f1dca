"""Turns the engine's images, fields and targets into scene nodes. Needs MRML, but not Qt."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

if TYPE_CHECKING:
    from MotionModelsLib.geometry import Array, Image, PullField

Node = Any
"""An MRML node. The wrapped VTK classes have no type stubs."""

MOTION_ATTRIBUTE = "MotionModels.Motion"
"""Marks the transforms that hold breathing. What lies under one is at rest in its own coordinates."""
STATUS_ATTRIBUTE = "MotionModels.Status"
"""On the live transform: ``ok``, or the reason not to trust it. It is set before the transform moves."""
GATE_ATTRIBUTE = "MotionModels.Gate"
"""On the live transform: ``open`` or ``closed``."""

PLAYED_MOTION = "vtkMRMLTransformNode"
"""The class of recorded motion and of its proxy. Saved items reopen as this, and a browser drops any other proxy."""

COLORS = [(1.0, 0.45, 0.25), (0.3, 0.75, 1.0), (0.5, 0.9, 0.4), (1.0, 0.85, 0.3), (0.85, 0.55, 1.0)]


def imageData(array: "Array") -> vtk.vtkImageData:
    """VTK's view of ``[k, j, i]`` scalars or ``[k, j, i, 3]`` vectors. Writable, ordered memory is shared."""
    if array.dtype in (np.bool_, np.int64, np.uint64):  # types that Slicer's volumes do not take
        array = array.astype(np.uint8 if array.dtype == np.bool_ else np.float64)
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "W"])
    data = vtk.vtkImageData()
    data.SetDimensions(array.shape[2::-1])
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(array.reshape(data.GetNumberOfPoints(), -1)))
    return data


def setImage(node: Node, image: "Image") -> None:
    """Show an image in a volume node."""
    modifying = node.StartModify()
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(image.grid.matrix))
    node.SetAndObserveImageData(imageData(image.array))
    node.EndModify(modifying)


def setWindow(node: Node, image: "Image") -> None:
    """Fix a volume's grey window from a sample of its voxels, so that Slicer need not scan them all at each change."""
    low, high = np.percentile(np.nan_to_num(image.array.flat[:: image.array.size // 20_000 | 1] * 1.0), [0.5, 99.5])
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevelMinMax(float(low), float(high if high > low else low + 1))


def addVolume(scene: Any, name: str, image: "Image") -> Node:
    """A new, displayable volume."""
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    setWindow(node, image)
    setImage(node, image)
    return node


def setField(node: Node, field: "PullField") -> None:
    """Put a field in a transform node. Whatever lies under the node moves, after one ``TransformModifiedEvent``."""
    data = imageData(np.asarray(field.vectors, np.float32))
    data.SetOrigin(field.grid.origin)
    data.SetSpacing(field.grid.spacing)
    directions = np.eye(4)
    directions[:3, :3] = field.grid.directions
    _setGrid(node, data, directions)


def setRest(node: Node) -> None:
    """Make a transform node move nothing."""
    _setGrid(node, imageData(np.zeros((2, 2, 2, 3), np.float32)), np.eye(4))


def _setGrid(node: Node, displacements: vtk.vtkImageData, directions: "Array") -> None:
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(directions))
    transform.SetDisplacementGridData(displacements)
    node.SetAndObserveTransformFromParent(transform)


def addMotion(scene: Any, name: str, className: str = "vtkMRMLGridTransformNode") -> Node:
    """A new transform for breathing, still at rest."""
    node = scene.AddNewNodeByClass(className, name)
    node.SetAttribute(MOTION_ATTRIBUTE, "1")
    setRest(node)
    return node


def addPoints(scene: Any, name: str, labels: Sequence[str], ras: "Array") -> Node:
    """A new point list."""
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetPointLabelsVisibility(len(labels) <= 20)
    modifying = node.StartModify()
    for label, position in zip(labels, ras, strict=True):
        node.AddControlPoint(vtk.vtkVector3d(*map(float, position)), label)
    node.EndModify(modifying)
    return node


def _labelmap(mask: "Image") -> Any:
    labelmap = slicer.vtkOrientedImageData()
    labelmap.ShallowCopy(imageData(mask.array != 0))
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(mask.grid.matrix))
    return labelmap


def addSegmentation(scene: Any, name: str, masks: Sequence[tuple[str, "Image"]], firstColor: int = 0) -> Node:
    """A new segmentation with one segment for each label and mask. Segments may overlap."""
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetVisibility2DFill(False)
    for index, (label, mask) in enumerate(masks, firstColor):
        segment = slicer.vtkSegment()
        segment.SetName(label)
        segment.SetColor(*COLORS[index % len(COLORS)])
        segment.AddRepresentation("Binary labelmap", _labelmap(mask))
        node.GetSegmentation().AddSegment(segment)
    return node


def addSequence(scene: Any, name: str) -> Node:
    """A new, empty sequence over time in seconds."""
    node = scene.AddNewNodeByClass("vtkMRMLSequenceNode", name)
    node.SetIndexName("time")
    node.SetIndexUnit("s")
    return node


def indexValue(time_s: float) -> str:
    """A time as a sequence's index."""
    return f"{time_s:.3f}"


def appendField(sequence: Node, time_s: float, field: "PullField") -> None:
    """Add a copy of a field to a sequence."""
    item = getattr(slicer, PLAYED_MOTION)()
    item.SetAttribute(MOTION_ATTRIBUTE, "1")
    setField(item, field)
    sequence.SetDataNodeAtValue(item, indexValue(time_s))


def appendImage(sequence: Node, time_s: float, image: "Image") -> None:
    """Add a copy of an image to a sequence."""
    item = slicer.vtkMRMLScalarVolumeNode()
    setImage(item, image)
    sequence.SetDataNodeAtValue(item, indexValue(time_s))


def addBrowser(scene: Any, name: str, sequences: Sequence[tuple[Node, Node]]) -> Node:
    """A browser that plays each ``(sequence, proxy)`` pair in real time. The first sequence leads."""
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", name)
    modifying = browser.StartModify()
    for sequence, proxy in sequences:
        browser.AddSynchronizedSequenceNodeID(sequence.GetID())
        browser.AddProxyNode(proxy, sequence, False)
    leader = sequences[0][0]
    last = leader.GetNumberOfDataNodes() - 1
    if last > 0:
        browser.SetPlaybackRateFps(last / (float(leader.GetNthIndexValue(last)) - float(leader.GetNthIndexValue(0))))
    browser.SetSelectedItemNumber(0)
    browser.EndModify(modifying)
    return browser


def removeBrowser(browser: Node) -> None:
    """Remove a browser and its sequences from the scene. The proxies stay."""
    scene, sequences = browser.GetScene(), vtk.vtkCollection()
    browser.GetSynchronizedSequenceNodes(sequences, True)
    for node in (browser, *sequences):
        scene.RemoveNode(node)


def setColumns(node: Node, columns: Mapping[str, "Array | Sequence[str] | None"]) -> None:
    """Fill a table node with columns of numbers or text. A column that it has is reused, or left as it is for None."""
    table = node.GetTable()
    modifying = node.StartModify()
    if [table.GetColumnName(n) for n in range(table.GetNumberOfColumns())] != list(columns):
        table.Initialize()
    for name, values in columns.items():
        if values is None:
            continue
        numeric = isinstance(values, np.ndarray)
        existing = table.GetColumnByName(name)
        column = existing if existing is not None else vtk.vtkDoubleArray() if numeric else vtk.vtkStringArray()
        column.SetNumberOfValues(len(values))
        if numeric:
            numpy_support.vtk_to_numpy(column)[:] = values
        else:
            for row, text in enumerate(values):
                column.SetValue(row, text)
        column.Modified()
        if existing is None:
            column.SetName(name)
            table.AddColumn(column)
    table.Modified()
    node.EndModify(modifying)


def fillColumn(node: Node, name: str, text: str) -> None:
    """Put one text in every row of a table's column, if it has that column."""
    if (column := node.GetColumnIndex(name)) >= 0:
        modifying = node.StartModify()
        for row in range(node.GetNumberOfRows()):
            node.SetCellText(row, column, text)
        node.EndModify(modifying)


def motionAbove(node: Node) -> Node | None:
    """The breathing transform that a node lies under, however indirectly."""
    parent = node.GetParentTransformNode()
    return parent if parent is None or parent.GetAttribute(MOTION_ATTRIBUTE) else motionAbove(parent)


def placeUnder(node: Node, motion: Node | None) -> None:
    """Let a node breathe with ``motion`` instead of any other, or rest. Its own transforms still apply first."""
    while node.GetParentTransformNode() not in (None, motionAbove(node)):
        node = node.GetParentTransformNode()
    node.SetAndObserveTransformNodeID(motion.GetID() if motion else None)
