"""Keeps a ``.mmodel`` file inside the scene, so that a saved scene reopens with it on any computer.

MRML has no node for raw bytes. The field data of an invisible mesh serves: it is saved in binary, and filling it
takes no copy on the main thread.
"""

from pathlib import Path

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from MotionModelsLib.errors import InputError

from .Jobs import Steps, inThread
from .Nodes import Node

CLASS_NAME = "vtkMRMLModelNode"
ATTRIBUTE = "MotionModels.Model"
"""Marks these nodes, and names the array that holds the file."""


def embed(path: Path, name: str, node: Node = None) -> Steps[Node]:
    """Put a model file in a node, or in a new one called ``name``."""
    content = yield from inThread(np.fromfile, path, np.uint8)
    array = numpy_support.numpy_to_vtk(content)
    array.SetName(ATTRIBUTE)
    points, mesh = vtk.vtkPoints(), vtk.vtkPolyData()
    points.InsertNextPoint(0, 0, 0)  # Slicer writes no file for a mesh without points
    mesh.SetPoints(points)
    mesh.GetFieldData().AddArray(array)
    if node is None:
        node = slicer.vtkMRMLModelNode()
        node.SetName(name)
        node.SetAttribute(ATTRIBUTE, "1")  # before it is added, when selectors filter it
        slicer.mrmlScene.AddNode(node)
        node.AddDefaultStorageNode()
        node.GetStorageNode().SetDefaultWriteFileExtension("vtk")  # the user's default, such as STL, may drop the data
    node.SetAndObservePolyData(mesh)
    return node


def extract(node: Node, path: Path) -> Steps[Path]:
    """Write the model file that a node holds."""
    from MotionModelsLib.io.output import atomic_path

    mesh = node.GetPolyData()
    array = mesh.GetFieldData().GetArray(ATTRIBUTE) if mesh else None
    if array is None:
        raise InputError(f"{node.GetName()}: this node holds no motion model; only the .vtk and .vtp formats keep one")

    def write() -> Path:
        with atomic_path(path) as partial:
            numpy_support.vtk_to_numpy(array).tofile(partial)
        return path

    return (yield from inThread(write))
