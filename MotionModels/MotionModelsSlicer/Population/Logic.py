"""PopulationMotion without its panel."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer

from MotionModelsLib.errors import InputError

from .. import ModelNodes, Nodes, Views
from ..Dependencies import missingPackages
from ..Jobs import Job, Steps
from ..Logic import Logic, absolute
from .Settings import Outputs, Settings

if TYPE_CHECKING:
    from MotionModelsLib.population.model import SurrogateModel

_POPULATION = ("populationPath", "Choose the population file.")
_NEEDS = {
    "showAtlas": [_POPULATION],
    "build": [("cohortPath", "Choose the cohort's folder."), ("populationPath", "Name the population file to make.")],
    "personalise": [_POPULATION, ("volume", "Choose the patient's static volume.")],
    "fit": [("subjectPath", "Choose the subject's folder.")],
}


class PopulationMotionLogic(Logic):
    """Builds populations and personalises models in a child process, and moves the anatomy with the result.

    ::

        logic = PopulationMotionLogic()
        logic.settings.populationPath, logic.settings.volume = path, volumeNode
        logic.personalise().wait()
        logic.breathe(100)
        logic.cleanup()
    """

    WORKER = "MotionModelsSlicer.Population.Work"

    def __init__(self) -> None:
        super().__init__()
        self.settings, self.outputs = Settings(self.getParameterNode), Outputs(self.getParameterNode)
        self._model: SurrogateModel | None = None
        self._onSceneOpened()

    @property
    def model(self) -> "SurrogateModel | None":
        """The scene's model, once it has been made or read."""
        return self._model if self.outputs.model and self.outputs.transform else None

    @property
    def playing(self) -> bool:
        """Whether the sequence of one breath is moving the anatomy."""
        transform, played = self.outputs.transform, self.outputs.playedTransform
        return bool(transform and played and self.outputs.browser) and transform.GetParentTransformNode() is played

    def runExample(self, subjects: int = 10, dynamics: int = 12, folder: str = "") -> Job:
        """Simulate a cohort and a new patient under ``folder``, build the population, and personalise a model."""

        def steps(work: Any) -> Steps["SurrogateModel"]:
            yield from work.addExample(self.settings, subjects, dynamics, folder)
            yield from work.build(self.settings, overwrite=False)
            return (yield from self._use(work.personalise(self.settings, self.outputs)))

        return self._launch("runExample", "The example", steps)

    def build(self, *, overwrite: bool = False) -> Job:
        """Build ``settings.populationPath`` from ``settings.cohortPath``."""
        return self._launch("build", "Building", lambda work: work.build(self.settings, overwrite))

    def showAtlas(self) -> Job:
        """Add the population's atlas to the scene. The job's result is the new node."""
        return self._launch("showAtlas", "Opening", lambda work: work.showAtlas(self.settings))

    def personalise(self) -> Job:
        """Make a model for ``settings.volume``. The job's result is the model."""
        settings, outputs = self.settings, self.outputs
        return self._launch("personalise", "Personalising", lambda work: self._use(work.personalise(settings, outputs)))

    def fit(self) -> Job:
        """Make a model from the dynamic images in ``settings.subjectPath``. The job's result is the model."""
        return self._launch("fit", "Fitting", lambda work: self._use(work.fit(self.settings, self.outputs)))

    def openModel(self, path: str | Path) -> Job:
        """Open a fitted or personalised model. The job's result is the model."""
        return self._launch("openModel", "Opening", lambda work: self._use(work.adopt(absolute(path), self.outputs)))

    def saveModel(self, path: str | Path) -> Job:
        """Write the model to a file."""
        return self._launch("saveModel", "Saving", lambda _: ModelNodes.extract(self.outputs.model, absolute(path)))

    def breathe(self, percent: int) -> None:
        """Move the anatomy and the targets to this share of an ordinary breath; 0 is exhale."""
        self._require("breathe")
        self._breathe(percent)

    def makeBreath(self) -> Job:
        """Add a sequence of one ordinary breath, and let it move the anatomy."""

        def steps(work: Any) -> Steps[None]:
            self._breathe(0)
            yield from work.makeBreath(self.model, self.outputs)
            self.outputs.transform.SetAndObserveTransformNodeID(self.outputs.playedTransform.GetID())

        return self._launch("makeBreath", "Making a breath", steps)

    def showFrequency(self, shown: bool = True) -> None:
        """Blend the frequency map over the volume, or take it off."""
        if shown:
            self._require("showFrequency")
            Views.overlay(self.outputs.anatomy, self.outputs.frequency)
        else:
            Views.show(self.outputs.anatomy)

    def handOver(self) -> None:
        """Choose this model, its volume and the targets in AdaptiveMotion."""
        self._require("handOver")
        adaptive = slicer.util.getModuleLogic("AdaptiveMotion")
        if adaptive.busy:
            raise InputError("AdaptiveMotion is at work. Stop it first.")
        self._breathe(0)
        adaptive.settings.model, adaptive.settings.reference = self.outputs.model, self.outputs.anatomy
        adaptive.settings.method, adaptive.settings.targets = "lowrank", self.settings.targets

    def whyNot(self, action: str) -> str:
        if reason := super().whyNot(action):
            return reason
        if action in ("breathe", "makeBreath", "showFrequency", "handOver", "saveModel") and self.model is None:
            return "Personalise, fit or open a model first."
        if action == "showFrequency" and not self.outputs.frequency:
            return "This model has no frequency map. The forest methods make one, given enough subjects."
        if action == "breathe" and self.outputs.anatomy and self._isLive(self.outputs.anatomy):
            return "AdaptiveMotion is moving this volume."
        return next((reason for name, reason in _NEEDS.get(action, ()) if not getattr(self.settings, name)), "")

    @staticmethod
    def _isLive(node: Nodes.Node) -> bool:
        motion = Nodes.motionAbove(node)
        return motion is not None and motion.GetAttribute(Nodes.STATUS_ATTRIBUTE) not in (None, "stopped")

    def _breathe(self, percent: int) -> None:
        outputs, model = self.outputs, self.model
        assert model
        if outputs.browser:
            outputs.browser.SetPlaybackActive(False)
        outputs.transform.SetAndObserveTransformNodeID(None)
        for node in filter(None, [outputs.anatomy, outputs.frequency, *self.settings.targets]):
            if not self._isLive(node):
                Nodes.placeUnder(node, outputs.transform)
        Nodes.setField(outputs.transform, model.motion(-model.range_mm * percent / 100).field())
        outputs.depthPercent = percent

    def _use(self, steps: Steps["SurrogateModel"]) -> Steps["SurrogateModel"]:
        self._model = model = yield from steps
        self._breathe(0)
        return model

    def _onSceneClosing(self, *_: object) -> None:
        super()._onSceneClosing()
        self._model = None

    def _onSceneOpened(self, *_: object) -> None:
        def steps(work: Any) -> Steps[None]:
            self._model = yield from work.restore(self.outputs.model)

        if self.outputs.model and not self.busy and not missingPackages():
            self._model = None
            self._launch("restore", "Reading the model", steps)
