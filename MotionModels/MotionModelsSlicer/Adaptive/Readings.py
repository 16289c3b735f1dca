"""The words and colors in which the panel gives the state of a run."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from MotionModelsLib.workflows.engine import EngineState

GOOD, BAD, WAITING, IDLE = "#1c7c3c", "#b3261e", "#9a6400", "#666666"
UNKNOWN = "–"
_EXPECTED = {"calibrating": "Calibrating", "paused": "Paused", "stopped": "Stopped"}


def status(state: "EngineState | None") -> tuple[str, str]:
    """Whether the estimate can be trusted, and the color that goes with it."""
    if state is None or not state.active:
        return "Stopped", IDLE
    if state.phase == "starting":
        return "Starting", WAITING
    if state.phase == "waiting":
        return "Waiting for slices", WAITING
    if state.status in _EXPECTED:
        return _EXPECTED[state.status], WAITING
    if state.status != "ok":
        return f"Not trusted: {state.status}", BAD
    if doubtful := sum(reason != "ok" for reason in state.target_status):
        return f"Tracking; {doubtful} of {len(state.target_status)} targets not trusted", WAITING
    return "Tracking" if state.learning else "Tracking, frozen", GOOD


def gate(state: "EngineState | None") -> tuple[str, str]:
    """The advisory gate with its duty cycle, and its color."""
    if state is None or state.gate_open is None:
        return "No gate", IDLE
    duty = "" if state.duty_cycle is None else f" (duty {state.duty_cycle:.0%})"
    if state.gate_open:
        return f"Gate open{duty}", GOOD
    explained = state.gate_reason in ("", "beyond-margin", state.status)  # else the forecast or a target closed it
    return f"Gate closed{duty}" + ("" if explained else f": {state.gate_reason}"), BAD if state.active else IDLE


def slices(state: "EngineState | None") -> str:
    """How many slices have come, how fast, and how many were not tracked."""
    if state is None:
        return UNKNOWN
    count = f"{state.received}" if state.total is None else f"{state.received} of {state.total}"
    refused = f", {state.refused} refused" if state.refused else ""
    return f"{count}, {state.rate_hz:.1f} a second, {state.skipped} skipped{refused}"


def latency(state: "EngineState | None") -> str:
    """The engine's latency, and the age of the estimate on show."""
    if state is None or state.age_s is None or not state.active:
        return UNKNOWN
    age = "no estimate" if state.field is None else f"the estimate is {state.age_s:.1f} s old"
    return f"{state.latency_ms:.1f} ms; {age}"


def breathing(state: "EngineState | None") -> str:
    """Amplitude, period and drift, as far as they are known."""
    if state is None:
        return UNKNOWN
    parts = [
        ("{:.1f} mm", state.amplitude_mm),
        ("period {:.1f} s", state.period_s),
        ("drift {:.1f} mm", state.drift_mm),
    ]
    text = ", ".join(form.format(value) for form, value in parts if value is not None) or UNKNOWN
    return f"{text}: DRIFT ALARM" if state.drift_alarm else text
