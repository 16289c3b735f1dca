"""AdaptiveMotion without its panel."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer

from .. import ModelNodes, Nodes, Views
from ..Jobs import Job, Steps, runCommand
from ..Logic import Logic, absolute
from ..Nodes import GATE_ATTRIBUTE, STATUS_ATTRIBUTE, Node
from .Settings import Outputs, Settings

if TYPE_CHECKING:
    from MotionModelsLib.workflows.engine import Engine, EngineState

    from .Run import Run

_SOURCE_NEEDS = {
    "scanner": ("host", "Give the scanner's address."),
    "files": ("slicesPath", "Choose the folder or file of slices."),
    "sequence": ("sequence", "Choose a sequence."),
    "volume": ("streamedVolume", "Choose the volume that is being updated."),
}
_NO_RESULTS = "No run has ended with an estimate yet, or its folder is not on this computer."


class AdaptiveMotionLogic(Logic):
    """Tracks a stream of slices in a child process, and keeps scene nodes up to date with it.

    ::

        logic = AdaptiveMotionLogic()
        logic.settings.source, logic.settings.slicesPath = "files", folder
        summary = logic.start().wait()
        logic.cleanup()
    """

    WORKER = "MotionModelsSlicer.Adaptive.Work"

    def __init__(self) -> None:
        super().__init__()
        self.settings, self.outputs = Settings(self.getParameterNode), Outputs(self.getParameterNode)
        self._run: Run | None = None
        self._runJob: Job | None = None
        self._onSceneOpened()

    @property
    def engine(self) -> "Engine | None":
        """The handle on the child process of this run or the last."""
        return self._run.engine if self._run else None

    @property
    def state(self) -> "EngineState | None":
        """The newest word from the engine: status, positions, radii, gate and counters."""
        return self.engine.state if self.engine else None

    @property
    def tracking(self) -> bool:
        """Whether a run is taking slices, or is paused."""
        return self.busy and self.state is not None and self.state.active

    @property
    def playing(self) -> bool:
        """Whether the recording is moving the anatomy."""
        live, played = self.outputs.transform, self.outputs.playedTransform
        return bool(live and played) and live.GetParentTransformNode() is played

    def start(self) -> Job:
        """Run with the present settings. The job's result is the run's summary."""
        return self._startRun("start", addPhantom=False)

    def startPhantom(self, **scan: Any) -> Job:
        """Add the phantom and its targets to the scene, and track it. ``scan`` becomes ``settings.phantom``."""
        self._require("startPhantom")
        settings = self.settings
        settings.source, settings.phantom = "phantom", scan
        settings.reference = settings.model = None
        settings.referencePath = settings.modelPath = ""
        return self._startRun("startPhantom", addPhantom=True)

    def pause(self) -> None:
        """Stop estimating, close the gate, and bring the scene's copy of the model up to date."""
        self._require("pause")
        assert self._run and self._run.engine
        self._run.engine.pause()
        self._run.checkpoint()

    def resume(self) -> None:
        """Carry on after :meth:`pause`."""
        self._require("resume")
        assert self.engine
        self.engine.resume()

    def stop(self) -> None:
        """End the run; its job goes on until the model and the report are written. Other work ends at once."""
        self._require("stop")
        if self.engine and self.tracking:
            self.engine.stop()
        else:
            self.cancel()

    def inspect(self) -> Job:
        """Describe the chosen files. The job's result is the text."""
        series, period_s = self.settings.series.strip(), self.settings.framePeriodMs / 1000
        options = [f"--{name}={value}" for name, value in (("series", series), ("frame-period", period_s)) if value]
        path = absolute(self.settings.slicesPath)
        return self._launch("inspect", "Inspecting", lambda _: runCommand("inspect", path, *options))

    def showPlot(self) -> None:
        """Show the breathing trace in the layout."""
        self._require("showPlot")
        slicer.modules.plots.logic().ShowChartInLayout(self.outputs.chart)

    def playBack(self, playing: bool = True) -> None:
        """Let the recording move whatever the live transform moves, or return to rest."""
        if playing:
            self._require("playBack")
        outputs = self.outputs
        if outputs.transform:
            outputs.transform.SetAndObserveTransformNodeID(outputs.playedTransform.GetID() if playing else None)
        if outputs.browser and not playing:
            outputs.browser.SetPlaybackActive(False)
        Views.show(self.outputs.anatomy, outputs.playedSlice if playing else None)
        self._onPlayedSlice()

    def loadResult(self) -> Job:
        """Add the result that ``settings.result`` names to the scene. The job's result is the new node."""

        def steps(work: Any) -> Steps[Node]:
            self.playBack(False)
            return (yield from work.loadResult(self._results(), self.settings.result, self.outputs.anatomy))

        return self._launch("loadResult", "Loading", steps)

    def accumulate(self) -> Job:
        """Carry ``settings.doseVolume`` back onto the reference. The job's result is the new node."""

        def steps(work: Any) -> Steps[Node]:
            self.playBack(False)
            return (yield from work.accumulate(self._results(), self.settings, self.outputs.anatomy))

        return self._launch("accumulate", "Accumulating", steps)

    def export(self, path: str | Path, *, overwrite: bool = False) -> Job:
        """Write the last run's motion in the form that ``settings.exportFormat`` names."""
        results = self._results()
        return self._launch("export", "Exporting", lambda work: work.export(results, self.settings, path, overwrite))

    def saveModel(self, path: str | Path) -> Job:
        """Write the learnt model to a file."""
        model = self.outputs.learntModel
        return self._launch("saveModel", "Saving", lambda _: ModelNodes.extract(model, absolute(path)))

    def report(self) -> Path:
        """The report of the last run."""
        return self._results() / "report.html"

    def whyNot(self, action: str) -> str:
        if action in ("pause", "resume", "stop"):
            return self._whyNotSteer(action)
        if action == "showPlot":
            return "" if self.outputs.chart else "No run has started yet."
        if action == "openReport":
            return "" if self.outputs.results and self.report().is_file() else "No run has written a report yet."
        return super().whyNot(action) or self._whyNotStart(action) or self._whyNoResult(action)

    def _whyNotSteer(self, action: str) -> str:
        if action == "stop":
            finishing = self.busy and self.job is self._runJob and self.state is not None and not self.tracking
            return "The results are being written." if finishing else super().whyNot("cancel")
        if self.state is None or not self.tracking:
            return "No run is under way."
        if (self.state.phase == "paused") == (action == "resume"):
            return ""
        return "The run is not paused." if action == "resume" else "The run is already paused."

    def _whyNotStart(self, action: str) -> str:
        settings = self.settings
        source = {"start": settings.source, "inspect": "files"}.get(action)
        if source not in _SOURCE_NEEDS:
            return ""
        needed, reason = _SOURCE_NEEDS[source]
        if not getattr(settings, needed):
            return reason
        anchors = (settings.reference, settings.referencePath, settings.model, settings.modelPath)
        if action == "start" and settings.targets and not any(anchors):
            return (
                "Targets need the exhale volume or the model that they were drawn on. Choose one, "
                "or run without targets first and draw them on the learnt reference."
            )
        return ""

    def _whyNoResult(self, action: str) -> str:
        if action == "playBack":
            recorded = self.outputs.browser and self.outputs.playedTransform and self.outputs.transform
            return "" if recorded else "No run has been recorded yet."
        if action == "saveModel":
            return "" if self.outputs.learntModel else "No model has been learnt yet."
        if action == "accumulate" and not self.settings.doseVolume:
            return "Choose the volume to accumulate."
        if action in ("loadResult", "accumulate", "export"):
            return "" if self.outputs.results and (self._results() / "mid-position.nrrd").is_file() else _NO_RESULTS
        return ""

    def _results(self) -> Path:
        return Path(self.outputs.results)

    def _startRun(self, action: str, *, addPhantom: bool) -> Job:
        def steps(work: Any) -> Steps[dict[str, Any] | None]:
            self._run = run = work.Run(self.settings, self.outputs, self._rest)
            anatomy = (yield from work.addPhantom(self.settings)) if addPhantom else self.settings.reference
            try:
                return (yield from run.steps(anatomy))
            finally:
                self._watchPlayback()

        self._require(action)
        self._run = None
        self._runJob = self._launch(action, "The run", steps)
        return self._runJob

    def _rest(self) -> None:
        """An old estimate must not look like a present one, and targets must be drawn on resting anatomy."""
        if transform := self.outputs.transform:
            transform.SetAttribute(STATUS_ATTRIBUTE, "stopped")
            transform.SetAttribute(GATE_ATTRIBUTE, "closed")
            Nodes.setRest(transform)
        if self.outputs.anatomy and not self.playing:
            Views.show(self.outputs.anatomy)
        if table := self.outputs.table:
            Nodes.fillColumn(table, "Status", "stopped")

    def _onSceneClosing(self, *_: object) -> None:
        super()._onSceneClosing()
        self._run = None

    def _onSceneOpened(self, *_: object) -> None:
        transform = self.outputs.transform
        if transform and not self.tracking and transform.GetAttribute(STATUS_ATTRIBUTE) != "stopped":
            self._rest()  # the scene was saved during a run
        self._watchPlayback()

    def _watchPlayback(self) -> None:
        self.removeObservers(self._onPlayedSlice)
        if node := self.outputs.playedSlice:
            self.addObserver(node, "ModifiedEvent", self._onPlayedSlice)

    def _onPlayedSlice(self, *_: object) -> None:
        if self.playing and self.settings.followSlices and self.outputs.playedSlice:
            Views.follow(self.outputs.playedSlice)
