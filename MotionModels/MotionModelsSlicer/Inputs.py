"""Reads scene nodes as the engine's images and targets: in world coordinates, and at rest.

Every parent transform counts, up to a breathing transform. Reading has two stages. The first runs on the main
thread, takes no time to speak of, and returns a function; that function does the work and is safe in any thread.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Array, Grid, Image
from MotionModelsLib.io.targets import Points, Structure

from .Nodes import Node, motionAbove

SURFACE_VOXEL_MM = 1.0
SURFACE_VOXELS_ACROSS = 128


def _mapped(transform: Any, points: Array) -> Array:
    source, target = vtk.vtkPoints(), vtk.vtkPoints()
    source.SetData(numpy_support.numpy_to_vtk(np.array(points, float).reshape(-1, 3)))
    target.SetDataTypeToDouble()
    transform.TransformPoints(source, target)
    return numpy_support.vtk_to_numpy(target.GetData()).reshape(np.shape(points))


class Placement:
    """A copy of the transforms that put a node in the resting patient."""

    def __init__(self, node: Node) -> None:
        chain, self._transform, linear = vtk.vtkGeneralTransform(), vtk.vtkGeneralTransform(), vtk.vtkTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), motionAbove(node), chain)
        slicer.vtkMRMLTransformNode.DeepCopyTransform(self._transform, chain)
        isLinear = slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(chain, linear)
        self._matrix = slicer.util.arrayFromVTKMatrix(linear.GetMatrix()) if isLinear else None

    def points(self, local: Array) -> Array:
        """Where the node's own ``(..., 3)`` positions lie."""
        return _mapped(self._transform, local)

    def image(self, local: Image) -> Image:
        """The node's image in place. Only a warping transform makes it resample."""
        grid = local.grid
        if self._matrix is not None:
            matrix = self._matrix @ grid.matrix
            return Image(Grid(grid.size, matrix[:3, 3], matrix[:3, :3]), local.array)
        lattice = grid.with_spacing(grid.spacing * np.array(grid.size) / 8).points()
        placed = Grid.around(self.points(lattice), grid.spacing, directions=grid.directions)
        inverse, values = self._transform.GetInverse(), np.empty(placed.shape, np.float32)
        for k in range(placed.size[2]):
            # Row by row, since VTK keeps the interpreter from the main thread during each call.
            values[k] = local.sample(np.array([_mapped(inverse, row) for row in placed.plane(k).points()[0]]), 0)
        return Image(placed, values)

    def mask(self, local: Image) -> Image:
        """The node's mask in place."""
        placed = self.image(local)
        return Image(placed.grid, placed.array > 0.5)


def _voxels(data: vtk.vtkImageData, indexToRas: vtk.vtkMatrix4x4) -> Image:
    matrix = slicer.util.arrayFromVTKMatrix(indexToRas)
    grid = Grid(data.GetDimensions(), (matrix @ [*data.GetExtent()[::2], 1])[:3], matrix[:3, :3])
    return Image(grid, numpy_support.vtk_to_numpy(data.GetPointData().GetScalars()).reshape(grid.shape))


def volumeReader(node: Node, placedAs: Node = None) -> Callable[[], Image]:
    """Reads a scalar volume, whose voxels the image shares. A sequence's item is ``placedAs`` its proxy."""
    data = node.GetImageData() if node.IsA("vtkMRMLVolumeNode") else None
    if data is None or data.GetPointData().GetScalars() is None or data.GetNumberOfPoints() == 0:
        raise InputError(f"{node.GetName()}: this node holds no image")
    if data.GetNumberOfScalarComponents() != 1:
        raise InputError(f"{node.GetName()}: a grey image is needed, not one of colors or vectors")
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    local, placement = _voxels(data, matrix), Placement(placedAs or node)
    return lambda: placement.image(local)


