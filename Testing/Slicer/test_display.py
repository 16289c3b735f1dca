"""Views and playback, fed with states directly."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
from scipy.spatial.transform import Rotation
from standin.driving import click, saveAndReopen
from standin.rendering import render

from MotionModelsLib.geometry import Grid, Image, PullField
from MotionModelsLib.workflows.engine import EngineState, Phase
from MotionModelsSlicer import ModelNodes, Nodes
from MotionModelsSlicer.Adaptive import Playback, Readings
from MotionModelsSlicer.Adaptive.Display import Display
from MotionModelsSlicer.Jobs import Job

BOX = Grid.around([[-40] * 3, [40] * 3], 10)


def state(frame, right_mm=0.0, turn_deg=0.0, status="ok"):
    """A sagittal slice whose brightness tells its frame, and a shift of as many mm."""
    axes = Rotation.from_euler("yz", [turn_deg] * 2, degrees=True).as_matrix() @ [[0, 0, 2], [4, 0, 0], [0, -4, 0]]
    grid = Grid((16, 16, 1), [right_mm, 0, 0] - axes @ [7.5, 7.5, 0], axes)
    return EngineState(
        *(Phase.RUNNING, "", status, 1.0),
        **{"frame": frame, "time_s": frame / 4, "slice": Image(grid, np.full(grid.shape, 100 + 40.0 * frame))},
        field=PullField(BOX, np.full((*BOX.shape, 3), frame, np.float32)),
        **{"labels": ("p",), "target_status": (status,), "positions": np.full((1, 3), -frame), "radii": np.ones(1)},
        trace=np.arange(frame + 1)[-50:, None] * [0.25, -1, 0],
    )


@pytest.fixture
def display(desktop, adaptive):
    logic = adaptive.logic
    logic.settings.targets = [Nodes.addPoints(desktop.scene, "points", ["p"], np.zeros((1, 3)))]
    return Display(
        logic.settings, logic.outputs, Nodes.addVolume(desktop.scene, "dark", Image(BOX, np.zeros(BOX.shape)))
    )


def brightness(desktop, volume):
    """The volume's value in the middle of the sagittal view, as drawn."""
    volume.GetDisplayNode().SetWindowLevelMinMax(0, 255)
    desktop.views["Yellow"].GetSliceCompositeNode().SetForegroundOpacity(1)
    return render(desktop, "Yellow", 32, field_mm=40, targets=False)[0]


@pytest.mark.parametrize("turn_deg", [0, 20])
def test_each_slice_is_visible_live_and_when_selected(desktop, adaptive, display, turn_deg, tmp_path):
    outputs, playback = adaptive.logic.outputs, Playback.Playback(10)
    for frame, right_mm in enumerate([0, 8, 16]):
        display.show(state(frame, right_mm, turn_deg))
        playback.keep(state(frame, right_mm, turn_deg))
        np.testing.assert_allclose(brightness(desktop, outputs.currentSlice), 100 + 40 * frame, atol=2)
    Job("", playback.publish(outputs)).wait()
    saveAndReopen(desktop, tmp_path / "scene.mrb")
    click(adaptive.ui.playback)
    for frame in (1, 0, 2):
        adaptive.ui.seeker.setSelectedItemNumber(frame)
        np.testing.assert_allclose(brightness(desktop, outputs.playedSlice), 100 + 40 * frame, atol=2)
        position = slicer.util.arrayFromMarkupsControlPoints(adaptive.logic.settings.targets[0], world=True)
        np.testing.assert_allclose(position, -frame, atol=0.02)


def test_views_stay_where_they_are_when_told_to(desktop, adaptive, display):
    click(adaptive.ui.followSlices)
    before = desktop.views["Yellow"].GetSliceOffset()
    display.show(state(0, 16))
    assert desktop.views["Yellow"].GetSliceOffset() == before


