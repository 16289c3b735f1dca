"""The PopulationMotion panel."""

import ctk
import qt
import slicer

from ..Logic import absolute
from ..Panel import Panel
from .Logic import PopulationMotionLogic

_NAMED_NEIGHBOURS = 5


class PopulationMotionWidget(Panel):
    """Population, patient and model, in the order of the work."""

    LOGIC = PopulationMotionLogic
    logic: PopulationMotionLogic

    def setUpControls(self) -> None:
        ui = self.ui
        ui.cohortPath.filters = ui.subjectPath.filters = ctk.ctkPathLineEdit.Dirs
        ui.populationPath.filters = ctk.ctkPathLineEdit.Files
        ui.depth.connect("valueChanged(int)", self._onDepth)
        ui.showFrequency.connect("clicked()", lambda: self.logic.showFrequency(ui.showFrequency.checked))

    def enter(self) -> None:
        self.refresh()  # AdaptiveMotion may have taken the volume, or let it go

    def showSettings(self) -> None:
        ui, logic, percent = self.ui, self.logic, self.logic.outputs.depthPercent
        ui.summaryLabel.text = self._summary()
        ui.depth.value = percent
        ui.depthLabel.text = self._depth(percent)
        if logic.busy:
            ui.showFrequency.checked = False
        self.disable("depth", logic.whyNot("breathe"))
        self.disable("showFrequency", logic.whyNot("showFrequency"))
        self.showBrowser(logic.outputs.browser, "" if logic.playing else "Click Make one breath first.")

    def build(self) -> None:
        """Build the population, asking for a file name if there is none, and before replacing a file."""
        settings = self.logic.settings
        if not settings.populationPath:
            kinds = "Population (*.mmpop)"
            settings.populationPath = qt.QFileDialog.getSaveFileName(self.parent, "Build", "population.mmpop", kinds)
            if settings.populationPath:
                self.logic.build(overwrite=True)  # the dialog has asked
        elif not absolute(settings.populationPath).exists():
            self.logic.build()
        elif slicer.util.confirmOkCancelDisplay("The population file exists. Replace it?", "MotionModels"):
            self.logic.build(overwrite=True)

    def whyNot(self, action: str) -> str:
        if action == "build" and self.logic.settings.cohortPath and not self.logic.busy:
            return ""
        return super().whyNot(action)

    def openModel(self) -> None:
        """Ask for a model file, and open it."""
        if path := qt.QFileDialog.getOpenFileName(self.parent, "Open a model", "", "Motion model (*.mmodel)"):
            self.logic.openModel(path)

    def handOver(self) -> None:
        """Go on to AdaptiveMotion with this model."""
        self.logic.handOver()
        slicer.util.selectModule("AdaptiveMotion")

    def _onDepth(self, percent: int) -> None:
        if not self._refreshing:
            self.logic.breathe(percent)

    def _summary(self) -> str:
        if (model := self.logic.model) is None:
            return "No model yet."
        text = f"Method: {model.provenance.method}. An ordinary breath moves the diaphragm {model.range_mm:.1f} mm."
        nearest = sorted(model.provenance.neighbours, key=lambda neighbour: -neighbour[1])[:_NAMED_NEIGHBOURS]
        named = ", ".join(f"{number} ({weight:.2f})" for number, weight in nearest)
        return f"{text}\nNearest subjects (weight): {named}" if named else text

    def _depth(self, percent: int) -> str:
        if (model := self.logic.model) is None:
            return ""
        depth_mm = model.range_mm * percent / 100
        return f"{percent}%, {depth_mm:.1f} mm" + (", extrapolated" if model.extrapolates(-depth_mm) else "")
