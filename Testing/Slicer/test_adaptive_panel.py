"""The real panel, clicked through, with the real engine in its child process."""

import csv
import shutil

import numpy as np
import pytest
import slicer
from standin.driving import PICTURES, checkExplained, choose, click, finish, jumpTo, photograph, saveAndReopen, until
from standin.rendering import render

from MotionModelsLib.geometry import Grid, Image
from MotionModelsLib.phantoms.scanner import ScanSettings, simulate
from MotionModelsLib.workflows.phantom import write_phantom
from MotionModelsSlicer import Inputs, Nodes, Views


def world(points):
    return slicer.util.arrayFromMarkupsControlPoints(points, world=True)


def read(node):
    return Inputs.volumeReader(node)()


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def waitForDeepBreath(panel, scan):
    """Let the run go on until it shows a trusted sagittal slice of a deep breath, and return that frame."""
    deep = np.percentile(scan.states[:, 0], 70)

    def shown():
        state = panel.logic.state
        fits = state and state.status == "ok" and abs(state.slice.grid.normal[0]) > 0.9
        return fits and scan.states[state.frame, 0] > deep

    until(panel, shown)
    return panel.logic.state.frame


def drawn(desktop, volume, image):
    """The correlation between a volume, as the sagittal view draws it, and a slice."""
    Views.show(volume)
    pixels, ras = render(desktop, "Yellow", 128, targets=False)
    inside = image.grid.contains(ras, -1.0)
    return np.corrcoef(pixels[inside][:, 0], image.sample(ras[inside]))[0, 1]


def drawnMarkup(desktop, transform, rest):
    """Where the coronal view draws a green markup that lies under the transform."""
    points = Nodes.addPoints(desktop.scene, "probe", [""], [rest])
    points.GetDisplayNode().SetSelectedColor(0, 1, 0)
    points.GetDisplayNode().SetPointLabelsVisibility(False)
    Nodes.placeUnder(points, transform)
    jumpTo(world(points)[0])
    pixels, ras = render(desktop, "Green", 400)
    desktop.scene.RemoveNode(points)
    return ras[pixels[..., 1] > pixels[..., 0] + 60.0].mean(0)


def test_every_control_is_explained_for_every_source(adaptive):
    reasons = {}
    for source in ("Scanner", "Folder", "Sequence", "Volume", "phantom"):
        choose(adaptive.ui.source, source)
        checkExplained(adaptive)
        reasons[source] = adaptive.ui.startButton.toolTip.partition("Unavailable: ")[2]
    assert [source for source, reason in reasons.items() if reason] == ["Folder", "Sequence", "Volume"]


def test_settings_live_in_the_scene(desktop, adaptive, scan, tmp_path):
    ui, volume = adaptive.ui, Nodes.addVolume(desktop.scene, "plan", scan.anatomy)
    points = Nodes.addPoints(desktop.scene, "points", ["a"], np.zeros((1, 3)))
    ui.targets.setCheckState(points, 2)
    assert "that they were drawn on" in ui.startButton.toolTip
    ui.reference.setCurrentNode(volume)
    ui.gateTargets.text, ui.port.value, ui.gateMarginMm.value = 'a; "b" <ü> %20', 4711, 2.5
    choose(ui.method, "Baumgartner")
    assert desktop.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    desktop.scene.Clear()
    assert (ui.port.value, ui.gateTargets.text, ui.reference.currentNode()) == (18944, "", None)
    assert desktop.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), False)
    assert (ui.gateTargets.text, ui.port.value, ui.gateMarginMm.value) == ('a; "b" <ü> %20', 4711, 2.5)
    assert [node.GetName() for node in (ui.reference.currentNode(), *ui.targets.checkedNodes())] == ["plan", "points"]
    assert adaptive.logic.settings.method == "manifold"
    with pytest.raises(AttributeError):
        adaptive.logic.settings.gateMargin = 3


