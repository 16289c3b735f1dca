"""What the two modules' logic classes share: one job at a time, and nothing left running."""

import importlib
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic
from slicer.util import VTKObservationMixin

from MotionModelsLib.errors import InputError

from .Dependencies import ensurePackages
from .Jobs import Job, Steps, inThread


class Logic(ScriptedLoadableModuleLogic, VTKObservationMixin):
    """Each long action returns a :class:`Job` at once; a script calls its ``wait``. Call :meth:`cleanup` at the end."""

    WORKER: str
    """The module that does the actions. It needs the engine's packages, so it is imported at the first one."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        VTKObservationMixin.__init__(self)
        self.job: Job | None = None
        """The running job, or else the last."""
        self.listeners: list[Callable[[Job], None]] = []
        """Called when a job starts, and when it ends."""
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._onSceneClosing)
        self.addObserver(scene, scene.EndImportEvent, self._onSceneOpened)
        slicer.app.connect("aboutToQuit()", self.cancel)

    @property
    def busy(self) -> bool:
        """Whether a job is running."""
        return self.job is not None and self.job.running

    def whyNot(self, action: str) -> str:
        """Why the method of this name cannot be called now, or nothing if it can."""
        if action == "cancel":
            return "" if self.busy else "Nothing is running."
        return f"{self.job.title} must end first." if self.job and self.busy else ""

    def cancel(self) -> None:
        """End the running job at once, if there is one."""
        if self.job:
            self.job.cancel()

    def cleanup(self) -> None:
        """End all work and let go of the scene."""
        self.cancel()
        self.removeObservers()
        slicer.app.disconnect("aboutToQuit()", self.cancel)

    def _require(self, action: str) -> None:
        if reason := self.whyNot(action):
            raise InputError(reason)

    def _launch(self, action: str, title: str, steps: Callable[[Any], Steps[Any]]) -> Job:
        """Start an action. ``steps`` is given the ``WORKER`` module, once that has been imported."""
        self._require(action)
        ensurePackages()
        self.job = Job(title, self._afterImports(steps), self._tell)
        self._tell(self.job)
        return self.job

    def _afterImports(self, steps: Callable[[Any], Steps[Any]]) -> Steps[Any]:
        worker = yield from inThread(importlib.import_module, self.WORKER)
        return (yield from steps(worker))

    def _tell(self, job: Job) -> None:
        for listener in self.listeners:
            listener(job)

    def _onSceneClosing(self, *_: object) -> None:
        self.cancel()

    def _onSceneOpened(self, *_: object) -> None:
        """Bring this object in line with a scene that has just been loaded."""


def absolute(path: str | Path) -> Path:
    """A path as typed by the user, fit for a child process with another working folder."""
    return Path(path).expanduser().absolute()


def newFolder(parent: str, kind: str) -> Path:
    """A new folder named by the time, under ``parent`` or else under Slicer's default location for scenes."""
    home = absolute(parent) if parent else Path(slicer.app.defaultScenePath) / "MotionModels"
    home.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime(f"{kind}-%Y%m%d-%H%M%S-"), dir=home))


def scratchFolder() -> tempfile.TemporaryDirectory[str]:
    """A private folder for the length of a ``with`` block."""
    return tempfile.TemporaryDirectory(prefix="motionmodels-", dir=slicer.app.temporaryPath, ignore_cleanup_errors=True)
