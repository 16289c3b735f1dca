"""The PopulationMotion module. Slicer looks here for its four classes."""

from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from MotionModelsSlicer.Panel import describeModule
from MotionModelsSlicer.Population.Logic import PopulationMotionLogic
from MotionModelsSlicer.Population.SelfTest import PopulationMotionTest
from MotionModelsSlicer.Population.Widget import PopulationMotionWidget

__all__ = ["PopulationMotion", "PopulationMotionLogic", "PopulationMotionTest", "PopulationMotionWidget"]


class PopulationMotion(ScriptedLoadableModule):
    """A breathing model for one static image, personalised from a cohort."""

    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        describeModule(
            parent,
            "PopulationMotion",
            "Population Motion",
            "Predicts how a patient breathes from one static image and the known motion of a cohort. "
            "To see it work, click <b>Try the example</b>.",
            "The forest and cluster methods follow Peressutti et al., Personalising population-based respiratory "
            "motion models of the heart using neighbourhood approximation based on learnt anatomical features, "
            "Medical Image Analysis.",
        )
