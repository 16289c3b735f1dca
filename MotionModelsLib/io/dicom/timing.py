"""Which of DICOM's many clocks orders a series."""

import re
from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from ...geometry import Array
from ..tables import unwrap_midnight
from .frames import DicomFrame

_TIME = re.compile(r"(\d\d):?(\d\d):?(\d\d(?:\.\d*)?)(?:[+-]\d{4})?")
_COUNTERS = ("TemporalPositionIndex", "TemporalPositionIdentifier", "InstanceNumber")


def _moments(days: Sequence[str], times: Sequence[str]) -> Array | None:
    """Seconds from the earliest. Scanners that leave out the date, or keep it past midnight, are allowed for."""
    matches = [match for time in times if (match := _TIME.fullmatch(time))]
    if len(matches) < len(times):
        return None
    seconds = np.array([int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3]) for match in matches])
    try:
        ordinals = {day: date.fromisoformat(day).toordinal() for day in set(days)}
    except ValueError:
        ordinals = {}
    if len(ordinals) > 1:
        seconds += 86400 * (np.array([ordinals[day] for day in days]) - min(ordinals.values()))
    else:
        seconds = unwrap_midnight(seconds)
    return seconds - seconds.min()


class _Clocks:
    """One column of values per tag, or None where a frame lacks it."""

    def __init__(self, frames: Sequence[DicomFrame]) -> None:
        self.frames = frames

    def texts(self, tag: str) -> list[str]:
        return [frame.clocks.get(tag, "") for frame in self.frames]

    def numbers(self, tag: str, scale: float = 1.0) -> Array | None:
        try:
            values = np.array(self.texts(tag), float) * scale
        except ValueError:
            return None
        return values if np.isfinite(values).all() else None

    def date_time(self, tag: str) -> Array | None:
        texts = self.texts(tag)
        return _moments([text[:8] for text in texts], [text[8:] for text in texts])

    def date_and_time(self, prefix: str) -> Array | None:
        return _moments(self.texts(f"{prefix}Date"), self.texts(f"{prefix}Time"))

    def acquisition(self) -> Iterator[tuple[str, Array | None]]:
        for tag in ("FrameAcquisitionDateTime", "FrameReferenceDateTime"):
            yield tag, self.date_time(tag)
        yield "AcquisitionTime", self.date_and_time("Acquisition")
        yield "AcquisitionDateTime", self.date_time("AcquisitionDateTime")

    def offsets(self) -> Iterator[tuple[str, Array | None]]:
        yield "TemporalPositionTimeOffset", self.numbers("TemporalPositionTimeOffset")
        for tag in ("TriggerTime", "NominalCardiacTriggerDelayTime"):
            yield tag, self.numbers(tag, 1e-3)
        period = self.numbers("FrameTime", 1e-3)
        yield "FrameTime", None if period is None else period * [frame.index for frame in self.frames]


def _separates(times: Array, plane_of: Array) -> bool:
    """Whether no two frames of one plane share a time."""
    order = np.lexsort((times, plane_of))
    return not np.any((np.diff(plane_of[order]) == 0) & (np.diff(times[order]) < 1e-6))


def _agrees(times: Array, coarse: Array) -> bool:
    """Whether the times never put frames in another order than a coarser clock does."""
    return bool(np.all(np.diff(coarse[np.lexsort((coarse, times))]) >= 0))


def choose_clock(frames: Sequence[DicomFrame], plane_of: Array) -> tuple[Array, Array | None, str]:
    """The order of the frames, their times from 0 in that order, and the tag that gave them.

    A clock is trusted if it tells the frames of every plane apart and does not contradict the acquisition time.
    Without one the times are None, and the tag is the counter that gave the order.
    """
    clocks = _Clocks(frames)
    absolute = [(tag, times) for tag, times in clocks.acquisition() if times is not None]
    coarse_tag, coarse = absolute[0] if absolute else ("", np.zeros(len(frames)))
    candidates = list(absolute)
    for tag, offsets in clocks.offsets():
        if offsets is not None:
            candidates += [(tag, offsets), (f"{coarse_tag} + {tag}", coarse + offsets)]
    if (content := clocks.date_and_time("Content")) is not None:
        candidates.append(("ContentTime", content))
    trusted = [(tag, times) for tag, times in candidates if _separates(times, plane_of) and _agrees(times, coarse)]
    if trusted:
        tag, times = next((pair for pair in trusted if np.ptp(pair[1]) > 0 and pair[0] != "ContentTime"), trusted[0])
        order = np.argsort(times, kind="stable")
        return order, np.round(times[order] - times.min(), 6), tag
    for tag in _COUNTERS:
        if (count := clocks.numbers(tag)) is not None:
            order = np.lexsort((count, coarse))
            if _separates(count + coarse * 1e9, plane_of):
                return order, None, tag
    return np.argsort(coarse, kind="stable"), None, "file name and frame number"


def acquisition_span(series: Sequence[Sequence[DicomFrame]]) -> Array:
    """``(series, 2)``: the first and last acquisition time of each on one clock, or zeros where there is none."""
    clocks = _Clocks([frame for frames in series for frame in frames])
    times = next((times for _, times in clocks.acquisition() if times is not None), np.zeros(len(clocks.frames)))
    parts = np.split(times, np.cumsum([len(frames) for frames in series])[:-1])
    return np.array([(part.min(), part.max()) for part in parts])
