"""PopulationMotion's self-test, which needs no download."""

from pathlib import Path

import numpy as np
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

    def _check(self, logic: PopulationMotionLogic, patient: Path) -> None:
        from MotionModelsLib.io.tables import read_signal

        assert logic.model
        surrogate, landmarks = read_signal(patient / "surrogate.csv")[1], logic.settings.targets[0]
        with np.load(patient / "truth.npz") as truth:
            rest, inhaled = truth["rest"], truth["ras"][surrogate.argmin()]
        np.testing.assert_allclose(slicer.util.arrayFromMarkupsControlPoints(landmarks, True), rest, atol=0.05)
        logic.breathe(round(100 * np.ptp(surrogate) / logic.model.range_mm))
        error_mm = np.linalg.norm(slicer.util.arrayFromMarkupsControlPoints(landmarks, True) - inhaled, axis=-1).mean()
        self.assertLess(error_mm, np.linalg.norm(inhaled - rest, axis=-1).mean() / 2)
