"""The advisory gate: open only while every watched target is surely within its margin."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..geometry import Array, Grid, Image
from .targets import Targets, occupied_corners

_MAP_STEPS = 80


class GateDecision(NamedTuple):
    """``reason`` is ``ok`` when open; else ``beyond-margin``, ``no-target`` or the status that closed the gate.

    ``share_outside`` is the largest share of a watched target beyond its margin, and NaN where that is unknown.
    """

    open: bool
    reason: str
    share_outside: float = float("nan")


class Gate:
    """Each target's window is the target as drawn, grown by ``margin_mm``.

    A sample of a target counts as outside when any part of its 95% sphere is. A point must be inside; a structure
    may have ``share`` of its volume outside. Without ``labels`` the gate watches all targets.
    """

    def __init__(self, targets: Targets, margin_mm: float, share: float, labels: Sequence[str] = ()) -> None:
        self._targets, self._margin_mm, self._share = targets, margin_mm, share
        self.watched = targets.named(labels) if labels else np.arange(len(targets))
        points = self.watched[self.watched < targets.point_count]
        self._points = slice(len(points)) if len(points) == targets.point_count else points
        self._drawn = targets.samples[self._points]
        self._distances = {
            index: signed_distance(targets.structures[index].mask, margin_mm)
            for index in self.watched[len(points) :] - targets.point_count
        }

    def decide(self, moved: Array, radii: Array) -> GateDecision:
        """The decision for trusted positions and radii of ``Targets.samples``. A NaN counts as outside."""
        if not len(self.watched):
            return GateDecision(False, "no-target")
        share = 0.0
        if len(self._drawn):
            shift = moved[self._points] - self._drawn
            reach = np.sqrt(np.einsum("nc,nc->n", shift, shift)) + radii[self._points]
            share = 0.0 if reach.max() <= self._margin_mm else 1.0
        for index, distance in self._distances.items():
            reach = distance.sample(self._targets.by_structure(moved)[index]) + self._targets.by_structure(radii)[index]
            share = max(share, 1 - np.count_nonzero(reach <= self._margin_mm) / len(reach))
        return GateDecision(True, "ok", share) if share <= self._share else GateDecision(False, "beyond-margin", share)


def signed_distance(mask: Image, reach_mm: float) -> Image:
    """Distance in mm to the surface of a mask, negative inside, on a grid whose edges lie beyond ``reach_mm``."""
    from scipy.ndimage import distance_transform_edt

    corners = occupied_corners(mask)
    step = max((np.ptp(corners, axis=0).max() + 2 * reach_mm) / _MAP_STEPS, 0.4)
    grid = Grid.around(corners, step, margin_mm=reach_mm + 2 * step)
    inside = mask.grid.contains(points := grid.points())
    index = np.rint(mask.grid.ras_to_index(points[inside])).astype(int).clip(0, np.array(mask.grid.size) - 1)
    inside[inside] = mask.array[index[:, 2], index[:, 1], index[:, 0]] != 0
    if not inside.any():  # thinner than a step everywhere
        index = np.rint(grid.ras_to_index(mask.grid.index_to_ras(np.argwhere(mask.array)[:, ::-1]))).astype(int)
        inside[index[:, 2], index[:, 1], index[:, 0]] = True
    steps = np.where(inside, 0.5 - distance_transform_edt(inside), distance_transform_edt(~inside) - 0.5)
    return Image(grid, (steps * step).astype(np.float32))
