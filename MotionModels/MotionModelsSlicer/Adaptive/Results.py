"""Brings the results of a finished run into the scene. They all lie on the resting reference."""

import json
from pathlib import Path

import slicer

from MotionModelsLib.errors import InputError
from MotionModelsLib.io.images import read_volume, write_image

from .. import Inputs, Nodes, Views
from ..Jobs import Note, Steps, inThread, runCommand
from ..Logic import absolute, scratchFolder
from ..Nodes import Node
from .Settings import RESULTS, Settings

RADIUS_SCALE_MM = 10.0


def loadResult(results: Path, kind: str, anatomy: Node) -> Steps[Node]:
    """Add one of :data:`RESULTS` to the scene, and show it. The radius map is shown over ``anatomy``."""
    if kind == "envelope":
        return (yield from _loadEnvelopes(results))
    node = yield from _loadVolume(results / f"{kind}.nrrd", RESULTS[kind])
    if kind == "radius95":
        node.GetDisplayNode().SetWindowLevelMinMax(0, RADIUS_SCALE_MM)
        Views.overlay(anatomy, node)
    else:
        Views.show(node)
    return node


def accumulate(results: Path, settings: Settings, anatomy: Node) -> Steps[Node]:
    """Add a volume that stood still in the room, as each part of the moving anatomy met it."""
    volume, read = settings.doseVolume, Inputs.volumeReader(settings.doseVolume)
    options = ["--combine", settings.combine, *["--gated"] * settings.gatedOnly]
    with scratchFolder() as scratch:
        source, target = Path(scratch, "volume.nrrd"), Path(scratch, "accumulated.nrrd")
        yield from inThread(lambda: write_image(read(), source))
        names = {source: volume.GetName()}
        printed = yield from runCommand("accumulate", results, source, "--out", target, *options, names=names)
        node = yield from _loadVolume(target, f"{volume.GetName()} accumulated")
    node.SetDescription(printed.strip().replace(str(target), node.GetName()))  # it says if any time was left out
    Views.overlay(anatomy, node)
    return node


def export(results: Path, settings: Settings, path: str | Path, overwrite: bool) -> Steps[Note]:
    """Write a run's motion to a file or folder, and say how many frames were written and left out."""
    options = ["--format", settings.exportFormat, *["--overwrite"] * overwrite]
    if frames := settings.exportFrames.strip():
        options.append(f"--frames={frames}")
    if settings.exportFormat == "dicom" and settings.dicomReferencePath:
        options.append(f"--dicom-reference={absolute(settings.dicomReferencePath)}")
    printed = yield from runCommand("export", results, "--out", absolute(path), *options)
    return Note(printed.strip())


def _loadVolume(path: Path, name: str) -> Steps[Node]:
    image = yield from inThread(read_volume, path)
    return Nodes.addVolume(slicer.mrmlScene, slicer.mrmlScene.GenerateUniqueName(name), image)


def _loadEnvelopes(results: Path) -> Steps[Node]:
    masks = []
    for target in json.loads((results / "summary.json").read_bytes())["targets"]:
        if "envelope" in target:
            mask = yield from inThread(read_volume, results / target["envelope"])
            masks.append((f"{target['label']} envelope", mask))
    if not masks:
        raise InputError("The last run followed no segment or model, so it has no envelope.")
    return Nodes.addSegmentation(slicer.mrmlScene, slicer.mrmlScene.GenerateUniqueName("Motion envelope"), masks, 1)
