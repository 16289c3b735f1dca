"""Turns a breathing signal, in any unit and with any offset, into the diaphragm's position below exhale."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..geometry import Array
from . import UNITS

_PLAUSIBLE_RANGE_MM = (2.0, 80.0)


@dataclass(frozen=True)
class SignalOptions:
    """What a signal means. Without ``units`` it must look like millimetres of diaphragm motion.

    ``exhale`` and ``inhale`` are its values at rest and in an ordinary full breath, if they are known.
    ``column`` names the signal in a table that has several.
    """

    units: str | None = None
    inhale_high: bool = False
    column: str | None = None
    exhale: float | None = None
    inhale: float | None = None

    def __post_init__(self) -> None:
        if self.units is not None and self.units not in UNITS:
            raise InputError(f"{self.units!r} is not a unit of a signal; use one of {', '.join(UNITS)}")
        if not all(np.isfinite(level) for level in (self.exhale, self.inhale) if level is not None):
            raise InputError("--exhale and --inhale must be finite numbers")

    @property
    def mm_per_unit(self) -> float | None:
        """None for a signal in arbitrary units."""
        return UNITS[self.units or "mm"]


@dataclass(frozen=True)
class Calibration:
    """``gain * (value - exhale)`` is the surrogate: 0 at exhale, and negative millimetres on inhaling."""

    exhale: float
    gain: float

    def __call__(self, values: Array | float) -> Array:
        return self.gain * (np.asarray(values) - self.exhale)


def calibrate(values: Array, options: SignalOptions, source: object, range_mm: float | None = None) -> Calibration:
    """Find a signal's exhale level and, given ``range_mm``, stretch it to span that (the paper's range calibration).

    Exhale is the sample at the 90th percentile, because the very highest is mostly noise. A signal in arbitrary units
    with no ``range_mm`` spans 1. ``source`` names the signal in messages.
    """
    sign = -1.0 if options.inhale_high else 1.0
    if options.exhale is not None and range_mm is None and options.mm_per_unit is not None:
        return Calibration(options.exhale, sign * options.mm_per_unit)
    top = np.quantile(sign * values, 0.9, method="higher") if options.exhale is None else sign * options.exhale
    bottom = np.quantile(sign * values, 0.005, method="lower") if options.inhale is None else sign * options.inhale
    span = float(top - bottom)
    if span < 0:
        raise InputError(f"{source}: its inhale level is {'below' if sign < 0 else 'above'} its exhale level")
    if span == 0:
        raise InputError(f"{source}: the signal does not vary, so its exhale and inhale levels are unknown")
    if range_mm is not None or options.mm_per_unit is None:
        return Calibration(float(sign * top), sign * (range_mm or 1.0) / span)
    if options.units is None and not _PLAUSIBLE_RANGE_MM[0] <= span <= _PLAUSIBLE_RANGE_MM[1]:
        raise InputError(
            f"{source}: the signal spans {span:.3g}, which is no diaphragm's range in mm; "
            f"declare its --units ({', '.join(UNITS)})"
        )
    return Calibration(float(sign * top), sign * options.mm_per_unit)
