"""One run, from the settings to the engine process and back into the scene."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer

from MotionModelsLib.errors import InputError
from MotionModelsLib.workflows.engine import Endpoint, Engine, EngineState, Phase

from .. import ModelNodes
from ..Jobs import Job, Pause, Steps
from ..Logic import newFolder
from ..Nodes import Node
from .Display import Display
from .Playback import Playback
from .Preparation import trackingOptions
from .Settings import Outputs, Settings
from .Sources import Feed, chosenFeed

POLL_MS = 4


class Run:
    """Everything goes in a new folder: the chosen nodes in ``inputs``, and what the engine writes in ``results``."""

    def __init__(self, settings: Settings, outputs: Outputs, onStopped: Callable[[], None]) -> None:
        self._settings, self._outputs, self._onStopped = settings, outputs, onStopped
        self.engine: Engine | None = None
        self._frozen, self._saves, self._calibrated = False, 0, False
        self._embedding: Job | None = None

    def steps(self, anatomy: Node) -> Steps[dict[str, Any] | None]:
        """Track until the source ends or the engine is stopped, and return the summary."""
        settings, feed = self._settings, chosenFeed(self._settings)
        results = Endpoint(settings.sendHost.strip(), settings.sendPort, settings.sendListen) if settings.send else None
        self._folder = newFolder(settings.outputFolder, "run")
        options = yield from trackingOptions(settings, self._folder / "inputs")
        playback = Playback(settings.keptFrames)
        with Engine(feed.source, options, self._folder / "results", results=results) as self.engine:
            try:
                yield Pause()
                yield from self._follow(self.engine, feed, Display(settings, self._outputs, anatomy), playback)
            finally:
                if self._embedding:
                    self._embedding.cancel()
                self._onStopped()
            while self.engine.alive:  # so that closing it has nothing to wait for
                yield Pause(20)
        yield from self._collect(self.engine, playback)
        if self.engine.state.phase == Phase.FAILED:
            raise InputError(self.engine.state.message)
        return self.engine.state.summary

    def checkpoint(self) -> None:
        """Bring the scene's copy of the model up to date."""
        if self.engine and self._calibrated:
            self.engine.save_model(self._folder / "checkpoint.mmodel")

    def _follow(self, engine: Engine, feed: Feed, display: Display, playback: Playback) -> Steps[None]:
        while not engine.state.over:
            yield Pause(POLL_MS)
            if (state := engine.poll()) is not None:
                display.show(state)
                playback.keep(state)
                self._keepModel(state)
            display.catchUp()
            if engine.state.active:
                feed.supply(engine)
            if self._settings.frozen != self._frozen:
                self._frozen = not self._frozen
                engine.freeze(self._frozen)
                self.checkpoint()

    def _keepModel(self, state: EngineState) -> None:
        """Slicer gives no warning before it saves a scene, so the model goes into it as soon as there is one."""
        if state.status == "ok" and not self._calibrated:
            self._calibrated = True
            if self._settings.model is None:
                self.checkpoint()
        if state.saves > self._saves and state.saved:
            self._saves = state.saves
            if self._embedding:
                self._embedding.cancel()
            self._embedding = Job("Keeping the model", self._embed(Path(state.saved)))

    def _embed(self, path: Path) -> Steps[None]:
        continued = self._settings.model is self._outputs.learntModel  # any other model in the scene is kept
        name = slicer.mrmlScene.GenerateUniqueName("Learnt motion model")
        node = yield from ModelNodes.embed(path, name, self._settings.model if continued else None)
        self._outputs.learntModel = self._settings.model = node

    def _collect(self, engine: Engine, playback: Playback) -> Steps[None]:
        results, summary = engine.out, engine.state.summary or {}
        if (results / "recording").is_dir():
            self._outputs.results = results
        if summary.get("first_estimate") is not None:
            yield from self._embed(results / "model.mmodel")
            (self._folder / "checkpoint.mmodel").unlink(missing_ok=True)
        yield from playback.publish(self._outputs)
