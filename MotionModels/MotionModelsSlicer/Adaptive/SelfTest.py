"""AdaptiveMotion's self-test, which needs no download."""

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from ..Jobs import waitUntil
from ..Logic import scratchFolder
from ..Nodes import STATUS_ATTRIBUTE
from .Logic import AdaptiveMotionLogic

_FRAMES = 20_000  # far more than are needed, so that the stream outlasts a slow computer's calibration


class AdaptiveMotionTest(ScriptedLoadableModuleTest):
    """Streams the phantom over OpenIGTLink on this computer, and checks the moving markups against the truth."""

    def test_markups_follow_the_phantom(self) -> None:
        slicer.mrmlScene.Clear()
        self.delayDisplay("Streaming the phantom")
        logic = AdaptiveMotionLogic()
        with scratchFolder() as folder:
            try:
                logic.settings.outputFolder, logic.settings.speed = folder, 0.0
                seen = self._watch(logic)
            finally:
                logic.cleanup()
        self._check(seen)
        self.delayDisplay("The targets followed the phantom")

    def _watch(self, logic: AdaptiveMotionLogic) -> dict[int, np.ndarray]:
        """Where Slicer puts the landmarks, for each of the first 40 trusted frames that it shows."""
        job, seen = logic.startPhantom(small=True, frames=_FRAMES), {}

        def enough() -> bool:
            transform = logic.outputs.transform
            if logic.state and transform and transform.GetAttribute(STATUS_ATTRIBUTE) == "ok":
                seen[logic.state.frame] = slicer.util.arrayFromMarkupsControlPoints(logic.settings.targets[1], True)
            return len(seen) >= 40 or not job.running

        waitUntil(enough, 600)
        if job.error:
            raise job.error
        return seen

    def _check(self, seen: dict[int, np.ndarray]) -> None:
        from MotionModelsLib.phantoms.scanner import ScanSettings, simulate

        self.assertGreaterEqual(len(seen), 40)
        scan = simulate(ScanSettings.small(frames=_FRAMES))
        landmarks = scan.points[1:]
        truth = np.array([scan.true_motion(frame).move(landmarks) for frame in seen])
        error_mm = np.linalg.norm(np.array(list(seen.values())) - truth, axis=-1).mean()
        self.assertLess(error_mm, 1.5)
        self.assertLess(error_mm, np.linalg.norm(truth - landmarks, axis=-1).mean() / 2)
