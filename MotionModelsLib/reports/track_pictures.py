"""The pictures of moving anatomy in a tracking report."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..geometry import Array, Frame, Grid, Image, Motion
from .page import data_uri

_PIXELS, _ARROW_STEP, _ANIMATED_STATES = 300, 14, 9
_NEAR_PLANE_MM = 8.0
_NAMES = ("sagittal", "coronal", "axial")
_RIGHT_AND_DOWN = np.array([[[0, -1, 0], [0, 0, -1]], [[-1, 0, 0], [0, 0, -1]], [[-1, 0, 0], [0, -1, 0]]], float)
_TARGET_COLOUR, _ENVELOPE_COLOUR = (255, 90, 70), "#4de1ff"


def _orientation(plane: Grid) -> int:
    return int(np.abs(plane.normal).argmax())


def upright(plane: Grid) -> Grid:
    """A slice's region in square pixels, turned as a radiologist expects it."""
    right, down = _RIGHT_AND_DOWN[_orientation(plane)]
    right = right - (right @ plane.normal) * plane.normal
    right /= np.linalg.norm(right)
    down = np.cross(plane.normal, right) * np.sign(np.cross(plane.normal, right) @ down)
    step = (plane.spacing * plane.size)[:2].max() / _PIXELS
    return Grid.around(plane.corners(), step, directions=np.column_stack([right, down, plane.normal]))


def views(planes: Sequence[Grid], focus: Array) -> list[Grid]:
    """For each orientation that was acquired, the plane nearest to a position."""
    farthest_first = sorted(planes, key=lambda plane: -abs((focus - plane.origin) @ plane.normal))
    nearest = {_orientation(plane): plane for plane in farthest_first}
    return [upright(nearest[orientation]) for orientation in sorted(nearest)]


def _grey(values: Array) -> Array:
    """Values from 0 to 1, with the dark lungs lifted."""
    values = np.nan_to_num(values)
    low, high = np.percentile(values[::3, ::3], [1, 99.5])
    return np.clip((values - low) / max(high - low, 1e-6), 0, 1) ** 0.7


def _body(values: Array) -> Array:
    """The convex hull of the tissue, which takes in the lungs and leaves out most of the air."""
    tissue, body = _grey(cv2.blur(np.nan_to_num(values), (3, 3))) > 0.15, np.zeros(values.shape, np.uint8)
    if tissue.any():
        cv2.fillConvexPoly(body, cv2.convexHull(cv2.findNonZero(tissue.astype(np.uint8))), (1,))
    return body > 0


def _panels(rows: int, columns: int, aspect: float) -> tuple[Figure, Array]:
    panel_in = min(aspect, 1.2) * (2.75 if columns == 3 else 2.3) + 0.35
    figure = Figure((9.8, rows * panel_in))
    spacing = {
        "left": 0.005,
        "right": 0.955,
        "bottom": 0.01,
        "top": 1 - 0.3 / (rows * panel_in),
        "wspace": 0.2 if columns == 3 else 0.03,
    }
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=spacing | {"hspace": 0.33 / (panel_in - 0.35)})
    for panel in axes.flat:
        panel.set_axis_off()
    return figure, axes


