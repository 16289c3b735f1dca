"""The steps of PopulationMotion's actions. Unlike the logic and the panel, these need the engine's packages."""

from pathlib import Path

import numpy as np
import slicer

from MotionModelsLib.io.images import read_volume, write_image
from MotionModelsLib.io.targets import read_points
from MotionModelsLib.population.model import SurrogateModel, load_model
from MotionModelsLib.population.population import load_population

from .. import Inputs, ModelNodes, Nodes, Views
from ..Jobs import Pause, Steps, inThread, runCommand
from ..Logic import absolute, newFolder, scratchFolder
from ..Nodes import Node
from .Settings import Outputs, Settings

BREATH_S, BREATH_FRAMES = 4.0, 20
_PROGRESS = ("--progress", "json")


def _signal(settings: Settings) -> list[str]:
    units = [] if settings.surrogateUnits == "mm" else [f"--units={settings.surrogateUnits}"]
    return [*units, *["--inhale-high"] * settings.inhaleHigh]


def addExample(settings: Settings, subjects: int, dynamics: int, parent: str) -> Steps[None]:
    """Simulate a cohort and a new patient, add the patient to the scene, and choose them all."""
    folder = newFolder(parent, "example")
    size = (f"--subjects={subjects}", f"--dynamics={dynamics}")
    yield from runCommand("population", "example", folder, *size, *_PROGRESS)
    image = yield from inThread(read_volume, folder / "new" / "static.nii.gz")
    points = read_points(folder / "new" / "points.csv")
    settings.surrogateUnits, settings.inhaleHigh = "mm", False
    settings.cohortPath, settings.populationPath = folder / "cohort", folder / "example.mmpop"
    settings.volume = Nodes.addVolume(slicer.mrmlScene, "Example patient", image)
    yield Pause()
    settings.targets = [Nodes.addPoints(slicer.mrmlScene, "Example landmarks", points.labels, points.ras)]
    settings.targets[0].GetDisplayNode().SetPointLabelsVisibility(False)


def build(settings: Settings, overwrite: bool) -> Steps[None]:
    """Build the population file from the cohort."""
    paths = (absolute(settings.cohortPath), "--out", absolute(settings.populationPath))
    yield from runCommand("population", "build", *paths, *_signal(settings), *_PROGRESS, *["--overwrite"] * overwrite)


def showAtlas(settings: Settings) -> Steps[Node]:
    """Add the population's atlas to the scene."""
    population = yield from inThread(load_population, absolute(settings.populationPath))
    node = Nodes.addVolume(slicer.mrmlScene, f"Atlas of {len(population)} subjects", population.atlas)
    Views.show(node, fit=True)
    return node


def personalise(settings: Settings, outputs: Outputs) -> Steps[SurrogateModel]:
    """Make a model for the chosen volume, and show it."""
    volume, read = settings.volume, Inputs.volumeReader(settings.volume)
    with scratchFolder() as scratch:
        image, model = Path(scratch, "volume.nrrd"), Path(scratch, "model.mmodel")
        yield from inThread(lambda: write_image(read(), image))
        arguments = (absolute(settings.populationPath), image, "--out", model, "--method", settings.method)
        yield from runCommand("population", "personalise", *arguments, *_PROGRESS, names={image: volume.GetName()})
        return (yield from adopt(model, outputs, volume))


def fit(settings: Settings, outputs: Outputs) -> Steps[SurrogateModel]:
    """Make a model from one subject's own dynamic images, and show it."""
    with scratchFolder() as scratch:
        model = Path(scratch, "model.mmodel")
        yield from runCommand("fit", absolute(settings.subjectPath), "--out", model, *_signal(settings), *_PROGRESS)
        return (yield from adopt(model, outputs))


def adopt(path: Path, outputs: Outputs, anatomy: Node = None) -> Steps[SurrogateModel]:
    """Make a model file the scene's model. Without ``anatomy``, the model's own reference is added as a volume."""
    scene = slicer.mrmlScene
    model = yield from inThread(load_model, path)
    # Always a new node, because AdaptiveMotion may be starting from the last one.
    node = yield from ModelNodes.embed(path, scene.GenerateUniqueName(f"Motion model ({model.provenance.method})"))
    if outputs.browser:
        Nodes.removeBrowser(outputs.browser)
    if outputs.frequency:
        scene.RemoveNode(outputs.frequency)
    if outputs.anatomy and Nodes.motionAbove(outputs.anatomy) is outputs.transform:
        Nodes.placeUnder(outputs.anatomy, None)
    outputs.model, outputs.depthPercent = node, 0
    outputs.anatomy = anatomy or Nodes.addVolume(scene, scene.GenerateUniqueName("Model reference"), model.reference)
    outputs.transform = outputs.transform or Nodes.addMotion(scene, "Predicted motion")
    if model.provenance.frequency is not None:
        outputs.frequency = Nodes.addVolume(scene, "Frequency map", model.provenance.frequency)
        outputs.frequency.GetDisplayNode().SetWindowLevelMinMax(0, 1)
        outputs.frequency.GetDisplayNode().SetThreshold(0.15, 2)
        outputs.frequency.GetDisplayNode().ApplyThresholdOn()
    outputs.neighbours = outputs.neighbours or scene.AddNewNodeByClass("vtkMRMLTableNode", "Neighbours")
    numbers, weights = np.reshape(model.provenance.neighbours, (-1, 2)).T
    Nodes.setColumns(outputs.neighbours, {"Subject": numbers, "Weight": weights})
    Views.show(outputs.anatomy, fit=True)
    return model


def restore(node: Node) -> Steps[SurrogateModel]:
    """The model that a scene holds."""
    with scratchFolder() as scratch:
        path = yield from ModelNodes.extract(node, Path(scratch, "model.mmodel"))
        return (yield from inThread(load_model, path))


def makeBreath(model: SurrogateModel, outputs: Outputs) -> Steps[None]:
    """Replace the scene's sequence of one ordinary breath, which starts at exhale and can be looped."""
    scene = slicer.mrmlScene
    if outputs.browser:
        Nodes.removeBrowser(outputs.browser)
    outputs.playedTransform = outputs.playedTransform or Nodes.addMotion(scene, "Played breath", Nodes.PLAYED_MOTION)
    sequence = Nodes.addSequence(scene, "One breath")
    for phase in np.arange(BREATH_FRAMES) / BREATH_FRAMES:
        yield Pause(0, share=float(phase))
        Nodes.appendField(
            sequence, phase * BREATH_S, model.motion(-model.range_mm * np.sin(np.pi * phase) ** 2).field()
        )
    outputs.browser = Nodes.addBrowser(scene, "PopulationMotion breath", [(sequence, outputs.playedTransform)])
