"""The AdaptiveMotion panel."""

from typing import Any

import ctk
import qt
import slicer

from .. import ModelNodes
from ..Jobs import Job, Note
from ..Panel import Panel
from . import Readings
from .Logic import AdaptiveMotionLogic


class AdaptiveMotionWidget(Panel):
    """Source, reference and targets, gate, run and outputs, in the order of the work."""

    LOGIC = AdaptiveMotionLogic
    logic: AdaptiveMotionLogic

    def setUpControls(self) -> None:
        ui = self.ui
        for folder in (ui.slicesPath, ui.referencePath, ui.outputFolder, ui.dicomReferencePath):
            folder.filters = ctk.ctkPathLineEdit.Dirs
        ui.modelPath.filters = ctk.ctkPathLineEdit.Files
        ui.model.addAttribute(ModelNodes.CLASS_NAME, ModelNodes.ATTRIBUTE)
        ui.playback.connect("clicked()", self._onPlayback)
        ui.inspection.visible = False
        self._inspecting: Job | None = None

    def whyLocked(self, setting: str) -> str:
        settings = self.logic.settings
        if setting in ("frozen", "followSlices"):
            return ""
        if setting == "referencePath" and settings.reference:
            return "The exhale volume is used instead."
        if setting == "modelPath" and settings.model:
            return "The model in the scene is used instead."
        return super().whyLocked(setting)

    def showSettings(self) -> None:
        ui, settings = self.ui, self.logic.settings
        for source in ("scanner", "files", "sequence", "volume"):
            getattr(ui, f"{source}Page").visible = settings.source == source
        ui.speedPage.visible = settings.source in ("files", "sequence", "phantom")
        ui.sendPage.visible = settings.send
        ui.dicomPage.visible = settings.exportFormat == "dicom"
        if self._inspecting and not self._inspecting.running:
            ui.inspection.plainText = self._inspecting.result or ""
            ui.inspection.visible = bool(self._inspecting.result)
            self._inspecting = None
        result = self.logic.job and self.logic.job.result
        if isinstance(result, slicer.vtkMRMLNode):
            result = Note(result.GetDescription() or "")
        ui.noteLabel.text = str(result) if isinstance(result, Note) else ""
        ui.noteLabel.visible = bool(ui.noteLabel.text)
        self._showPlayback()

    def showState(self) -> None:
        ui, state = self.ui, self.logic.state
        for label, (text, color) in ((ui.statusLabel, Readings.status(state)), (ui.gateLabel, Readings.gate(state))):
            label.text = text
            _restyle(label, f"background: {color}; color: white; font-weight: bold; padding: 4px; border-radius: 3px")
        ui.slicesLabel.text = Readings.slices(state)
        ui.latencyLabel.text = Readings.latency(state)
        ui.breathingLabel.text = Readings.breathing(state)
        _restyle(ui.breathingLabel, f"color: {Readings.BAD}; font-weight: bold" if state and state.drift_alarm else "")
        ui.messageLabel.text = state.message if state and self.logic.tracking else ""
        ui.messageLabel.visible = bool(ui.messageLabel.text)
        if state and self.logic.tracking:
            ui.progressRow.visible = state.calibration < 1
            self.showProgress("Calibration", state.calibration)

    def chooseFile(self) -> None:
        """Ask for one multi-frame file."""
        if path := qt.QFileDialog.getOpenFileName(self.parent, "Choose a multi-frame file", "", ""):
            self.logic.settings.slicesPath = path

    def inspect(self) -> None:
        """Show what the chosen files hold."""
        self._inspecting = self.logic.inspect()

    def openReport(self) -> None:
        """Open the last run's report in the web browser."""
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self.logic.report())))

    def export(self) -> None:
        """Ask where to write the motion, and write it."""
        suffix = ".seq.nrrd" if self.logic.settings.exportFormat in ("transforms", "volumes") else ""
        if path := qt.QFileDialog.getSaveFileName(self.parent, "Export the motion", f"motion{suffix}", ""):
            self.logic.export(path, overwrite=bool(suffix))  # the dialog asks before replacing a file

    def _onPlayback(self) -> None:
        self.logic.playBack(self.ui.playback.checked)
        self._showPlayback()

    def _showPlayback(self) -> None:
        self.ui.playback.checked = self.logic.playing
        self.disable("playback", self.logic.whyNot("playBack"))
        self.showBrowser(self.logic.outputs.browser, "" if self.logic.playing else "Turn on Play back first.")


def _restyle(label: Any, style: str) -> None:
    if label.styleSheet != style:  # setting a style sheet is slow, even the same one
        label.styleSheet = style
