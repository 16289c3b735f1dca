"""PLUS sequence files, whose frames each have a time stamp and named transforms such as ``ImageToReference``."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import InputError
from ..geometry import LPS_TO_RAS, Array, Grid
from .nrrd import with_normal

_SPACES = ("RAS", "LPS", "Patient", "Reference", "World", "Tracker")  # in order of preference


def is_plus(fields: Mapping[str, str]) -> bool:
    """Whether a header is that of a PLUS sequence."""
    return any(key.startswith("Seq_Frame") for key in fields)


def place_frames(
    fields: Mapping[str, str], size: Sequence[int], spacing: Sequence[float]
) -> tuple[dict[int, Grid], Array | None, tuple[str, ...]]:
    """The grids of the valid frames by their index, their times, and what was assumed or left out."""
    if len(size) != 3:
        raise InputError("is a PLUS sequence of volumes or colour images; only grey 2D frames are read")
    frames: dict[int, dict[str, str]] = {}
    for key, value in fields.items():
        if (match := re.fullmatch(r"Seq_Frame(\d+)_(\w+)", key)) and int(match[1]) < size[2]:
            frames.setdefault(int(match[1]), {})[match[2]] = value.strip()
    space, route = _route({name for frame in frames.values() for name in frame})
    statuses = ["ImageStatus", *(f"{name}Status" for name, _ in route)]
    grids = {}
    for at, frame in sorted(frames.items()):
        if all(name in frame for name, _ in route) and all(frame.get(name, "OK") == "OK" for name in statuses):
            grids[at] = _grid(
                _compose(frame, route)[:3] * (LPS_TO_RAS[:, None] if space == "LPS" else 1), size, spacing
            )
    notes = [f"frames that PLUS marked invalid were left out: {size[2] - len(grids)}"] * (len(grids) < size[2])
    notes += [f"PLUS's {space} coordinates were read as RAS"] * (space not in ("RAS", "LPS"))
    stamps = [frames[at].get("Timestamp") for at in grids]
    return grids, None if None in stamps else np.array(stamps, float), tuple(notes)


def _route(names: set[str]) -> tuple[str, list[tuple[str, bool]]]:
    """The best space that the transforms lead to from the image, and each on the way with whether it is inverted."""
    links = [match for name in sorted(names) if (match := re.fullmatch(r"(\w+?)To([A-Z]\w*)Transform", name))]
    routes: dict[str, list[tuple[str, bool]]] = {"IMAGE": []}
    queue = ["IMAGE"]
    for here in queue:
        for link in links:
            for start, end in ((1, 2), (2, 1)):
                if link[start].upper() == here and (there := link[end].upper()) not in routes:
                    routes[there] = [*routes[here], (link[0], start == 2)]
                    queue.append(there)
    for space in _SPACES:
        if space.upper() in routes:
            return space, routes[space.upper()]
    raise InputError("its frames have no ImageToReference transform or chain to one, so their place is unknown")


def _compose(frame: Mapping[str, str], route: list[tuple[str, bool]]) -> Array:
    matrix = np.eye(4)
    for name, inverted in route:
        step = np.array(frame[name].split(), float).reshape(4, 4)
        matrix = (np.linalg.inv(step) if inverted else step) @ matrix
    return matrix


def _grid(matrix: Array, size: Sequence[int], spacing: Sequence[float]) -> Grid:
    steps = with_normal(matrix[:, 0] * spacing[0], matrix[:, 1] * spacing[1], float(np.linalg.norm(matrix[:, 2])))
    return Grid((size[0], size[1], 1), matrix[:, 3], np.transpose(steps))
