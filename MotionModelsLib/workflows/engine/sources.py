"""Where the engine's slices come from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...link.endpoint import Endpoint


@dataclass(frozen=True)
class Files:
    """A folder or file of slices, played at ``speed`` times its own pace. Speed 0 tracks every slice, flat out.

    The other fields are those of ``read_slices``.
    """

    path: Path | str
    speed: float = 1.0
    series: str | None = None
    period_s: float | None = None
    time_axis: str | None = None


@dataclass(frozen=True)
class Phantom:
    """The built-in phantom, streamed over loopback at ``speed`` times its own pace; 0 tracks every slice, flat out.

    ``changes`` replaces fields of ``ScanSettings()``, or of ``ScanSettings.small()``, with numbers or text. Where the
    tracking options name no reference or no targets, the phantom's own are used.
    """

    speed: float = 1.0
    small: bool = False
    changes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Pushed:
    """Slices that the parent hands over. With ``every_slice`` none is skipped, and waiting for one is no stall."""

    every_slice: bool = False


Source = Endpoint | Files | Phantom | Pushed
"""An ``Endpoint`` is a scanner."""

SOURCES = {kind.__name__: kind for kind in (Endpoint, Files, Phantom, Pushed)}