def test_a_whole_session_on_the_phantom(desktop, adaptive, tmp_path):
    ui, logic, outputs = adaptive.ui, adaptive.logic, adaptive.logic.outputs
    scan = simulate(ScanSettings.small(frames=20_000))
    logic.settings.speed, logic.settings.aheadMs = 0.0, 200
    logic.startPhantom(small=True, frames=20_000)
    until(adaptive, lambda: outputs.transform)
    moves, frames = [], set()
    outputs.transform.AddObserver(outputs.transform.TransformModifiedEvent, lambda *_: moves.append(logic.state.frame))
    until(adaptive, lambda: frames.add(logic.state.frame if logic.state.field else None) or len(frames) > 40)
    assert moves == sorted(frames - {None})  # one event for each estimate shown, and no other

    frame = waitForDeepBreath(adaptive, scan)
    image, landmarks = scan[frame].image, logic.settings.targets[1]
    np.testing.assert_array_equal(read(outputs.currentSlice).array, image.array)
    np.testing.assert_allclose(world(landmarks), logic.state.positions[:-1], atol=0.3)
    centre, *truth = scan.true_motion(frame).move(scan.points)
    assert np.linalg.norm(world(landmarks) - truth) < np.linalg.norm(scan.points[1:] - truth) / 2
    still = Nodes.addVolume(desktop.scene, "still", scan.anatomy)
    assert 1 - drawn(desktop, outputs.anatomy, image) < 0.7 * (1 - drawn(desktop, still, image))
    np.testing.assert_allclose(drawnMarkup(desktop, outputs.transform, scan.points[0]), centre, atol=2)
    checkExplained(adaptive)

    click(ui.frozen)
    click(ui.pauseButton)
    until(adaptive, lambda: ui.statusLabel.text == "Paused" and not logic.state.learning)
    assert ui.gateLabel.text.startswith("Gate closed (duty")
    assert outputs.transform.GetAttribute(Nodes.GATE_ATTRIBUTE) == "closed"
    checkExplained(adaptive)
    click(ui.resumeButton)
    until(adaptive, lambda: ui.statusLabel.text == "Tracking, frozen")
    assert "skipped" in ui.slicesLabel.text and "s old" in ui.latencyLabel.text and "period" in ui.breathingLabel.text
    assert outputs.table.GetColumnName(8) == "Forecast S (mm)"
    assert desktop.plotView.GetPlotChartNode() is outputs.chart
    assert np.ptp(slicer.util.arrayFromTableColumn(outputs.trace, "Breathing (mm)")) > 3

    click(ui.stopButton)
    summary = finish(adaptive)
    assert 0 < summary["gate"]["duty_cycle"] < 1 and summary["gate"]["targets"] == ["tumour"]
    np.testing.assert_allclose(world(landmarks), scan.points[1:], atol=1e-3)  # at rest again
    assert outputs.table.GetCellText(0, 1) == outputs.transform.GetAttribute(Nodes.STATUS_ATTRIBUTE) == "stopped"
    checkExplained(adaptive)
    checkResults(desktop, adaptive, scan)
    checkFiles(desktop, adaptive, tmp_path)
    checkResuming(desktop, adaptive, tmp_path)
    assert desktop.user.messages == []


def checkResults(desktop, panel, scan):
    loaded = {}
    for name in ("Motion-compensated", "Mid-position", "radius", "envelope"):
        choose(panel.ui.result, name)
        click(panel.ui.loadResultButton)
        loaded[name] = finish(panel)
    inner = scan.reference[2].grid.points()[0, 15:-15, 15:-15].reshape(-1, 3)
    likeness = [
        np.corrcoef(read(loaded[name]).sample(inner), scan.reference[2].sample(inner))[0, 1]
        for name in ("Motion-compensated", "Mid-position")
    ]
    assert likeness[0] > max(likeness[1], 0.9)
    assert 0.1 < read(loaded["radius"]).sample(scan.points[0]) < 8
    (envelope,) = Inputs.structuresReader(loaded["envelope"])()
    assert envelope.label == "tumour envelope"
    path = np.array([scan.true_motion(n).move(scan.points[0]) for n in range(60, min(panel.logic.state.frame, 2000))])
    assert envelope.mask.sample(path, 0).mean() > 0.9

    # In a dose that equals the S coordinate, tissue gathers its own mean height.
    room = Grid.around(scan.anatomy.grid.corners(), 8)
    panel.ui.doseVolume.setCurrentNode(Nodes.addVolume(desktop.scene, "dose", Image(room, room.points()[..., 2])))
    click(panel.ui.accumulateButton)
    gathered = read(finish(panel)).sample(scan.points[0])
    assert abs(gathered - path[:, 2].mean()) < 0.5 * abs(scan.points[0, 2] - path[:, 2].mean())
    assert "into dose accumulated" in panel.ui.noteLabel.text


