"""The parent's side of the engine. It uses no threads and, but for :meth:`Engine.close`, never waits."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ...geometry import Frame
from ...link.endpoint import Endpoint
from .channel import Latest, Ordered
from .sources import Source
from .state import EngineState, Phase

if TYPE_CHECKING:
    from ..session import TrackingOptions

_LIBRARY_ROOT = Path(__file__).resolve().parents[3]
_LIFELINE = Path(__file__).with_name("lifeline.py")
_CLOSE_S, _SILENCE_S = 1.8, 0.5


class Engine:
    """Starts a child process that records slices into ``out/recording``, tracks them and writes results into ``out``.

    Call :meth:`poll` on a timer and :meth:`close` at the end. Nothing here raises for bad input: the run fails, with
    a message. ``results`` is where to send TRANSFORM and STATUS. ``frames`` ends the run after that many slices.
    ``resume`` continues an interrupted run in ``out``. The dense field is on the model's own grid, coarsened if that
    has over ``field_voxels``.
    """

    def __init__(
        self,
        source: Source,
        options: "TrackingOptions",
        out: Path | str,
        *,
        results: Endpoint | None = None,
        frames: int | None = None,
        resume: bool = False,
        field_voxels: int = 150_000,
        python: str = sys.executable,
    ) -> None:
        self.out = Path(out).absolute()
        self.state = EngineState()
        """The newest state that :meth:`poll` has given."""
        self._pushed, self._closed = 0, False
        self._folder = Path(tempfile.mkdtemp(prefix="motionmodels-engine-"))
        self._tidy = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._commands, self._slices = Ordered(self._folder, "command"), Ordered(self._folder, "slice")
        self._states, self._references = Latest(self._folder, "state"), Latest(self._folder, "reference")
        self._send(
            "start",
            source=[type(source).__name__, asdict(source)],
            options=asdict(options),
            out=self.out,
            results=results and asdict(results),
            frames=frames,
            resume=resume,
            field_voxels=field_voxels,
        )
        with (self._folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [python, "-P", _LIFELINE, _LIBRARY_ROOT, self._folder],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                start_new_session=os.name == "posix",  # Ctrl-C in the parent's terminal is the parent's to handle
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    @property
    def alive(self) -> bool:
        """Whether the child process exists."""
        return self._process.poll() is None

    @property
    def pid(self) -> int:
        """The child's process id."""
        return self._process.pid

    @property
    def backlog(self) -> int:
        """How many pushed slices the engine had yet to take at the last poll. Push ahead by a few dozen at most."""
        return self._pushed - self.state.received - self.state.refused

    def poll(self) -> EngineState | None:
        """The newest state, or None if nothing has changed. The last state is ``finished`` or ``failed``."""
        if self._closed or self.state.over:
            return None
        alive = self.alive  # asked first, so that a child's last words are always read
        news, reference = self._states.take(), self._references.take()
        state = self.state if news is None else _state_from(news)
        if not alive and not state.over:
            state = state.ended(Phase.FAILED, self._obituary())
        elif state.status == "ok" and time.perf_counter() > state.expires_s + _SILENCE_S:
            state = state.withheld("stalled")  # the child is too busy to say so itself
        if state is self.state and reference is None:
            return None
        self.state = replace(state, reference=reference["reference"] if reference else None)
        return self.state

    def push(self, frame: Frame) -> None:
        """Hand a slice to a ``Pushed`` source. It may be one voxel thick along any axis; its pixels are copied."""
        if self._listening:
            self._slices.put({"image": frame.image, "time_s": frame.time_s})
            self._pushed += 1

    def finish(self) -> None:
        """Say that no more slices will be pushed. The engine stops once it has tracked those that were."""
        if self._listening:
            self._slices.put({})

    def pause(self) -> None:
        """Stop estimating and close the gate. Files and the phantom wait; a scanner is still recorded."""
        self._send("pause", paused=True)

    def resume(self) -> None:
        """Carry on after :meth:`pause`."""
        self._send("pause", paused=False)

    def freeze(self, frozen: bool = True) -> None:
        """Stop learning, or start again. A frozen model still calibrates."""
        self._send("freeze", frozen=frozen)

    def save_model(self, path: Path | str) -> None:
        """Have the model saved. ``saves`` in the state rises when it has been."""
        self._send("save", path=Path(path).absolute())

    def stop(self) -> None:
        """Free the ports at once, then write ``model.mmodel``, the summary and the report. Keep polling."""
        self._send("stop")

    def close(self) -> None:
        """End the child within two seconds, whatever it is doing. The recording is whole; the report may be missing."""
        if self._closed:
            return
        assert self._process.stdin is not None
        with contextlib.suppress(OSError), self._process.stdin as lifeline:
            lifeline.write(b"q")
        try:
            self._process.wait(_CLOSE_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if (news := self._states.take()) is not None:
            self.state = _state_from(news)
        if not self.state.over:
            self.state = self.state.ended(Phase.FAILED, "The engine was closed before it had written its results.")
        self._closed = True
        self._states.close()
        self._references.close()
        self._tidy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _listening(self) -> bool:
        return not self._closed and self.state.active

    def _send(self, command: str, **values: Any) -> None:
        if self._listening:
            self._commands.put({"command": command, **values})

    def _obituary(self) -> str:
        log = self._folder / "log"
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2] if log.exists() else ""
        message = f"The engine ended unexpectedly (exit status {self._process.returncode}). {last_line}".strip()
        recording = self.out / "recording"
        return f"{message}\nThe slices received are in {recording}." if recording.exists() else message


def _state_from(news: dict[str, Any]) -> EngineState:
    """The state, with the types that JSON lost."""
    news.update(phase=Phase(news["phase"]), labels=tuple(news["labels"]), target_status=tuple(news["target_status"]))
    return EngineState(**news)