def test_frames_do_not_pile_up(desktop, adaptive, display):
    outputs, playback, sizes = adaptive.logic.outputs, Playback.Playback(20), set()
    template = state(0)
    for frame in range(3000):
        now = replace(template, frame=frame, time_s=frame / 4)
        display.show(now)
        display.catchUp()
        playback.keep(now)
        chain = outputs.transform.GetTransformFromParent()
        sizes.add((desktop.scene.GetNumberOfNodes(), outputs.trace.GetNumberOfRows(), chain.GetClassName()))
        if frame % 1000 == 999:
            Job("", playback.publish(outputs)).wait()
            assert outputs.browser.GetNumberOfItems() == 20
            assert outputs.browser.GetMasterSequenceNode().GetNthIndexValue(19) == f"{frame / 4:.3f}"
    assert len(sizes) == 2  # before and after the first recording


def test_the_recording_holds_only_trusted_frames_within_its_memory(adaptive, display, monkeypatch):
    monkeypatch.setattr(Playback, "MAX_BYTES", 3.5 * (state(0).field.vectors.nbytes + state(0).slice.array.nbytes))
    playback = Playback.Playback(100)
    for frame in range(8):
        playback.keep(state(frame, status="mismatch" if frame == 6 else "ok"))
    Job("", playback.publish(adaptive.logic.outputs)).wait()
    sequence = adaptive.logic.outputs.browser.GetMasterSequenceNode()
    assert [float(sequence.GetNthIndexValue(n)) * 4 for n in range(sequence.GetNumberOfDataNodes())] == [4, 5, 7]


def test_a_change_of_status_shows_at_once_and_before_the_transform_moves(adaptive, display):
    outputs, seen = adaptive.logic.outputs, []
    transform = outputs.transform
    transform.AddObserver(
        transform.TransformModifiedEvent, lambda *_: seen.append(transform.GetAttribute(Nodes.STATUS_ATTRIBUTE))
    )
    for frame, status in enumerate(["ok", "sudden-motion"]):
        display.show(state(frame, status=status))
        display.catchUp()
        assert [outputs.table.GetCellText(0, column) for column in (0, 1, 4)] == ["p", status, str(-frame)]
    assert seen == ["ok", "sudden-motion"]
    assert Readings.status(state(1, status="sudden-motion")) == ("Not trusted: sudden-motion", Readings.BAD)


@pytest.mark.parametrize("opened", ["before", "after"])
def test_a_scene_saved_during_a_run_reopens_at_rest(desktop, display, tmp_path, opened):
    display.show(replace(state(5), gate_open=True))
    display.catchUp()
    if opened == "after":  # Slicer makes a panel only when its module is first chosen
        desktop.quit()
    saveAndReopen(desktop, tmp_path / "scene.mrb")
    adaptive = slicer.util.getModuleWidget("AdaptiveMotion")
    transform, points = adaptive.logic.outputs.transform, adaptive.logic.settings.targets[0]
    assert points.GetParentTransformNode() is transform
    np.testing.assert_allclose(slicer.util.arrayFromMarkupsControlPoints(points, world=True), 0, atol=1e-6)
    assert [transform.GetAttribute(name) for name in (Nodes.STATUS_ATTRIBUTE, Nodes.GATE_ATTRIBUTE)] == [
        "stopped",
        "closed",
    ]
    assert adaptive.logic.outputs.table.GetCellText(0, 1) == "stopped"


def test_a_model_survives_saving_where_meshes_default_to_stl(desktop, tmp_path):
    default, content = slicer.vtkMRMLModelStorageNode(), np.random.default_rng(0).bytes(100_001)
    default.SetDefaultWriteFileExtension("stl")
    desktop.scene.AddDefaultNode(default)
    (tmp_path / "in").write_bytes(content)
    try:
        Job("", ModelNodes.embed(tmp_path / "in", "model")).wait()
        for _ in range(2):
            saveAndReopen(desktop, tmp_path / "scene.mrb")
    finally:
        default.SetDefaultWriteFileExtension("vtk")
    assert Job("", ModelNodes.extract(slicer.util.getNode("model"), tmp_path / "out")).wait().read_bytes() == content


def test_the_drift_alarm_and_an_unusual_reason_for_a_closed_gate_are_spelt_out():
    drifted = replace(state(1), drift_mm=3.46, drift_alarm=True, gate_open=False, gate_reason="sparse", duty_cycle=0.4)
    assert Readings.breathing(drifted) == "drift 3.5 mm: DRIFT ALARM"
    assert Readings.gate(drifted) == ("Gate closed (duty 40%): sparse", Readings.BAD)
