"""A tracking summary in words, for the report and the command line alike."""

from typing import Any

_MANY_FLAGGED = 0.05


def headlines(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """The main figures that are known, each with its name."""
    duty_cycle = summary["gate"]["duty_cycle"] if summary["gate"] else None
    figures = [
        ("slices", "{}", summary["frames"]),
        ("planes", "{}", summary["planes"]),
        ("trusted", "{:.0%}", summary["statuses"].get("ok", 0) / max(summary["frames"], 1)),
        ("median latency", "{:.2f} ms", summary["latency_ms"]["median"]),
        ("amplitude", "{:.1f} mm", summary["breathing"]["amplitude_mm"]),
        ("period", "{:.1f} s", summary["breathing"]["period_s"]),
        ("largest drift", "{:.1f} mm", summary["drift"]["max_mm"]),
        ("duty cycle", "{:.0%}", duty_cycle),
    ]
    return [(name, form.format(value)) for name, form, value in figures if value is not None]


def warnings(summary: dict[str, Any]) -> list[str]:
    """What a reader must not miss."""
    drift, forecast = summary["drift"], (summary["forecast"] or {"statuses": {}})["statuses"]
    flagged = sum(count for status, count in summary["statuses"].items() if status not in ("ok", "calibrating"))
    outside = [target["label"] for target in summary["targets"] if target.get("outside")]
    found = []
    if summary["first_estimate"] is None:
        found.append("No slice has a trusted estimate.")
    if not summary.get("calibrated", True):
        found.append("The stream ended before the model was calibrated. Give a longer one, or a --prior.")
    elif not summary["targets_placed"]:
        found.append("The model never fitted the frame that the targets lie on. Try another --points-frame.")
    if not summary.get("timed", True):
        found.append("The slices have no times and count as 1 s apart. Give times.csv or --frame-period.")
    if flagged > _MANY_FLAGGED * summary["frames"]:
        found.append(f"{flagged} of {summary['frames']} slices were flagged or skipped.")
    if summary["stalls"]:
        found.append(f"The stream stalled {summary['stalls']} time{'s' * (summary['stalls'] > 1)}.")
    if outside:
        found.append(f"Outside the model, so not trusted: {', '.join(outside[:5])}{', ...' * (len(outside) > 5)}.")
    if drift["first_alarm_s"] is not None:
        found.append(f"The baseline drifted by over {drift['alarm_mm']:g} mm, first at {drift['first_alarm_s']:.0f} s.")
    if forecast.get("sparse", 0) > forecast.get("ok", 0):
        found.append("The slices are too sparse to forecast from, so the gate stays closed. Two a second are needed.")
    return found
