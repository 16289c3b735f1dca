"""Writes a playable Slicer scene with MRML alone, so that the command line can do it through ``slicer-core``."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer

from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Array, Image, PullField

from . import Nodes

if TYPE_CHECKING:
    from MotionModelsLib.io.targets import Points, Structure

VIEWS = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"}


class StandaloneScene:
    """An MRML scene outside the application, with the logic that volumes, targets and sequences need."""

    def __init__(self, cache: Path) -> None:
        self.scene = slicer.vtkMRMLScene()
        cacheManager, ioManager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cacheManager.SetRemoteCacheDirectory(str(cache))  # where bundles are packed and unpacked
        ioManager.SetCacheManager(cacheManager)
        self.scene.SetDataIOManager(ioManager)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene)
        self.application = slicer.vtkSlicerApplicationLogic()
        self.application.SetMRMLScene(self.scene)
        self.application.GetColorLogic().SetMRMLScene(self.scene)
        self.application.GetColorLogic().AddDefaultColorNodes()
        self.logics = {
            "Volumes": slicer.vtkSlicerVolumesLogic(),
            "Markups": slicer.vtkSlicerMarkupsLogic(),
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
            "Sequences": slicer.vtkSlicerSequencesLogic(),
        }
        for name, logic in self.logics.items():
            logic.SetMRMLApplicationLogic(self.application)
            logic.SetMRMLScene(self.scene)
            self.application.SetModuleLogic(name, logic)

    def addView(self, name: str) -> Any:
        """The logic of one of Slicer's three slice views."""
        view = slicer.vtkMRMLSliceLogic()
        view.SetMRMLApplicationLogic(self.application)
        view.SetMRMLScene(self.scene)
        view.AddSliceNode(name).SetOrientation(VIEWS[name])
        view.ResizeSliceNode(512, 512)
        return view


def writeScene(
    path: str | os.PathLike[str],
    reference: Image,
    points: "Points | None",
    times_s: Sequence[float] | Array,
    fields: Sequence[PullField],
    structures: Sequence["Structure"] = (),
) -> None:
    """Write an ``.mrb`` in which the reference and its targets breathe when the sequence browser plays.

    There is one field for each time, all on one grid. A failure leaves any earlier file at ``path`` as it was.
    """
    path = Path(path).resolve()
    if len(fields) == 0 or len(fields) != len(times_s):
        raise InputError(f"{path}: a scene needs one field for each time; got {len(fields)} and {len(times_s)}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".scene-") as folder:
        host = StandaloneScene(Path(folder))
        scene = host.scene
        sequence, motion = (
            Nodes.addSequence(scene, "Motion sequence"),
            Nodes.addMotion(scene, "Motion", Nodes.PLAYED_MOTION),
        )
        for time_s, field in zip(times_s, fields, strict=True):
            Nodes.appendField(sequence, time_s, field)
        Nodes.addBrowser(scene, "Breathing", [(sequence, motion)])
        volume = Nodes.addVolume(scene, "Reference", reference)
        moving, focus = [volume], reference.grid.centre
        if points is not None and len(points.labels):
            moving.append(Nodes.addPoints(scene, "Targets", points.labels, points.ras))
            focus = points.ras[0]
        if structures:
            moving.append(Nodes.addSegmentation(scene, "Structures", [(s.label, s.mask) for s in structures]))
        for view in [host.addView(name) for name in VIEWS]:
            view.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
            view.FitSliceToAll()
            view.GetSliceNode().JumpSliceByOffsetting(*focus)
        for node in moving:
            Nodes.placeUnder(node, motion)
        bundle = Path(folder) / "MotionModels.mrb"
        if not scene.WriteToMRB(str(bundle)):
            raise OSError(f"{path}: the scene could not be written")
        bundle.replace(path)
