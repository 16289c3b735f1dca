"""The AdaptiveMotion module. Slicer looks here for its four classes."""

from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from MotionModelsSlicer.Adaptive.Logic import AdaptiveMotionLogic
from MotionModelsSlicer.Adaptive.SelfTest import AdaptiveMotionTest
from MotionModelsSlicer.Adaptive.Widget import AdaptiveMotionWidget
from MotionModelsSlicer.Panel import describeModule

__all__ = ["AdaptiveMotion", "AdaptiveMotionLogic", "AdaptiveMotionTest", "AdaptiveMotionWidget"]


class AdaptiveMotion(ScriptedLoadableModule):
    """Live 3D breathing motion from 2D MR slices."""

    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        describeModule(
            parent,
            "AdaptiveMotion",
            "Adaptive Motion",
            "Estimates dense 3D breathing motion from each 2D MR slice as it arrives, and moves the planning volume "
            "and its targets with it. To see it work, click <b>Try the phantom</b>.",
            "The manifold methods follow Baumgartner et al., Autoadaptive motion modelling for MR-based respiratory "
            "motion estimation, Medical Image Analysis.",
        )
