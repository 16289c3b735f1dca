"""Long work that never holds the interface.

A job is a generator. A timer runs it on the main thread, one short step at a time, so it may touch the scene. For
anything slow it delegates, with ``yield from``, to a thread or a child process.
"""

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import qt
import slicer

from MotionModelsLib.errors import InputError

from . import ROOT

T = TypeVar("T")


class Pause(NamedTuple):
    """What a step yields: how long to wait before the next, and any news of progress."""

    ms: int = 0
    stage: str = ""
    share: float | None = None


Steps = Generator[Pause, None, T]


class Note(str):
    """A job's result that the panel shows as it is."""


class Job:
    """Starts running ``steps`` from the event loop. ``onEnd`` is called once, however the job ends."""

    def __init__(self, title: str, steps: Steps[Any], onEnd: Callable[["Job"], None] = lambda job: None) -> None:
        self.title, self.progress = title, Pause()
        self.running = True
        self.result: Any = None
        self.error: Exception | None = None
        self._steps, self._onEnd = steps, onEnd
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)  # so that a step which processes events is never entered twice
        self._timer.connect("timeout()", self._step)
        self._timer.start(0)

    def wait(self) -> Any:
        """For scripts: process events until the job ends, then return its result or raise its error."""
        waitUntil(lambda: not self.running)
        if self.error:
            raise self.error
        return self.result

    def cancel(self) -> None:
        """End the job now, and any process that it started."""
        if self.running:
            try:
                self._steps.close()
            finally:
                self._end()

    def _step(self) -> None:
        try:
            self.progress = next(self._steps)
        except StopIteration as stop:
            self.result = stop.value
        except Exception as error:
            self.error = error
            logging.error("%s: %s", self.title, error, exc_info=not isinstance(error, InputError | OSError))
        else:
            self._timer.start(self.progress.ms)
            return
        self._end()

    def _end(self) -> None:
        self.running = False
        self._timer.stop()
        self._timer.disconnect("timeout()", self._step)  # PythonQt would otherwise keep this job alive
        self._onEnd(self)


def waitUntil(condition: Callable[[], Any], timeout_s: float | None = None) -> None:
    """For scripts and tests: keep the application running until the condition holds."""
    start = time.monotonic()
    while not condition():
        if timeout_s is not None and time.monotonic() - start > timeout_s:
            raise TimeoutError(f"still waiting after {timeout_s:g} s")
        slicer.app.processEvents()
        time.sleep(0.001)


def inThread(function: Callable[..., T], *arguments: Any) -> Steps[T]:
    """Call a function, which must not touch the scene, in a thread."""
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    thread = threading.Thread(target=call, daemon=True)
    thread.start()
    while not future.done():
        yield Pause(1)
        thread.join(0.004)  # Slicer's idle event loop keeps the interpreter lock; waiting here hands it over
    return future.result()


def runCommand(*arguments: str | Path, names: dict[Path, str] | None = None) -> Steps[str]:
    """Run a ``motionmodels`` command in a child process, and return what it printed.

    ``names`` gives the node that each temporary file stands for, so that an error speaks of what the user chose.
    """
    with tempfile.TemporaryDirectory(prefix="motionmodels-", ignore_cleanup_errors=True) as folder:
        output, errors = Path(folder, "output"), Path(folder, "errors")
        with output.open("wb") as stdout, errors.open("wb") as stderr:
            child = subprocess.Popen(
                [sys.executable, "-m", "MotionModelsLib", *arguments],
                cwd=ROOT,
                env={**os.environ, "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=os.name == "posix",
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        try:
            while child.poll() is None:
                yield _progress(output)
        finally:
            if child.poll() is None:
                _kill(child)
        if child.returncode:
            raise _failure(child.returncode, _text(errors).strip(), names or {})
        return _text(output)


def _failure(status: int, complaint: str, names: dict[Path, str]) -> Exception:
    for path, name in names.items():
        complaint = complaint.replace(str(path), name)
    if status == 2:
        return InputError(complaint.rpartition("motionmodels: ")[2])
    lastLine = complaint.rpartition("\n")[2]
    return ChildProcessError(f"The work ended unexpectedly (exit status {status}). {lastLine}".strip())


def _text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace")


def _progress(output: Path) -> Pause:
    """The last whole line that ``--progress json`` has printed."""
    lines = [line for line in _text(output).split("\n")[-3:-1] if line.startswith('{"stage"')]
    if not lines:
        return Pause(50)
    news = json.loads(lines[-1])
    return Pause(50, news["stage"], news["done"] / news["total"] if news["total"] else None)


def _kill(child: subprocess.Popen[bytes]) -> None:
    """End a child with its descendants: Slicer's Python is a launcher that starts the real interpreter."""
    if sys.platform == "win32":
        command = ["taskkill", "/T", "/F", "/PID", str(child.pid)]
        subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()
