"""What the two panels share: controls tied to settings, buttons that say why they are off, and a progress line."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from MotionModelsLib import NOTICE
from MotionModelsLib.errors import InputError

from . import ROOT
from .Controls import Control, controlsFor
from .Jobs import Job

REFRESH_MS = 100


def describeModule(module: Any, name: str, title: str, helpText: str, acknowledgement: str) -> None:
    """Fill in what Slicer's module list and help section show."""
    module.title = title
    module.categories = ["IGT"]
    module.dependencies = ["Markups", "Plots", "Segmentations", "Sequences"]
    module.contributors = ["The MotionModels contributors"]
    module.helpText = f"{helpText} {NOTICE}"
    module.acknowledgementText = acknowledgement
    module.icon = qt.QIcon(str(ROOT / "Resources" / "Icons" / f"{name}.svg"))


class Panel(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """Loads ``Resources/UI/<module>.ui``, in which names do the wiring.

    A control named after a setting edits it. A button named ``<action>Button`` calls that method of the panel or,
    if there is none, of the logic.
    """

    LOGIC: Callable[[], Any]

    def __init__(self, parent: Any = None) -> None:
        VTKObservationMixin.__init__(self)  # first, because without a parent the base class calls setup
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        form = slicer.util.loadUI(str(ROOT / "Resources" / "UI" / f"{self.moduleName}.ui"))
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.ui.noticeLabel.text = NOTICE
        self.ui.player.setRecordingControlsVisible(False)
        self.logic = self.LOGIC()
        self.logic.listeners.append(self._onJob)
        self._refreshing = False
        self._parameterNode: Any = None
        self._tips: dict[str, str] = {}
        self._reasons: dict[str, str] = {}
        self.setUpControls()
        self._controls = controlsFor(self.logic.settings, self.ui, self._onEdited)
        self._actions = [name.removesuffix("Button") for name in vars(self.ui) if name.endswith("Button")]
        for action in self._actions:
            getattr(self.ui, f"{action}Button").connect("clicked()", lambda action=action: self._onClicked(action))
        self._timer = qt.QTimer()
        self._timer.interval = REFRESH_MS
        self._timer.connect("timeout()", self._showState)
        for event in (slicer.mrmlScene.EndCloseEvent, slicer.mrmlScene.EndImportEvent):
            self.addObserver(slicer.mrmlScene, event, self.refresh, priority=-1.0)  # after the logic and the selectors
        self.refresh()

    def cleanup(self) -> None:
        self.logic.cleanup()
        self._timer.stop()
        self.removeObservers()

    def setUpControls(self) -> None:
        """Configure what the ``.ui`` file cannot."""

    def showSettings(self) -> None:
        """Update whatever depends on the settings, beyond their own controls."""

    def showState(self) -> None:
        """Update the readings. While a job runs, this is called ten times a second."""

    def whyNot(self, action: str) -> str:
        """Why a button is off, or nothing if it is on."""
        return self.logic.whyNot(action)

    def whyLocked(self, setting: str) -> str:
        """Why a setting cannot be edited now, or nothing if it can."""
        return self.logic.whyNot("edit")

    def refresh(self, *_: object) -> None:
        """Make the panel agree with the scene."""
        if self._refreshing or slicer.mrmlScene.IsClosing() or slicer.mrmlScene.IsImporting():
            return
        self._refreshing = True
        try:
            self._watch(self.logic.getParameterNode())
            for control in self._controls:
                control.show()
                self.disable(control.name, self.whyLocked(control.name))
            self.showSettings()
            self._showState()
        finally:
            self._refreshing = False

    def disable(self, name: str, reason: str) -> None:
        """Turn a control off and add the reason to its tooltip; without a reason, turn it on."""
        if self._reasons.get(name) == reason:
            return
        widget, self._reasons[name] = getattr(self.ui, name), reason
        tip = self._tips.setdefault(name, widget.toolTip)
        widget.enabled = not reason
        widget.toolTip = f"{tip}\n\nUnavailable: {reason}" if reason else tip

    def _watch(self, node: Any) -> None:
        if node is self._parameterNode:
            return
        for event in ("ModifiedEvent", node.ReferenceRemovedEvent):
            if self._parameterNode:
                self.removeObserver(self._parameterNode, event, self.refresh)
            self.addObserver(node, event, self.refresh)
        self._parameterNode = node

    def _showState(self) -> None:
        for action in self._actions:
            self.disable(f"{action}Button", self.whyNot(action))
        job, busy = self.logic.job, self.logic.busy
        self.ui.progressRow.visible = busy
        if busy:
            self.showProgress(": ".join(filter(None, [job.title, job.progress.stage])), job.progress.share)
        self.ui.errorLabel.visible = bool(job and job.error)
        self.ui.errorLabel.text = str(job.error) if job and job.error else ""
        self.showState()

    def showProgress(self, text: str, share: float | None) -> None:
        """Show what is being done, and how far it has come if that is known."""
        self.ui.progressLabel.text = text
        self.ui.progressBar.maximum = 0 if share is None else 100
        self.ui.progressBar.value = round(100 * (share or 0))

    def showBrowser(self, browser: Any, reason: str) -> None:
        """Give the playback controls their sequence browser, and any reason why they are off."""
        for name in ("player", "seeker"):
            getattr(self.ui, name).setMRMLSequenceBrowserNode(browser)
            self.disable(name, reason)

    def _onEdited(self, control: Control) -> None:
        if not self._refreshing and not slicer.mrmlScene.IsBatchProcessing():
            control.store()

    def _onClicked(self, action: str) -> None:
        try:
            getattr(self if hasattr(self, action) else self.logic, action)()
        except Exception as error:
            self._complain(error)
            if not isinstance(error, InputError | OSError):
                raise
        self._showState()

    def _onJob(self, job: Job) -> None:
        if job.running:
            self._timer.start()
        else:
            self._timer.stop()
        self.refresh()
        if job.error:
            self._complain(job.error)

    def _complain(self, error: Exception) -> None:
        slicer.util.errorDisplay(str(error), "MotionModels", textFormat=qt.Qt.PlainText)

    def saveModel(self) -> None:
        """Ask where to save the model, and save it."""
        path = qt.QFileDialog.getSaveFileName(self.parent, "Save the model", "model.mmodel", "Motion model (*.mmodel)")
        if path:
            self.logic.saveModel(path)