def checkFiles(desktop, panel, folder):
    click(panel.ui.openReportButton)
    assert desktop.user.opened[0].endswith("report.html")
    desktop.user.paths = [folder / "saved.mmodel", folder / "motion.seq.nrrd"]
    click(panel.ui.saveModelButton)
    finish(panel)
    assert (folder / "saved.mmodel").read_bytes() == panel.logic.report().with_name("model.mmodel").read_bytes()
    trusted = [row["frame"] for row in rows(panel.logic.report().with_name("frames.csv")) if row["status"] == "ok"]
    panel.ui.exportFrames.text = f"{trusted[0]}:{int(trusted[2]) + 1}"
    click(panel.ui.exportButton)
    finish(panel)
    assert panel.ui.noteLabel.text.startswith("Wrote ")
    sequence, storage = slicer.vtkMRMLSequenceNode(), slicer.vtkMRMLTransformSequenceStorageNode()
    storage.SetFileName(str(folder / "motion.seq.nrrd"))
    assert storage.ReadData(sequence) and sequence.GetNumberOfDataNodes() >= 3


def checkResuming(desktop, panel, folder):
    """The scene alone, without the folder of its run, gives estimates without calibrating."""
    shutil.rmtree(folder / "MotionModels")
    saveAndReopen(desktop, folder / "scene.mrb")
    assert panel.ui.model.currentNode().GetName() == "Learnt motion model"
    checkExplained(panel)
    statuses = set()
    click(panel.ui.startButton)

    def tracking():
        if (state := panel.logic.state) and state.frame >= 0:
            statuses.add(state.status)
        return "ok" in statuses

    until(panel, tracking)
    assert "calibrating" not in statuses


def test_files_are_inspected_and_a_bad_reference_is_reported(desktop, adaptive, scan, tmp_path):
    ui = adaptive.ui
    write_phantom(ScanSettings.small(frames=14), tmp_path / "scan")
    choose(ui.source, "Folder")
    ui.slicesPath.currentPath = str(tmp_path / "scan" / "slices")
    click(ui.inspectButton)
    finish(adaptive)
    assert ui.inspection.visible and "times.csv" in ui.inspection.plainText

    grid = scan.anatomy.grid
    far = Image(Grid(grid.size, grid.origin + 2000, grid.axes), scan.anatomy.array)
    ui.reference.setCurrentNode(Nodes.addVolume(desktop.scene, "elsewhere", far))
    click(ui.startButton)
    with pytest.raises(ValueError, match="overlap"):
        finish(adaptive)
    assert desktop.user.messages == [ui.errorLabel.text] and ui.startButton.enabled


@pytest.mark.skipif(not PICTURES, reason="set MOTIONMODELS_PICTURES to the folder for the manual's pictures")
def test_pictures(desktop, adaptive):
    scan, logic = simulate(ScanSettings()), adaptive.logic
    click(adaptive.ui.startPhantomButton)
    until(adaptive, lambda: logic.state and logic.state.frame > 200)
    tumour = scan.points[0]
    until(
        adaptive,
        lambda: (
            logic.state.status == "ok"
            and abs(logic.state.slice.grid.centre[0] - tumour[0]) < 4.5
            and scan.states[logic.state.frame, 0] > 3
        ),
    )
    adaptive._showState()
    for timer in (logic.job._timer, adaptive._timer):  # hold this moment
        timer.stop()
    logic.outputs.transform.CreateDefaultDisplayNodes()
    arrows = logic.outputs.transform.GetDisplayNode()
    arrows.SetVisibility(True)
    arrows.SetVisibility2D(True)
    arrows.SetViewNodeIDs([desktop.views["Green"].GetSliceNode().GetID()])
    arrows.SetGlyphSpacingMm(22)
    arrows.SetGlyphScalePercent(150)
    jumpTo(logic.state.positions[-1])
    Views.follow(logic.outputs.currentSlice)
    photograph(desktop, adaptive, "overview", field_mm=330, chart=logic.outputs.chart)

    arrows.SetVisibility(False)
    logic.job._timer.start(0)
    logic.stop()
    finish(adaptive)
    for result in ("envelope", "radius"):
        choose(adaptive.ui.result, result)
        click(adaptive.ui.loadResultButton)
        finish(adaptive)
    adaptive.ui.gateSection.collapsed = False
    adaptive.ui.sourceSection.collapsed = adaptive.ui.referenceSection.collapsed = True
    jumpTo(tumour)
    photograph(desktop, adaptive, "adaptive-motion-results", field_mm=330, views=["Green"])
