"""Code that would fail in Slicer must fail on the stand-in."""

from pathlib import Path

import numpy as np
import pytest
import qt
import slicer


@pytest.mark.parametrize(
    "code",
    [
        "ui.host.text()",
        "ui.port.value()",
        "ui.source.currentIndex()",
        "ui.host.mine = 1",
        "ui.host.text = Path('a')",
        "ui.host.text = None",
        "ui.port.value = np.int64(3)",
        "ui.port.value = 2.5",
        "ui.port.setRange(min=1, max=2)",
        "ui.startButton.connect('clickd()', print)",
        "ui.port.connect('valueChanged(double)', print)",
        "ui.port.valueChanged[int]",
        "ui.reference.setNodeTypes(['vtkMRMLNode'])",
        "ui.reference.setNoneEnabled(True)",
        "ui.reference.currentText",
        "ui.runSection.setCollapsed(True)",
        "qt.Qt.CheckState.Checked",
        "qt.QThread",
        "qt.QTimer().singleShot = True",
    ],
)
def test_what_pythonqt_refuses_is_refused(adaptive, code):
    with pytest.raises((AttributeError, TypeError, ValueError)):
        exec(code, {"ui": adaptive.ui, "qt": qt, "np": np, "Path": Path})


def test_properties_and_signals_work_as_in_pythonqt(adaptive):
    heard, port = [], adaptive.ui.port
    port.connect("valueChanged(int)", lambda value=None: heard.append(value))
    port.connect("valueChanged(int)", lambda: heard.append("bare"))
    port.value = 7
    assert (port.value, port.name, heard) == (7, "port", [7, "bare"])


def test_a_misspelt_property_in_a_form_is_refused(tmp_path):
    form = '<ui version="4.0"><widget class="QLabel" name="a"><property name="txt"><string/></property></widget></ui>'
    (tmp_path / "form.ui").write_text(form)
    with pytest.raises(AttributeError, match="txt"):
        slicer.util.loadUI(str(tmp_path / "form.ui"))
