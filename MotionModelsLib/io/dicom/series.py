"""Sorting a heap of DICOM files into series, and choosing among them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...geometry import Grid
from ..planes import group_planes, stacks
from ..stored import StoredImage, StoredSeries, natural_key
from .frames import DicomFrame, read_frames
from .timing import acquisition_span, choose_clock

_ANATOMICAL = ("magnitude", "water", "in-phase", "opposed-phase", "fat")  # in order of preference


@dataclass(frozen=True, eq=False)
class DicomSeries:
    """The frames of one series that share a contrast. ``name`` is what selects it: ``9``, ``9-phase``, ``9-echo2``."""

    name: str
    frames: list[DicomFrame]

    @property
    def images(self) -> list[StoredImage]:
        """The frames that can be used."""
        return [frame.image for frame in self.frames if frame.image is not None]

    @cached_property
    def planes(self) -> list[Grid]:
        """Its distinct planes."""
        return group_planes(self.images)[0]

    def __str__(self) -> str:
        first = self.frames[0]
        description = "".join(filter(str.isprintable, first.description))
        content = f"frames: {len(self.frames)}, planes: {len(self.planes)}" if self.images else first.problem
        return f"{self.name} ({f'{description}: ' if description else ''}{first.component}, {content})"


def find_series(paths: Iterable[Path]) -> list[DicomSeries]:
    """Every image series in the files, by series number. Second copies of a file are dropped."""
    by_uid: dict[tuple[str, str], list[DicomFrame]] = defaultdict(list)
    seen: dict[tuple[object, ...], DicomFrame] = {}
    for frame in (frame for path in paths for frame in read_frames(path)):
        first = seen.setdefault((frame.instance_uid, frame.index, *frame.clocks.values()), frame)
        if first is frame or not _is_copy(frame, first):
            by_uid[frame.series_number or "0", frame.series_uid].append(frame)
    found: list[DicomSeries] = []
    uses: Counter[str] = Counter()
    for (number, _), frames in sorted(by_uid.items(), key=lambda item: natural_key(item[0][0])):
        uses[number] += 1
        found += _split_contrasts(number if uses[number] == 1 else f"{number}.{uses[number]}", frames)
    return found


def _is_copy(frame: DicomFrame, first: DicomFrame) -> bool:
    """Anonymisers may give different images one UID, so the pixels decide."""
    one, other = frame.image, first.image
    return bool(one and other and one.grid.matches(other.grid) and np.array_equal(one.load(), other.load()))


def _split_contrasts(name: str, frames: list[DicomFrame]) -> list[DicomSeries]:
    """The series by component and echo. The first is the best for tracking, and takes the plain name."""
    by_component: dict[str, list[DicomFrame]] = defaultdict(list)
    for frame in frames:
        by_component[frame.component].append(frame)
    parts: list[DicomSeries] = []
    for component in sorted(by_component, key=lambda kind: (*_ANATOMICAL, kind).index(kind)):
        stem = f"{name}-{component}" if parts else name
        for at, echo in enumerate(_split_echoes(by_component[component])):
            parts.append(DicomSeries(f"{stem}-echo{at + 1}" if at else stem, echo))
    return parts


def _split_echoes(frames: list[DicomFrame]) -> list[list[DicomFrame]]:
    """Echoes are contrasts only where they share a plane: each plane of a cine may have its own echo time."""
    echoes = sorted({frame.echo for frame in frames}, key=natural_key)
    if len(echoes) == 1 or any(frame.image is None for frame in frames):
        return [frames]
    plane_of = group_planes(DicomSeries("", frames).images)[1].tolist()
    if len(set(zip(plane_of, (frame.echo for frame in frames), strict=True))) == len(set(plane_of)):
        return [frames]
    return [[frame for frame in frames if frame.echo == echo] for echo in echoes]


def anatomical(found: Sequence[DicomSeries]) -> list[DicomSeries]:
    """The best contrast of each series, without phase images, localizers and screen captures."""
    return [one for one in found if "-" not in one.name[1:] and one.images and one.frames[0].component in _ANATOMICAL]


def choose_series(found: Sequence[DicomSeries], wanted: str | None, source: Path, purpose: str) -> list[DicomSeries]:
    """The series named in ``wanted``, with commas between, or those that leave no doubt for the purpose.

    The purpose is ``stream`` (slices over time), ``volume`` (one scan, or one per phase) or ``all``.
    """
    listing = "; ".join(map(str, found[:20])) + ("; ..." if len(found) > 20 else "")
    if not any(one.images for one in found):
        first = found[0].frames[0] if found else None
        raise InputError(f"{first.path}: {first.problem}" if first else f"{source}: holds no DICOM images")
    if wanted is not None and wanted != "all":
        names = {key: one for one in found[::-1] for key in (one.name, one.frames[0].series_uid)}
        for name in wanted.split(","):
            if name.strip() not in names:
                raise InputError(f"{source}: has no series {name.strip()!r}; it holds {listing}")
        return list(dict.fromkeys(names[name.strip()] for name in wanted.split(",")))
    usable = anatomical(found)
    if purpose == "volume" and len(found) == 1 and found[0].frames[0].component == "dose":
        return list(found)
    cines = [one for one in usable if len(one.frames) > len(one.planes)]
    if usable and (wanted == "all" or purpose == "all" or len(usable) == 1 or (not cines and _same_planes(usable))):
        return usable
    if purpose == "stream" and cines and _simultaneous(cines):
        return cines
    how = "choose with --series" if purpose == "stream" else "put the one to use in a folder of its own"
    raise InputError(f"{source}: holds {'several' if usable else 'no'} anatomical series; {how}: {listing}")


def _same_planes(series: Sequence[DicomSeries]) -> bool:
    """Whether these look like one series per time point."""
    planes = group_planes([image for one in series for image in one.images])[0]
    return all(len(one.planes) == len(planes) for one in series)


def _simultaneous(series: Sequence[DicomSeries]) -> bool:
    """Whether these are different planes of one interleaved scan, which some scanners store as a series each."""
    if len(series) == 1:
        return True
    planes = group_planes([image for one in series for image in one.images])[0]
    spans = acquisition_span([one.frames for one in series])
    return len(planes) == sum(len(one.planes) for one in series) and spans[:, 0].max() < spans[:, 1].min()


def open_series(found: Sequence[DicomSeries], source: Path, wanted: str | None, purpose: str) -> StoredSeries:
    """The chosen series' frames in time order."""
    return _in_time_order(choose_series(found, wanted, source, purpose), found, source)


