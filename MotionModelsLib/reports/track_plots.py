"""The plots over time in a tracking report."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator

from ..geometry import Array
from .page import COLOURS

_WIDTH_IN = 9.8


def _rows(heights_in: Sequence[float], *, gap_in: float = 0.2, top_in: float = 0.1) -> tuple[Figure, list[Axes]]:
    """Plots above each other on one time axis. Fixed margins spare the second drawing that a layout engine needs."""
    height_in = sum(heights_in) + gap_in * (len(heights_in) - 1) + top_in + 0.5
    figure = Figure((_WIDTH_IN, height_in))
    margins = {"left": 0.115, "right": 0.99, "top": 1 - top_in / height_in, "bottom": 0.5 / height_in}
    spacing = {"hspace": gap_in / float(np.mean(heights_in)), "height_ratios": heights_in}
    axes = figure.subplots(len(heights_in), sharex=True, squeeze=False, gridspec_kw=margins | spacing)[:, 0]
    axes[-1].set_xlabel("time (s)")
    axes[-1].set_xmargin(0.005)
    return figure, list(axes)


def timeline(log: dict[str, Array], summary: dict[str, Any]) -> Figure:
    """Breathing with the gate, drift, the statuses and the latency."""
    times_s, trusted = log["time_s"], log["status"] == "ok"
    statuses = sorted(set(log["status"].tolist()), key=lambda status: (status != "ok", status))
    figure, (breathing, drift, flags, latency) = _rows([1.8, 0.9, 0.2 * len(statuses) + 0.1, 1.0])
    breathing.plot(times_s, np.where(trusted, log["breathing_mm"], np.nan))
    breathing.set_ylabel("breathing (mm)")
    shading: Any = {"transform": breathing.get_xaxis_transform(), "color": COLOURS[2], "alpha": 0.2, "linewidth": 0}
    opened = np.repeat(log["gate_open"] == 1, 2)[:-1]
    breathing.fill_between(np.repeat(times_s, 2)[1:], 0, 1, where=opened.tolist(), **shading)
    drift.plot(times_s, log["drift_mm"], color=COLOURS[1])
    drift.axhline(summary["drift"]["alarm_mm"], color=COLOURS[3], linestyle="--")
    drift.set(ylabel="drift (mm)", ylim=(0, 1.15 * max(summary["drift"]["alarm_mm"], summary["drift"]["max_mm"] or 0)))
    for row, status in enumerate(statuses):
        at = times_s[log["status"] == status]
        colour = {"ok": COLOURS[2], "calibrating": COLOURS[5]}.get(status, COLOURS[3])
        flags.plot(at, np.full(len(at), row), "|", color=colour, markersize=8)
    flags.set_yticks(range(len(statuses)), statuses)
    flags.set_ylim(len(statuses) - 0.4, -0.6)
    latency.plot(times_s, log["latency_ms"], ".", markersize=2)
    latency.set_ylabel("latency (ms)")
    if (log["latency_ms"] > 0).any():
        latency.set_yscale("log")
        latency.yaxis.set_minor_locator(LogLocator(subs=[]))
        latency.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        latency.set_ylim(0.1, max(12, 1.5 * np.nanmax(log["latency_ms"])))
    return figure


def targets(traces: Sequence[tuple[dict[str, Any], Array, Array | None]]) -> Figure:
    """Each target's displacement from where it was drawn, with the 95% radius around the superior component."""
    figure, axes = _rows([1.25] * len(traces), gap_in=0.35, top_in=0.3)
    for plot, (target, now, ahead) in zip(axes, traces, strict=True):
        shift = now[:, 1:4] - target["drawn"]
        band = shift[:, 2] - now[:, 4], shift[:, 2] + now[:, 4]
        plot.fill_between(now[:, 0], *band, color=COLOURS[0], alpha=0.2, linewidth=0)
        for axis, name in [(2, "superior"), (1, "anterior"), (0, "right")]:
            plot.plot(now[:, 0], shift[:, axis], label=name, color=COLOURS[2 - axis], linewidth=0.8)
        if ahead is not None:
            superior = ahead[:, 3] - target["drawn"][2]
            plot.plot(ahead[:, 0], superior, ".", color=COLOURS[3], markersize=1.5, label="superior, forecast")
        # The plots' font has Latin, Greek and Cyrillic only; the caption has every label in full.
        plot.set_title(re.sub(r"[^ -~\xa0-\u024f\u0391-\u03c9\u0400-\u04ff]+", "…", target["label"][:50]), loc="left")
        plot.set_ylabel("mm")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="upper right", ncols=4, borderaxespad=0, markerscale=3)
    return figure


def forecast_errors(now: Array, ahead: Array | None) -> dict[str, float] | None:
    """How far forecasts, and the last estimates held, were from the later estimates."""
    if ahead is None or (np.diff(now[:, 0]) < 0).any():
        return None
    later = np.column_stack([np.interp(ahead[:, 0], now[:, 0], now[:, axis], right=np.nan) for axis in (1, 2, 3)])
    missed, held = (np.linalg.norm(rows[:, 1:4] - later, axis=1) for rows in (ahead, now))
    if not (known := np.isfinite(missed)).any():
        return None
    return {"forecast": missed[known].mean(), "held": held[known].mean(), "radius": ahead[known, 4].mean()}
