"""The report of a tracking run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..geometry import Array, Frame, Grid, Image, Motion
from . import track_pictures, track_plots
from .findings import headlines, warnings
from .page import embed, plot_style, write_page

MEANINGS = {
    "ok": "trusted",
    "calibrating": "the model was still learning its first breaths",
    "blank": "the slice holds no anatomy",
    "mismatch": "the slice does not fit this patient's model",
    "sudden-motion": "a cough or a bulk shift",
    "recovering": "the model was not yet sure again after a cough or a shift",
    "unknown-plane": "the model does not cover this plane",
    "stalled": "the first slice after a gap",
    "skipped": "there was no time for this slice",
}
_LISTED_TARGETS = 20


@dataclass(frozen=True)
class Findings:
    """What the page shows.

    ``log`` has the columns of ``frames.csv``. ``traces`` has, for a few targets' indices, the estimates and any
    forecasts as rows of time, r, a, s and radius. ``states`` run from exhale to inhale. ``rest`` has each target's
    position in the reference.
    """

    summary: dict[str, Any]
    log: dict[str, Array]
    traces: dict[int, tuple[Array, Array | None]]
    planes: list[Grid]
    reference: Image | None
    states: list[tuple[Frame, Motion]]
    rest: Array
    envelopes: list[Image]


def write_track_report(path: Path, findings: Findings) -> None:
    """Write the page."""
    summary, log, pictures = findings.summary, findings.log, {}
    traces = [(summary["targets"][index], *pair) for index, pair in findings.traces.items()]
    with plot_style():
        pictures["timeline"] = embed(track_plots.timeline(log, summary))
        if summary["first_estimate"] is not None and traces:
            pictures["targets"] = embed(track_plots.targets(traces))
        if findings.reference is not None and findings.states:
            focus = findings.rest[next(iter(findings.traces))] if traces else findings.reference.grid.centre
            scene = track_pictures.Scene(findings.reference, findings.states, findings.rest, findings.envelopes)
            views = track_pictures.views(findings.planes, focus)
            pictures["maps"], pictures["breath"] = embed(scene.maps(views)), scene.animation(views)
            pictures["check"] = embed(scene.comparison())
    listed = sorted(summary["targets"], key=lambda target: target["kind"] == "point")[:_LISTED_TARGETS]
    write_page(
        path,
        "track.html",
        summary=summary,
        headlines=headlines(summary),
        warnings=warnings(summary),
        pictures=pictures,
        meanings=MEANINGS,
        listed=listed,
        forecasts=[(target["label"], track_plots.forecast_errors(now, ahead)) for target, now, ahead in traces],
    )
