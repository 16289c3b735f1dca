"""What a user does with a panel, and sees of it."""

import os
from pathlib import Path

import numpy as np
import slicer
from PIL import Image
from PySide6 import QtGui, QtWidgets

from . import widgets
from .rendering import render, renderChart

PICTURES = os.environ.get("MOTIONMODELS_PICTURES")
"""The folder for the manual's pictures. When it is set, the tests that take them use full-size phantoms."""

_CONTROLS = (
    *(QtWidgets.QAbstractButton, QtWidgets.QAbstractSlider, QtWidgets.QAbstractSpinBox, QtWidgets.QComboBox),
    *(QtWidgets.QLineEdit, QtWidgets.QPlainTextEdit, QtWidgets.QProgressBar, widgets._Row),
)


def jumpTo(ras):
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByOffsetting(*ras)


def click(button):
    assert button.visible, f"{button.name} is hidden"
    assert button.enabled, button.toolTip
    button.click()


def choose(comboBox, text):
    assert comboBox.enabled, comboBox.toolTip
    index = next(index for index in range(comboBox.count) if text in comboBox.itemText(index))
    comboBox.currentIndex = index


def finish(panel):
    """Wait for the panel's job, and return its result."""
    from MotionModelsSlicer.Jobs import waitUntil

    waitUntil(lambda: not panel.logic.busy, 900)
    return panel.logic.job.wait()


def until(panel, condition):
    """Wait for something that the panel's job must bring about before it ends."""
    from MotionModelsSlicer.Jobs import waitUntil

    waitUntil(lambda: condition() or not panel.logic.busy, 900)
    assert condition(), f"the job ended first: {panel.logic.job.error}"


def controls(panel):
    named = (widget for name, widget in vars(panel.ui).items() if not name.startswith("qt_"))
    return [widget for widget in named if isinstance(widget._raw, _CONTROLS)]


def checkExplained(panel):
    """Each control says what it does and, if it is off, why."""
    for control in controls(panel):
        tip, _, reason = control.toolTip.partition("\n\nUnavailable: ")
        assert len(tip) > 10, f"{control.name} has no tooltip"
        assert bool(reason) != control.enabled, f"{control.name}: enabled is {control.enabled}, the reason {reason!r}"


def saveAndReopen(desktop, path):
    assert desktop.scene.WriteToMRB(str(path))
    desktop.scene.Clear()
    assert desktop.scene.ReadFromMRB(str(path), False)
    slicer.app.processEvents()


def _withPalette(picture):
    """The picture in 128 greys and its 128 main colors, which makes a far smaller file."""
    colored = np.ptp(picture, axis=-1) > 6
    colors = Image.fromarray(picture[colored][None]).quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=5)
    indices = picture[..., 1] // 2
    indices[colored] = 128 + np.array(colors)[0]
    small = Image.fromarray(indices)
    small.putpalette([*np.linspace(0, 255, 128).astype(int).repeat(3).tolist(), *colors.getpalette()[:384]])
    return small


def photograph(desktop, panel, name, *, field_mm, views=("Green", "Yellow"), chart=None):
    """The panel beside the views, laid out as in Slicer. It is saved if pictures are wanted."""
    form = panel.parent._raw
    slicer.app.processEvents()
    form.resize(470, 10)
    slicer.app.processEvents()
    shot = form.grab().toImage().convertToFormat(QtGui.QImage.Format_RGBX8888)
    left = np.array(shot.constBits()).reshape(shot.height(), shot.width(), 4)[..., :3]
    size = max((len(left) + 1) // 2, 300) if chart else len(left)
    names = ("Green", "Yellow", "Red") if chart else views
    tiles = [render(desktop, view, size, field_mm=field_mm)[0][::-1] for view in names]
    if chart:
        tiles = [np.vstack([tiles[0], tiles[2]]), np.vstack([tiles[1], renderChart(chart, size)[::-1]])]
    picture = np.hstack([np.pad(left, [(0, len(tiles[0]) - len(left)), (0, 0), (0, 0)], "edge"), *tiles])
    if PICTURES:
        _withPalette(picture).save(Path(PICTURES) / f"{name}.png", optimize=True)
    return picture
