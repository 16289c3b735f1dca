"""Turns the panel's settings and nodes into the files and options that the engine takes."""

from pathlib import Path

import slicer

from MotionModelsLib.io.images import write_image
from MotionModelsLib.io.targets import Structure, write_points, write_structures
from MotionModelsLib.phantoms.scanner import ScanSettings, simulate
from MotionModelsLib.workflows.options import TrackingOptions

from .. import Inputs, ModelNodes, Nodes
from ..Jobs import Pause, Steps, inThread
from ..Logic import absolute
from ..Nodes import Node
from .Settings import Settings


def addPhantom(settings: Settings) -> Steps[Node]:
    """Add the phantom's planning volume and targets to the scene, choose them, and return the volume."""
    changes = dict(settings.phantom)
    scanSettings = (ScanSettings.small if changes.pop("small", False) else ScanSettings)(**changes)
    scan = yield from inThread(simulate, scanSettings)
    anatomy, tumour = yield from inThread(lambda: (scan.anatomy, scan.structures["tumour"]))
    volume = Nodes.addVolume(slicer.mrmlScene, "Phantom", anatomy)
    yield Pause()
    points = Nodes.addPoints(slicer.mrmlScene, "Phantom landmarks", scan.labels[1:], scan.points[1:])
    points.GetDisplayNode().SetPointLabelsVisibility(False)
    yield Pause()
    settings.targets = [Nodes.addSegmentation(slicer.mrmlScene, "Phantom tumour", [("tumour", tumour)]), points]
    settings.gateTargets = "tumour"
    return volume


def _reference(settings: Settings, folder: Path) -> Steps[Path | None]:
    if settings.reference is None:
        return absolute(settings.referencePath) if settings.referencePath else None
    read, path = Inputs.volumeReader(settings.reference), folder / "reference.nrrd"
    yield from inThread(lambda: write_image(read(), path))
    return path


def _prior(settings: Settings, folder: Path) -> Steps[Path | None]:
    if settings.model:
        return (yield from ModelNodes.extract(settings.model, folder / "prior.mmodel"))
    return absolute(settings.modelPath) if settings.modelPath else None


def _targets(nodes: list[Node], folder: Path) -> Steps[tuple[Path | None, Path | None]]:
    points = Inputs.readPoints([node for node in nodes if node.IsA("vtkMRMLMarkupsNode")])
    taken = dict.fromkeys(points.labels)
    structures = []
    for node in nodes:
        if not node.IsA("vtkMRMLMarkupsNode"):
            for structure in (yield from inThread(Inputs.structuresReader(node))):
                structures.append(Structure(Inputs.uniqueLabel(structure.label, taken), structure.mask))
                taken[structures[-1].label] = None
    pointsPath, structuresPath = folder / "points.csv", folder / "structures"
    if points.labels:
        yield from inThread(write_points, points, pointsPath)
    if structures:
        yield from inThread(write_structures, structures, structuresPath)
    return pointsPath if points.labels else None, structuresPath if structures else None


def trackingOptions(settings: Settings, folder: Path) -> Steps[TrackingOptions]:
    """Write the chosen nodes into a new ``folder``, and return the options that name the files."""
    folder.mkdir()
    points, structures = yield from _targets(settings.targets, folder)
    prior = yield from _prior(settings, folder)
    return TrackingOptions(
        reference=(yield from _reference(settings, folder)),
        prior=prior,
        points=points,
        structures=structures,
        on_reference=prior is not None,
        method=settings.method,
        adapt=not settings.frozen,
        ahead_ms=settings.aheadMs or None,
        gate=tuple(label.strip() for label in settings.gateTargets.split(";") if label.strip()),
        gate_margin_mm=settings.gateMarginMm,
        gate_share=settings.gatePercentOutside / 100,
        drift_alarm_mm=settings.driftAlarmMm,
    )
