"""Ties each control of a panel to the setting of the same name."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from .Parameters import Parameters, Stored

# For each class of widget: the property that holds its value, and the signal that says the value changed.
_VALUES = {
    "QCheckBox": ("checked", "toggled(bool)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "QLineEdit": ("text", "textChanged(QString)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "ctkPathLineEdit": ("currentPath", "currentPathChanged(QString)"),
}


class Control:
    """A widget whose value is one of its properties."""

    def __init__(self, settings: Parameters, name: str, widget: Any) -> None:
        self.settings, self.name, self.widget = settings, name, widget
        self.signal = self._prepare()

    def show(self) -> None:
        """Copy the setting to the widget. An equal value is left alone, so that typing is not disturbed."""
        if (value := getattr(self.settings, self.name)) != self._read():
            self._write(value)

    def store(self) -> None:
        """Copy the widget's value to the setting."""
        setattr(self.settings, self.name, self._read())

    def _prepare(self) -> str:
        self._property, signal = _VALUES[self.widget.className()]
        return signal

    def _read(self) -> Any:
        return getattr(self.widget, self._property)

    def _write(self, value: Any) -> None:
        setattr(self.widget, self._property, value)


class _Choice(Control):
    def _prepare(self) -> str:
        choices = vars(type(self.settings))[self.name].choices
        self._values = list(choices)
        self.widget.addItems(list(choices.values()))
        return "currentIndexChanged(int)"

    def _read(self) -> Any:
        return self._values[self.widget.currentIndex]

    def _write(self, value: Any) -> None:
        self.widget.currentIndex = self._values.index(value)


class _NodeChoice(Control):
    def _prepare(self) -> str:
        self.widget.setMRMLScene(slicer.mrmlScene)
        return "currentNodeIDChanged(QString)"

    def _read(self) -> Any:
        return self.widget.currentNode()

    def _write(self, value: Any) -> None:
        self.widget.setCurrentNodeID(value.GetID() if value else "")


class _NodeChecks(Control):
    def _prepare(self) -> str:
        self.widget.setMRMLScene(slicer.mrmlScene)
        return "checkedNodesChanged()"

    def _read(self) -> Any:
        return list(self.widget.checkedNodes())

    def _write(self, value: Any) -> None:
        for node in {*value} ^ {*self._read()}:
            self.widget.setCheckState(node, qt.Qt.Checked if node in value else qt.Qt.Unchecked)


_KINDS = {"QComboBox": _Choice, "qMRMLNodeComboBox": _NodeChoice, "qMRMLCheckableNodeComboBox": _NodeChecks}


def controlsFor(settings: Parameters, ui: Any, onEdited: Callable[[Control], None]) -> list[Control]:
    """A control for each setting that has a widget in ``ui``."""
    controls = []
    for name, setting in vars(type(settings)).items():
        if isinstance(setting, Stored) and hasattr(ui, name):
            widget = getattr(ui, name)
            control = _KINDS.get(widget.className(), Control)(settings, name, widget)
            widget.connect(control.signal, _caller(onEdited, control))
            controls.append(control)
    return controls


def _caller(function: Callable[[Control], None], control: Control) -> Callable[[], None]:
    return lambda: function(control)  # PythonQt fills every parameter from the signal, so there must be none