def open_volumes(found: Sequence[DicomSeries], source: Path, wanted: str | None) -> StoredSeries:
    """The chosen series' volumes. None mixes series: the phases of a 4D CT are acquired in no fixed order."""
    chosen = choose_series(found, wanted, source, "volume")
    volumes = [volume for one in chosen for volume in stacks(_in_time_order([one], found, source).images, source)]
    return StoredSeries(volumes, notes=_choice(chosen, found))


def _choice(chosen: Sequence[DicomSeries], found: Sequence[DicomSeries]) -> tuple[str, ...]:
    left_out = "; ".join(str(one) for one in found if one not in chosen)
    note = f"read series {', '.join(one.name for one in chosen)}{left_out and f' and left out {left_out}'}"
    return (note,) if len(found) > 1 else ()


def _in_time_order(chosen: Sequence[DicomSeries], found: Sequence[DicomSeries], source: Path) -> StoredSeries:
    frames = [frame for one in chosen for frame in one.frames]
    for frame in frames:
        if frame.image is None:
            raise InputError(f"{frame.path}: {frame.problem}")
    if len({frame.frame_of_reference for frame in frames} - {""}) > 1 and len(chosen) > 1:
        names = ", ".join(one.name for one in chosen)
        raise InputError(f"{source}: series {names} are in different frames of reference, so cannot be combined")
    images = [image for one in chosen for image in one.images]
    order, times, timing = choose_clock(frames, group_planes(images)[1])
    notes = list(_choice(chosen, found))
    if timing == "ContentTime":
        notes.append("no acquisition time tells the frames apart; ContentTime may be when they were reconstructed")
    return StoredSeries([images[at] for at in order], times, timing, tuple(notes))
