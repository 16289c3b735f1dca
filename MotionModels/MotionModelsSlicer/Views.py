"""What the slice views show. Only scene nodes are used, so this also works without a main window."""

import numpy as np
import slicer

from .Nodes import Node

_VIEW_BY_AXIS = ("Yellow", "Green", "Red")  # the views that look along R, A and S


def show(background: Node, foreground: Node = None, *, fit: bool = False) -> None:
    """Show a volume in every slice view, with another blended over it."""
    slicer.util.setSliceViewerLayers(background=background, foreground=foreground, foregroundOpacity=0.5)
    if fit:
        slicer.app.applicationLogic().FitSliceToAll(False, False)  # all views; a warped volume has no plane to turn to


def _view(axis: int) -> Node:
    return slicer.mrmlScene.GetSingletonNode(_VIEW_BY_AXIS[axis], "vtkMRMLSliceNode")


def follow(volume: Node) -> None:
    """Put the view that is nearest in orientation on the plane of a one-slice volume. Zoom and pan are kept."""
    directions = np.empty((3, 3))
    volume.GetIJKToRASDirections(directions)
    normal = np.cross(directions[:, 0], directions[:, 1])
    view = _view(int(np.abs(normal).argmax()))
    if view is None or volume.GetImageData() is None:
        return
    viewNormal = [view.GetSliceToRAS().GetElement(row, 2) for row in range(3)]
    if abs(normal @ viewNormal) < (1 - 1e-7) * np.linalg.norm(normal):
        view.RotateToVolumePlane(volume)
    view.JumpSliceByOffsetting(*volume.GetOrigin())


def overlay(background: Node, values: Node) -> None:
    """Show a map of values in color, over a volume if there is one."""
    values.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLPETProceduralColorNodePET-Heat")
    show(background or values, values if background else None)
