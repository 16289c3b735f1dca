"""What every live method offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum

from ..geometry import Array, Frame, Image, Motion


class Status(StrEnum):
    """``ok``, or the reason not to trust an estimate."""

    OK = "ok"
    CALIBRATING = "calibrating"
    BLANK = "blank"
    MISMATCH = "mismatch"
    SUDDEN = "sudden-motion"
    RECOVERING = "recovering"
    UNKNOWN_PLANE = "unknown-plane"
    OUTSIDE = "outside"
    STALLED = "stalled"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Estimate:
    """The answer to one slice. ``motion`` is None where there is none; a motion that is not ``ok`` is a best guess."""

    time_s: float
    status: Status
    motion: Motion | None = None


class Tracker(ABC):
    """A model fed one slice at a time. Call :meth:`estimate`, deliver the result, then call :meth:`learn`.

    Results depend only on the order of these calls, never on the clock. With ``adapt`` off, the model still
    calibrates, and then stays as it is. ``version`` rises whenever the model changes.
    """

    adapt: bool = True
    version: int = 0

    @abstractmethod
    def estimate(self, frame: Frame) -> Estimate:
        """The 3D motion at this slice. This is the latency path."""

    @abstractmethod
    def learn(self) -> None:
        """Learn from the slice last estimated, if it was trusted. After calibration, one call is a short step."""

    @abstractmethod
    def revisit(self, frame: Frame) -> Motion | None:
        """The motion of an earlier slice under the present model, which does not change. None until calibrated."""

    @property
    @abstractmethod
    def calibration(self) -> float:
        """Progress towards the first estimate, from 0 to 1."""

    @abstractmethod
    def reference(self) -> Image | None:
        """The anatomy at rest, as the model knows it, or None while it does not."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """Plain numeric arrays from which the class's ``from_state`` resumes."""
