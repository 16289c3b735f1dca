"""Adds up, for each piece of tissue, what it met while it moved through a dose or temperature volume."""

from collections.abc import Iterable

import numpy as np

from ..errors import InputError
from ..geometry import Array, Grid, Image, Motion, PushField
from .anatomy import coarsened, evaluate

COMBINATIONS = ("mean", "sum", "max", "cem43")
_NODES = 300_000


def seen_by_tissue(volume: Image, motion: Motion, grid: Grid) -> Array:
    """For the tissue that rests at each voxel of ``grid``, the volume's value where that tissue is now.

    Beyond the volume, its edge values persist.
    """
    pull = motion.field()
    nodes = coarsened(grid.with_spacing(np.maximum(grid.spacing, motion.grid.spacing.min())), _NODES)
    push = PushField(nodes, evaluate(lambda points: pull.unmap(points) - points, nodes))
    return evaluate(lambda points: volume.sample(push.map(points)), grid)


def accumulate(moments: Iterable[tuple[Image, Motion, float]], combine: str = "mean") -> Image:
    """Combine moments of ``(volume, motion, seconds)`` on the reference anatomy, on the first volume's grid.

    ``mean`` is weighted by time: it turns a dose planned in the room into the dose that moving tissue received.
    ``sum`` adds volumes that each hold one interval's dose. ``max`` gives the peak. ``cem43`` reads °C and gives
    the thermal dose in equivalent minutes at 43 °C (Sapareto and Dewey).
    """
    if combine not in COMBINATIONS:
        raise InputError(f"--combine must be one of {', '.join(COMBINATIONS)}, not {combine!r}")
    grid, total, total_s = None, np.array(-np.inf if combine == "max" else 0.0), 0.0
    for volume, motion, seconds in moments:
        grid, total_s = grid or volume.grid, total_s + seconds
        values = seen_by_tissue(volume, motion, grid).astype(float)
        if combine == "cem43":
            values = np.exp2(np.minimum((values - 43) * np.where(values < 43, 2, 1), 100)) / 60
        weight = 1 if combine == "sum" else seconds
        total = np.maximum(total, values) if combine == "max" else total + weight * values
    if grid is None:
        raise InputError("there is no moment to accumulate")
    return Image(grid, (total / total_s if combine == "mean" else total).astype(np.float32))


def group_moments(displacements: Array, seconds: Array, groups: int) -> tuple[Array, Array]:
    """Indices of at most ``groups`` moments that stand for all, and the time that each stands for.

    ``displacements`` has one row per moment. The group that is most spread out is halved along its main axis, again
    and again; the moment nearest to a group's mean stands for it.
    """

    def offsets(members: Array) -> Array:
        return displacements[members] - np.average(displacements[members], 0, seconds[members])

    parts, spreads = [np.arange(len(seconds))], [np.inf]
    while len(parts) < groups and max(spreads) > 1e-6:
        members = parts.pop(widest := int(np.argmax(spreads)))
        del spreads[widest]
        centred = offsets(members)
        beyond = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
        for half in (half for half in (members[beyond], members[~beyond]) if len(half)):
            parts.append(half)
            spreads.append(float(np.sum(offsets(half) ** 2)) if len(half) < len(members) else 0.0)
    chosen = [members[np.argmin(np.sum(offsets(members) ** 2, 1))] for members in parts]
    return np.array(chosen), np.array([seconds[members].sum() for members in parts])
