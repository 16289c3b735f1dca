"""Slices from a scanner and from scene nodes, and runs that are cut short."""

import socket

import numpy as np
import psutil
import pyigtl
import pytest
import slicer
from standin.driving import checkExplained, choose, click, finish, until

from MotionModelsLib.errors import InputError
from MotionModelsLib.io.slices import read_slices
from MotionModelsLib.phantoms.scanner import ScanSettings, simulate
from MotionModelsSlicer import Inputs, Nodes


def recording(panel):
    return read_slices(panel.logic.engine.out / "recording")


def listenAndSend(panel, frames):
    """Start listening, send slices as a scanner would, and return the open connection and its port."""
    panel.logic.settings.listen, panel.logic.settings.port = True, 0  # any free port
    click(panel.ui.startButton)
    until(panel, lambda: panel.logic.state and panel.logic.state.port)
    port = panel.logic.state.port
    connection = socket.create_connection(("127.0.0.1", port))
    for frame in frames:
        matrix = frame.image.grid.matrix
        message = pyigtl.ImageMessage(frame.image.array, matrix, "ras", 100 + frame.time_s, "Scanner")
        connection.sendall(message.pack())
    until(panel, lambda: panel.logic.state.frame == len(frames) - 1)
    return connection, port


def test_closing_the_scene_and_quitting_leave_nothing_behind(desktop, adaptive, scan):
    for leave in (desktop.scene.Clear, desktop.quit):
        adaptive.logic.settings.send, adaptive.logic.settings.sendPort = True, 0
        connection, port = listenAndSend(adaptive, [scan[n] for n in range(3)])
        engine = adaptive.logic.engine
        assert Inputs.volumeReader(adaptive.logic.outputs.currentSlice)().grid.matches(scan[2].image.grid, 0.01)
        ports = port, engine.state.results_port
        with connection, socket.create_connection(("127.0.0.1", ports[1]), 600) as controller:
            assert controller.recv(58)[2:].startswith(b"STATUS")
            leave()
            assert not psutil.pid_exists(engine.pid)
        for freed in ports:
            socket.create_server(("127.0.0.1", freed)).close()
        assert len(read_slices(engine.out / "recording")) == 3
        assert not adaptive.logic.busy
    assert desktop.user.messages == []


def test_a_dead_child_is_reported_with_its_recording(desktop, adaptive, scan):
    connection, _ = listenAndSend(adaptive, [scan[n] for n in range(5)])
    with connection, pytest.raises(InputError, match="ended unexpectedly"):
        psutil.Process(adaptive.logic.engine.pid).kill()
        finish(adaptive)
    assert str(adaptive.logic.engine.out / "recording") in desktop.user.messages[0]
    np.testing.assert_array_equal(recording(adaptive)[4].image.array, scan[4].image.array)
    assert adaptive.ui.statusLabel.text == "Stopped" and adaptive.ui.startButton.enabled
    checkExplained(adaptive)


def test_a_volume_node_is_read_after_each_whole_update(desktop, adaptive, scan):
    node = Nodes.addVolume(desktop.scene, "igtl", scan[9].image)
    choose(adaptive.ui.source, "Volume")
    adaptive.ui.streamedVolume.setCurrentNode(node)
    click(adaptive.ui.startButton)
    until(adaptive, lambda: adaptive.ui.statusLabel.text == "Waiting for slices")
    for n in range(4):  # the same buffer, as in SlicerOpenIGTLink, and the position only after the first event
        slicer.util.arrayFromVolume(node)[:] = scan[n].image.array
        slicer.util.arrayFromVolumeModified(node)
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(scan[n].image.grid.matrix))
        until(adaptive, lambda n=n: adaptive.logic.state.frame == n)
    adaptive.logic.cancel()
    assert len(recording(adaptive)) == 4
    for frame, sent in zip(recording(adaptive), scan, strict=False):
        assert frame.image.grid.matches(sent.image.grid)
        np.testing.assert_array_equal(frame.image.array, sent.image.array)


def test_a_sequence_without_a_reference_then_targets_on_the_learnt_one(desktop, adaptive):
    scan, logic = simulate(ScanSettings.small(frames=110)), adaptive.logic
    sequence = Nodes.addSequence(desktop.scene, "cine")
    for frame in scan:
        Nodes.appendImage(sequence, frame.time_s * 1000, frame.image)
    choose(adaptive.ui.source, "Sequence")
    adaptive.ui.sequence.setCurrentNode(sequence)
    sequence.SetIndexUnit("frame")
    with pytest.raises(InputError, match="cine: the index must be a time"):
        logic.start().wait()
    sequence.SetIndexUnit("ms")
    adaptive.ui.speed.value = 0
    summary = logic.start().wait()
    assert (summary["frames"], summary["dropped"], summary["reference"]) == (110, 0, "stream")
    np.testing.assert_allclose(recording(adaptive).times_s, scan.times_s - scan.times_s[0], atol=1e-4)
    assert logic.outputs.anatomy is logic.outputs.learntReference is not None

    points = Nodes.addPoints(desktop.scene, "drawn", scan.labels, scan.points)
    adaptive.ui.targets.setCheckState(points, 2)
    click(adaptive.ui.startButton)
    until(adaptive, lambda: logic.state and logic.state.status == "ok")
    shown = slicer.util.arrayFromMarkupsControlPoints(points, world=True)
    np.testing.assert_allclose(shown, logic.state.positions, atol=0.3)  # the scene and the engine agree


def test_stop_while_preparing_starts_no_child(adaptive):
    click(adaptive.ui.startPhantomButton)
    click(adaptive.ui.stopButton)
    assert not adaptive.logic.busy and adaptive.logic.engine is None and adaptive.ui.startButton.enabled


def test_the_self_test(desktop):
    desktop.module("AdaptiveMotion").instance.runTest()
