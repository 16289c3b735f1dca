"""The real panel, clicked through, with the real commands in child processes."""

import functools
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
import slicer
from standin.driving import PICTURES, checkExplained, choose, click, finish, jumpTo, photograph, saveAndReopen, until

from MotionModelsLib import population as library
from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Frame, Image
from MotionModelsLib.phantoms.cohort import simulate_subject
from MotionModelsSlicer import Nodes
from MotionModelsSlicer.Population.Settings import METHODS, Settings


def world(panel):
    return slicer.util.arrayFromMarkupsControlPoints(panel.logic.settings.targets[0], world=True)


def test_the_panel_offers_the_methods_of_the_library(population):
    assert (tuple(METHODS), vars(Settings)["method"].default) == (library.METHODS, library.METHODS[0])
    checkExplained(population)
    assert [name for name, w in vars(population.ui).items() if name.endswith("Button") and w.enabled] == [
        name for name in vars(population.ui) if name in ("runExampleButton", "openModelButton")
    ]


def test_a_whole_session_on_the_example(desktop, population, tmp_path, monkeypatch):
    ui, logic, patient = population.ui, population.logic, simulate_subject(0, dynamics=6)
    monkeypatch.setattr(logic, "runExample", functools.partial(logic.runExample, subjects=6, dynamics=4))
    click(ui.runExampleButton)
    until(population, lambda: ui.progressLabel.text.startswith("The example: ") and ui.progressBar.value > 0)
    checkExplained(population)
    model = finish(population)
    assert "Nearest subjects" in ui.summaryLabel.text
    subjects = slicer.util.arrayFromTableColumn(logic.outputs.neighbours, "Subject")
    assert subjects.tolist() == [number for number, _ in model.provenance.neighbours]

    moves, transform = [], logic.outputs.transform
    transform.AddObserver(transform.TransformModifiedEvent, lambda *_: moves.append(ui.depth.value))
    for percent in (40, 150, 100):
        ui.depth.value = percent
        expected = model.motion(-model.range_mm * percent / 100).move(patient.points)
        np.testing.assert_allclose(world(population), expected, atol=0.1)
        assert ("extrapolated" in ui.depthLabel.text) == model.extrapolates(-model.range_mm * percent / 100)
    assert moves == [40, 150, 100]
    inhaled = world(population)

    click(ui.makeBreathButton)
    finish(population)
    np.testing.assert_allclose(world(population), patient.points, atol=0.05)
    ui.seeker.setSelectedItemNumber(10)
    np.testing.assert_allclose(world(population), inhaled, atol=0.05)

    # The volume is now shown at inhale. The next model must still be made from it at rest.
    choose(ui.method, "PERNAF)")
    click(ui.personaliseButton)
    forest = finish(population)
    assert forest.provenance.method == "naf" and logic.outputs.browser is None
    np.testing.assert_allclose(forest.reference.sample(patient.points), patient.static.sample(patient.points), atol=2)
    click(ui.showFrequency)
    assert desktop.views["Red"].GetForegroundLayer().GetVolumeNode() is logic.outputs.frequency
    click(ui.showAtlasButton)
    assert finish(population).GetName() == "Atlas of 6 subjects"
    checkExplained(population)
    checkRefusals(desktop, population, patient)
    checkSaving(desktop, population, tmp_path)
    checkHandOver(desktop, population, patient)


def checkRefusals(desktop, panel, patient):
    volume, model = panel.logic.settings.volume, panel.logic.model
    noise = Image(patient.static.grid, np.random.default_rng(0).random(patient.static.grid.shape, np.float32))
    panel.ui.volume.setCurrentNode(Nodes.addVolume(desktop.scene, "<b>noise</b>", noise))
    click(panel.ui.personaliseButton)
    with pytest.raises(InputError, match=r"^<b>noise</b>: "):
        finish(panel)
    assert panel.logic.model is model
    panel.ui.volume.setCurrentNode(volume)
    desktop.user.agrees, before = False, panel.logic.job
    click(panel.ui.buildButton)
    assert "Replace it?" in desktop.user.messages[-1] and panel.logic.job is before


def checkSaving(desktop, panel, folder):
    panel.ui.depth.value = 70
    before, desktop.user.paths = world(panel), [folder / "patient.mmodel"] * 2
    click(panel.ui.saveModelButton)
    finish(panel)
    shutil.rmtree(folder / "MotionModels")
    saveAndReopen(desktop, folder / "scene.mrb")
    finish(panel)
    assert panel.ui.depth.value == 70
    for percent in (0, 70):
        panel.ui.depth.value = percent
    np.testing.assert_allclose(world(panel), before, atol=0.02)
    click(panel.ui.openModelButton)
    assert finish(panel).provenance.method == "naf"
    panel.ui.depth.value = 70
    np.testing.assert_allclose(world(panel), before, atol=0.02)


def checkHandOver(desktop, panel, patient):
    """With the personalised model, AdaptiveMotion needs no calibration."""
    click(panel.ui.handOverButton)
    assert desktop.user.module == "AdaptiveMotion"
    adaptive = slicer.util.getModuleWidget("AdaptiveMotion")
    assert adaptive.ui.model.currentNode() is panel.logic.outputs.model
    sequence = Nodes.addSequence(desktop.scene, "slices")
    for n, dynamic in enumerate(patient.dynamics * 50):
        frame = Frame(dynamic.planes()[dynamic.grid.size[2] // 2], 0.9 * n)
        Nodes.appendImage(sequence, frame.time_s, frame.image)
    choose(adaptive.ui.source, "Sequence")
    adaptive.ui.sequence.setCurrentNode(sequence)
    click(adaptive.ui.startButton)
    until(adaptive, lambda: adaptive.logic.state and adaptive.logic.state.frame >= 0)
    assert adaptive.logic.state.field is not None
    panel.enter()
    assert "AdaptiveMotion is moving" in panel.ui.depth.toolTip


def test_a_fit_can_be_cancelled_and_run_again(desktop, population, tmp_path):
    from MotionModelsLib.workflows.population import write_subject

    patient, me = simulate_subject(0, dynamics=5), psutil.Process()
    write_subject(patient, tmp_path / "subject")
    population.ui.subjectPath.currentPath, others = str(tmp_path / "subject"), set(me.children())
    click(population.ui.fitButton)
    until(population, lambda: set(me.children()) - others)
    click(population.ui.cancelButton)
    assert set(me.children()) <= others and population.logic.model is None and desktop.user.messages == []
    population.ui.targets.setCheckState(Nodes.addPoints(desktop.scene, "points", [""] * 50, patient.points), 2)
    click(population.ui.fitButton)
    model = finish(population)
    population.logic.breathe(round(100 * np.ptp(patient.surrogate) / model.range_mm))
    assert np.linalg.norm(world(population) - patient.tracks[patient.surrogate.argmin()], axis=-1).mean() < 1.5


def test_the_self_test(desktop):
    desktop.module("PopulationMotion").instance.runTest()


@pytest.mark.skipif(not PICTURES, reason="set MOTIONMODELS_PICTURES to the folder for the manual's pictures")
def test_pictures(desktop, population):
    click(population.ui.runExampleButton)
    finish(population)
    for path in (population.ui.populationPath, population.ui.cohortPath):
        path.currentPath = Path(path.currentPath).name
    click(population.ui.showFrequency)
    population.ui.depth.value = 100
    jumpTo(world(population).mean(0))
    photograph(desktop, population, "population-motion", field_mm=190)
