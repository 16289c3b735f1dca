"""Stands in for ``qt``, ``ctk``, ``slicer.app`` and ``slicer.modules``. The scene and ``slicer.util`` are real."""

import importlib
import os
import sys
from types import ModuleType, SimpleNamespace

import slicer
import vtk
from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtCore import Property, Signal

from MotionModelsSlicer.Scene import VIEWS, StandaloneScene

from . import scripted, widgets
from .pythonqt import Wrapped, strict


class User:
    """Sees the dialogs and answers them."""

    def __init__(self):
        self.messages, self.opened, self.paths, self.agrees, self.module = [], [], [], True, None


class qSlicerScriptedLoadableModule:
    __slots__ = (
        *("title", "categories", "dependencies", "contributors", "helpText", "acknowledgementText", "icon"),
        *("name", "instance", "panel"),
    )

    def __init__(self, name):
        self.name, self.panel = name, None
        self.instance = getattr(importlib.import_module(name), name)(self)

    def widgetRepresentation(self):
        if self.panel is None:
            parent = QtWidgets.QWidget()
            QtWidgets.QVBoxLayout(parent).setContentsMargins(4, 4, 4, 4)
            self.panel = getattr(sys.modules[self.name], f"{self.name}Widget")(Wrapped(parent))
            self.panel.setup()
            parent.show()
        return qSlicerScriptedLoadableModuleWidget(self.panel)

    def unload(self):
        if self.panel is not None:
            self.panel.cleanup()
            parent, self.panel = self.panel.parent._raw, None
            for selector in parent.findChildren(widgets.qMRMLNodeComboBox):
                selector.setMRMLScene(None)
            parent.close()


class qSlicerScriptedLoadableModuleWidget:
    def __init__(self, panel):
        self.self = lambda: panel


class qSlicerApplication(QtCore.QObject):
    aboutToQuit = Signal()
    applicationName = Property(str, lambda self: "Slicer")
    temporaryPath = Property(str, lambda self: str(self._desktop.folder))
    defaultScenePath = Property(str, lambda self: str(self._desktop.folder))

    def __init__(self, desktop):
        super().__init__()
        self._desktop = desktop

    def processEvents(self):
        QtWidgets.QApplication.processEvents()

    def testingEnabled(self):
        return False

    def applicationLogic(self):
        return self._desktop.host.application

    def moduleManager(self):
        return SimpleNamespace(module=self._desktop.module)

    def topLevelWidgets(self):
        selector = SimpleNamespace(selectModule=lambda name: setattr(self._desktop.user, "module", name))
        return [SimpleNamespace(objectName="qSlicerMainWindow", moduleSelector=lambda: selector)]


class Desktop:
    """The application around the modules. Make one per process, before importing them."""

    def __init__(self, folder):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        self.qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        self.folder, self.user, self._modules = folder, User(), {}
        self.host = StandaloneScene(folder)
        self.scene = slicer.mrmlScene = self.host.scene
        self.views, logics = {name: self.host.addView(name) for name in VIEWS}, vtk.vtkCollection()
        for view in self.views.values():
            logics.AddItem(view)
        self.host.application.SetSliceLogics(logics)
        plots = slicer.vtkSlicerPlotsLogic()
        plots.SetMRMLApplicationLogic(self.host.application)
        plots.SetMRMLScene(self.scene)
        plotView = slicer.vtkMRMLPlotViewNode()
        plotView.SetSingletonTag("PlotView1")
        self.plotView = self.scene.AddNode(plotView)
        slicer.app = Wrapped(qSlicerApplication(self))
        slicer.modules = SimpleNamespace(
            plots=SimpleNamespace(logic=lambda: plots),
            sequences=SimpleNamespace(logic=lambda: self.host.logics["Sequences"]),
        )
        slicer.qSlicerScriptedLoadableModule = qSlicerScriptedLoadableModule
        slicer.qSlicerScriptedLoadableModuleWidget = qSlicerScriptedLoadableModuleWidget
        sys.modules.update({"qt": _qt(self), "ctk": _ctk(self), "slicer.ScriptedLoadableModule": scripted})

    def module(self, name):
        if name not in self._modules:
            self._modules[name] = qSlicerScriptedLoadableModule(name)
        return self._modules[name]

    def quit(self):
        """What Slicer does on exit, in its order. Modules can be opened again afterwards."""
        slicer.app._raw.aboutToQuit.emit()
        for module in self._modules.values():
            module.unload()


def _module(name, **members):
    module = ModuleType(name)
    vars(module).update(members)
    return module


def _qt(desktop):
    """Only classes and members that PythonQt wraps for Qt 5.15 as well. Enumerations are integers."""

    def choose(parent, caption, start, kinds):
        return str(desktop.user.paths.pop(0)) if desktop.user.paths else ""

    class QFile(QtCore.QFile):
        ReadOnly = QtCore.QIODevice.ReadOnly

    return _module(
        "qt",
        QApplication=SimpleNamespace(overrideCursor=lambda: None),
        QDesktopServices=SimpleNamespace(openUrl=lambda url: desktop.user.opened.append(url.toLocalFile())),
        QFile=QFile,
        QFileDialog=SimpleNamespace(getOpenFileName=strict(choose), getSaveFileName=strict(choose)),
        QIcon=strict(QtGui.QIcon),
        QMessageBox=SimpleNamespace(Ok=0x400, Cancel=0x400000, Critical=3, Question=4),
        QTimer=strict(QtCore.QTimer),
        QUiLoader=lambda: SimpleNamespace(load=lambda file: Wrapped(widgets.QUiLoader().load(file))),
        QUrl=SimpleNamespace(fromLocalFile=strict(QtCore.QUrl.fromLocalFile)),
        QVBoxLayout=strict(QtWidgets.QVBoxLayout),
        QWidget=strict(QtWidgets.QWidget),
        Qt=SimpleNamespace(Unchecked=0, Checked=2, PlainText=0),
    )


def _ctk(desktop):
    class ctkMessageBox:
        textFormat = icon = None

        def __init__(self, parent):
            pass

        def deleteLater(self):
            pass

        def exec_(self):
            assert self.icon != 3 or self.textFormat == 0, "an error can quote the user's text, which is not HTML"
            desktop.user.messages.append(self.text)
            return 0x400 if desktop.user.agrees else 0x400000

    return _module("ctk", ctkMessageBox=ctkMessageBox, ctkPathLineEdit=widgets.ctkPathLineEdit)