@dataclass(frozen=True)
class Scene:
    """The reference, slices with their motions from exhale to inhale, the targets at rest, and their envelopes."""

    reference: Image
    states: Sequence[tuple[Frame, Motion]]
    rest: Array
    envelopes: Sequence[Image]
    _laid_out: dict[Grid, tuple[Array, Array]] = field(default_factory=dict, init=False)

    @cached_property
    def _inhale(self) -> Motion:
        return self.states[-1][1]

    def _pixels(self, view: Grid) -> tuple[Array, Array]:
        """A view's positions, and which of them the reference covers."""
        if view not in self._laid_out:
            points = view.points()[0].astype(np.float32)
            self._laid_out[view] = points, self.reference.grid.contains(points, 1.0)
        return self._laid_out[view]

    def _warped(self, motion: Motion, view: Grid) -> Array:
        points, known = self._pixels(view)
        coarse = cv2.resize(points, (view.size[0] // 3 + 1, view.size[1] // 3 + 1))
        return self.reference.sample(points + cv2.resize(motion.pull(coarse), view.size[:2])) * known

    def _marks(self, motion: Motion, view: Grid) -> Array:
        """Pixel positions of the targets that rest near a view's plane."""
        near = self.rest[np.abs((self.rest - view.origin) @ view.normal) <= _NEAR_PLANE_MM]
        marks = view.ras_to_index(motion.move(near))[:, :2] if len(near) else np.empty((0, 2))
        return marks[((marks >= 0) & (marks <= np.array(view.size[:2]) - 1)).all(1)]

    def _show(self, panel: Axes, values: Array, marks: Array, title: str) -> None:
        panel.imshow(_grey(values), cmap="gray", vmin=0, vmax=1, interpolation="bilinear")
        panel.plot(*marks.T, "+", color=np.array(_TARGET_COLOUR) / 255, markersize=6, scalex=False, scaley=False)
        panel.set_title(title)

    def maps(self, views: Sequence[Grid]) -> Figure:
        """In each view: arrows to the deepest inhale, the size of that motion, and its 95% radius."""
        figure, axes = _panels(len(views), 3, max(view.size[1] / view.size[0] for view in views))
        for (arrows, *overlaid), view in zip(axes, views, strict=True):
            points, known = self._pixels(view)
            still, coarse = self.reference.sample(points) * known, points[::2, ::2]
            shown = np.where(known[::2, ::2] & _body(still[::2, ::2]), 1, np.nan)
            shift = (self._inhale.move(coarse) - coarse) * shown[..., None]
            marks = self._marks(self.states[0][1], view)
            self._show(arrows, still, marks, f"{_NAMES[_orientation(view)]}: reference to deepest inhale")
            _draw_arrows(arrows, view, shift)
            for envelope in self.envelopes:
                if np.ptp(inside := envelope.sample(points, outside=0)) > 0.5:
                    arrows.contour(inside, [0.5], colors=_ENVELOPE_COLOUR, linewidths=0.8)
            values = np.linalg.norm(shift, axis=-1), self._inhale.radius95(coarse) * shown
            for panel, title, mm in zip(overlaid, ("displacement (mm)", "95% radius (mm)"), values, strict=True):
                self._show(panel, still, marks[:0], title)
                top = np.percentile(mm[np.isfinite(mm)], 99.5) if np.isfinite(mm).any() else 1
                colours = panel.imshow(mm, vmin=0, vmax=top, alpha=0.6, extent=panel.images[0].get_extent())
                figure.colorbar(colours, cax=panel.inset_axes((1.02, 0.1, 0.03, 0.8)))
        return figure

    def comparison(self) -> Figure:
        """The slices at exhale and at the deepest inhale, each beside what the model makes of its reference."""
        shown = [(upright(frame.image.grid), frame, motion) for frame, motion in (self.states[0], self.states[-1])]
        figure, axes = _panels(1, 4, max(view.size[1] / view.size[0] for view, _, _ in shown))
        for name, pair, (view, frame, motion) in zip(("exhale", "inhale"), axes.reshape(2, 2), shown, strict=True):
            marks = self._marks(motion, view)
            self._show(pair[0], frame.image.sample(view.points()[0]), marks, f"{name}: slice at {frame.time_s:.1f} s")
            self._show(pair[1], self._warped(motion, view), marks, f"{name}: model")
        return figure

    def animation(self, views: Sequence[Grid]) -> str:
        """The ``src`` of one breath through the states seen, with the views side by side."""
        chosen = np.unique(np.linspace(0, len(self.states) - 1, _ANIMATED_STATES).round().astype(int))
        height, pictures = max(view.size[1] for view in views), []
        for motion in (self.states[index][1] for index in chosen):
            tiles = [np.pad(self._tile(motion, view), [(0, height - view.size[1]), (0, 4), (0, 0)]) for view in views]
            pictures.append(PIL.Image.fromarray(np.hstack(tiles)))
        buffer, rest = io.BytesIO(), [*pictures[1:], *pictures[-2:0:-1]]
        pictures[0].save(buffer, "WEBP", save_all=True, append_images=rest, duration=200, loop=0, method=0)
        return data_uri(buffer.getvalue(), "image/webp")

    def _tile(self, motion: Motion, view: Grid) -> Array:
        tile = cv2.cvtColor((255 * _grey(self._warped(motion, view))).astype(np.uint8), cv2.COLOR_GRAY2RGB)
        for x, y in self._marks(motion, view).round().astype(int).tolist():
            cv2.drawMarker(tile, (x, y), _TARGET_COLOUR, cv2.MARKER_CROSS, 8)
        return tile


def _draw_arrows(panel: Axes, view: Grid, shift: Array) -> None:
    """Arrows at their true length, from shifts at every second pixel."""
    every = slice(_ARROW_STEP // 4, None, _ARROW_STEP // 2)
    rows, columns = 2 * np.indices(shift.shape[:2])[:, every, every]
    steps = shift[every, every] @ view.inverse_axes.T
    panel.quiver(
        columns,
        rows,
        steps[..., 0],
        steps[..., 1],
        angles="xy",
        scale_units="xy",
        scale=1,
        color="#ffd23f",
        width=0.004,
        minlength=0,
    )
