"""What the simulated scanner acquires, how the phantom breathes, and what goes wrong."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ..errors import InputError

LAYOUTS = ("sweep", "orthogonal", "single")
EVENTS = ("cough", "shift", "blank", "corrupt", "foreign")
NUISANCES: dict[str, dict[str, Any]] = {
    "heartbeat": {"heartbeat_mm": 5.0},
    "breath-hold": {"reference_offset_mm": 5.0, "reference_dark_blood": True},
    "saturation": {"saturation": 0.6},
    "flicker": {"flicker": 0.12},
    "heating": {"heating": -0.6},
    "oblique": {"oblique_deg": 15.0},
}
"""The settings that turn on each nuisance at a realistic strength."""

_RANGES = {
    "frames": (1, 1_000_000),
    "rate_hz": (0.1, 100),
    "planes": (1, 128),
    "thickness_mm": (1, 30),
    "pixel_mm": (0.5, 10),
    "voxel_mm": (1, 8),
    "noise": (0, 1),
    "shading": (0, 1),
    "seed": (0, 2**32),
    "point_count": (1, 10_000),
    "deep_from": (0, 1),
    "drift_mm": (-20, 20),
    "drift_from": (0, 0.99),
    "heartbeat_mm": (0, 8),
    "reference_offset_mm": (-15, 15),
    "saturation": (0, 1),
    "flicker": (0, 0.5),
    "heating": (-1, 2),
    "oblique_deg": (-30, 30),
}


@dataclass(frozen=True)
class Event:
    """One of ``EVENTS``, starting at a frame. A cough lasts 1.5 s, a shift of 10 mm for good, the others a frame."""

    kind: str
    frame: int


@dataclass(frozen=True)
class ScanSettings:
    """A scan of the phantom. Equal settings give equal scans."""

    frames: int = 620
    rate_hz: float = 5.0
    layout: str = "sweep"
    """``sweep``: adjacent sagittal planes, then a coronal one. ``orthogonal``: one of each. ``single``: a sagittal."""
    planes: int = 30
    """The number of sagittal planes in a sweep."""
    thickness_mm: float = 8.0
    matrix: tuple[int, int] = (192, 208)
    """Columns and rows. The rows run from head to foot."""
    pixel_mm: float = 1.7
    voxel_mm: float = 2.0
    """The resolution at which the anatomy is painted."""
    noise: float = 0.025
    """The deviation of the Rician noise, as a share of the brightest tissue."""
    shading: float = 0.35
    """How much darker the middle of the body is than the skin under the coils."""
    seed: int = 0
    """Chooses the person, the breaths and the noise."""
    point_count: int = 20
    sampled: bool = False
    """Draw every frame's breathing state on its own, as the paper does, instead of breathing in time."""
    deep_from: float | None = None
    """The share of the scan after which breathing is deep."""
    drift_mm: float = 0.0
    """How far the organs' resting level has risen by the last frame."""
    drift_from: float = 0.4
    heartbeat_mm: float = 0.0
    reference_offset_mm: float = 0.0
    """How far below its exhale level the diaphragm is held for the reference."""
    reference_dark_blood: bool = False
    """Take the reference in another contrast."""
    saturation: float = 0.0
    """The share of signal lost where a frame crosses the last plane of the other orientation."""
    flicker: float = 0.0
    """The deviation of each frame's gain, and of the gain's slope across it."""
    heating: float = 0.0
    """The relative change in brightness around the tumour, which builds up from 30% to 60% of the scan."""
    oblique_deg: float = 0.0
    """Turns all planes about an axis that is none of the patient's."""
    events: tuple[Event, ...] = ()

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"the phantom's {name} must be from {low} to {high}, not {value}")
        if self.layout not in LAYOUTS:
            raise InputError(f"the phantom's layout must be one of {', '.join(LAYOUTS)}, not {self.layout!r}")
        if len(self.matrix) != 2 or not all(16 <= side <= 1024 for side in self.matrix):
            raise InputError(f"the phantom's matrix must have two sides of 16 to 1024 pixels, not {self.matrix}")
        for event in self.events:
            if event.kind not in EVENTS:
                raise InputError(f"an event must be one of {', '.join(EVENTS)}, not {event.kind!r}")
            if not 0 <= event.frame < self.frames:
                raise InputError(f"the {event.kind} at frame {event.frame} is outside the scan's {self.frames} frames")

    @classmethod
    def small(cls, **changes: Any) -> Self:
        """A quick scan in coarse pixels: six sagittal planes through the right lung and liver, and a coronal one."""
        small = cls(frames=140, planes=6, thickness_mm=10.0, matrix=(72, 88), pixel_mm=3.5, voxel_mm=4.0, noise=0.015)
        return replace(small, **{"point_count": 8, **changes})