def readPoints(nodes: list[Node]) -> Points:
    """The placed control points of markups nodes. A label that repeats gets a number."""
    labels: dict[str, None] = {}
    positions = [np.empty((0, 3))]
    for node in nodes:
        placed = [n for n in range(node.GetNumberOfControlPoints()) if _isPlaced(node, n)]
        for n in placed:
            labels[uniqueLabel(node.GetNthControlPointLabel(n) or f"{node.GetName()}-{n + 1}", labels)] = None
        if placed:
            positions.append(Placement(node).points(slicer.util.arrayFromMarkupsControlPoints(node)[placed]))
    return Points(list(labels), np.concatenate(positions))


def _isPlaced(node: Node, index: int) -> bool:
    return node.GetNthControlPointPositionStatus(index) == node.PositionDefined


def uniqueLabel(label: str, taken: dict[str, Any]) -> str:
    """The label, numbered if it is taken."""
    unique, number = label, 1
    while unique in taken:
        number += 1
        unique = f"{label} ({number})"
    return unique


def _filled(surface: vtk.vtkPolyData) -> Image:
    bounds = np.reshape(surface.GetBounds(), (3, 2)).T
    spacing = max(SURFACE_VOXEL_MM, np.ptp(bounds, axis=0).max() / SURFACE_VOXELS_ACROSS)
    grid = Grid.around(bounds, spacing, margin_mm=spacing)
    stencil, painter = vtk.vtkPolyDataToImageStencil(), vtk.vtkImageStencilToImage()
    stencil.SetInputData(surface)
    stencil.SetOutputOrigin(grid.origin)
    stencil.SetOutputSpacing(grid.spacing)
    stencil.SetOutputWholeExtent([bound for n in grid.size for bound in (0, n - 1)])
    painter.SetInputConnection(stencil.GetOutputPort())
    painter.Update()
    return _voxels(painter.GetOutput(), slicer.util.vtkMatrixFromArray(grid.matrix))


def _cropped(mask: Image, label: str) -> Image:
    spans = [np.flatnonzero(mask.array.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    if len(spans[0]) == 0:
        raise InputError(f"{label}: this target is empty")
    array = np.pad(mask.array[tuple(slice(span[0], span[-1] + 1) for span in spans)], 1)
    origin = mask.grid.index_to_ras([span[0] - 1 for span in reversed(spans)])
    return Image(Grid(array.shape[::-1], origin, mask.grid.axes), array)


def _surfaceMask(surface: vtk.vtkPolyData | None, label: str) -> Callable[[], Image]:
    if surface is None or surface.GetNumberOfCells() == 0:
        raise InputError(f"{label}: this target is empty")
    copy = vtk.vtkPolyData()
    copy.DeepCopy(surface)
    return lambda: _filled(copy)


def _segmentMask(segment: Any) -> Callable[[], Image]:
    labelmap = segment.GetRepresentation("Binary labelmap")
    if labelmap is None or labelmap.IsEmpty():
        return _surfaceMask(segment.GetRepresentation("Closed surface"), segment.GetName())
    matrix = vtk.vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(matrix)
    layer, value = _voxels(labelmap, matrix), segment.GetLabelValue()
    return lambda: Image(layer.grid, layer.array == value)


def structuresReader(node: Node) -> Callable[[], list[Structure]]:
    """Reads a closed model, or the visible segments of a segmentation, as masks."""
    if node.IsA("vtkMRMLModelNode"):
        masks = [(node.GetName(), _surfaceMask(node.GetPolyData(), node.GetName()))]
    else:
        segmentation, display = node.GetSegmentation(), node.GetDisplayNode()
        shown = [name for name in segmentation.GetSegmentIDs() if not display or display.GetSegmentVisibility(name)]
        if not shown:
            raise InputError(f"{node.GetName()}: no segment is visible; show those that are to be followed")
        masks = [(segment.GetName(), _segmentMask(segment)) for segment in map(segmentation.GetSegment, shown)]
    placement = Placement(node)
    return lambda: [Structure(label, placement.mask(_cropped(read(), label))) for label, read in masks]
