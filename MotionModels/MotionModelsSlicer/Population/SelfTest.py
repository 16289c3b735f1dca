"""PopulationMotion's self-test, which needs no download."""

from pathlib import Path

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from ..Logic import scratchFolder
from .Logic import PopulationMotionLogic


class PopulationMotionTest(ScriptedLoadableModuleTest):
    """Personalises a model from a small simulated cohort, and checks the moving markups against the truth."""

    def test_markups_breathe_like_the_new_patient(self) -> None:
        slicer.mrmlScene.Clear()
        self.delayDisplay("Building a population")
        logic = PopulationMotionLogic()
        with scratchFolder() as folder:
            try:
                logic.runExample(subjects=4, dynamics=6, folder=folder).wait()
                self._check(logic, Path(logic.settings.cohortPath).with_name("new"))
            finally:
                logic.cleanup()
        self.delayDisplay("The targets breathed like the patient")
