"""Forecast error in mm on real breathing, beside ridge autoregression and holding the last value.

    python benchmarks/forecast.py            # from the reference tracks and traces, in about 20 s
    python benchmarks/forecast.py --slices   # also from the cine's pixels, through `track --ahead-ms`

The forecaster's constants were chosen on the signals marked "tuned". The peer gets, on each signal, the best of
eighteen settings, chosen with hindsight. Scoring starts after 20 s; "frames" is the share scored.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from common import cine, shared

from MotionModelsLib.clinic.predictor import Predictor
from MotionModelsLib.geometry import Array
from MotionModelsLib.workflows.journal import read_traces
from MotionModelsLib.workflows.session import TrackingOptions
from MotionModelsLib.workflows.track import track

TUNED = ("cine regular", "tumour 092", "tumour 093")
CINES, CINE_AHEAD_S, TRACE_AHEAD_S, WARM_UP_S = ("regular", "deep-breaths"), 1 / 3, 0.4, 20.0


def signals() -> Iterator[tuple[str, Array, Array, float]]:
    """Each signal's name, times, ``(samples, points, axes)`` positions and horizon."""
    for name in CINES:
        tracks = np.load(shared(f"real/liver-cine/{name}/truth.npz"))["ras"].astype(float)
        yield f"cine {name}", np.arange(len(tracks)) / 6, tracks, CINE_AHEAD_S
    for kind, patient in product(("tumour", "external"), ("092", "093", "102", "111")):
        rows = np.loadtxt(shared(f"real/traces/liver-{patient}-{kind}.txt"))
        yield f"{kind} {patient}", rows[:, 0], rows[:, None, 1:4], TRACE_AHEAD_S
    lines = shared("real/traces/chest-marker.csv").read_text().replace(",", ".").splitlines()
    rows = np.loadtxt(lines[1:-1], delimiter=";")
    yield "chest marker", rows[:, 1] / 1000, rows[:, None, 2:], TRACE_AHEAD_S


def ours(times_s: Array, positions: Array, ahead_s: float) -> tuple[Array, Array]:
    """Forecasts and their radii."""
    predictor, forecasts, radii = Predictor(ahead_s), positions.copy(), np.zeros(positions.shape[:2])
    for index, time_s in enumerate(times_s):
        _, change, errors = predictor.predict(time_s, positions[index].ravel())
        predictor.learn()
        if change is not None and errors is not None:
            forecasts[index] += change.reshape(positions.shape[1:])
            radii[index] = np.sqrt(np.sum(errors.reshape(-1, *positions.shape[1:]) ** 2, (0, 2)))
    return forecasts, radii


def ridge(positions: Array, steps: int, lags: int, penalty: float, components: int) -> Array:
    """Autoregression refitted at every sample: on each coordinate's own past, or on that of the main components."""
    values = positions.reshape(len(positions), -1)
    centred = values - values[:100].mean(0)
    window = np.maximum(np.arange(len(values))[:, None] - np.arange(lags), 0)
    if components:
        axes = np.linalg.svd(centred[:100], full_matrices=False)[2][:components] / np.sqrt(positions.shape[1])
        past = (centred @ axes.T)[window].reshape(len(values), 1, -1)
    else:
        past = centred[window].swapaxes(1, 2)
    past, forecasts = np.concatenate([past, np.ones_like(past[..., :1])], -1), values.copy()
    gram, moment = np.tile(penalty * np.eye(past.shape[2]), (past.shape[1], 1, 1)), 0.0
    for now in range(lags + steps, len(values)):
        gram += past[now - steps, :, :, None] * past[now - steps, :, None]
        moment = moment + past[now - steps] * (values[now] - values[now - steps])[:, None]
        forecasts[now] += np.sum(np.linalg.solve(gram, past[now, :, :, None])[..., 0] * moment, -1)
    return forecasts.reshape(positions.shape)


def compare(
    name: str, times_s: Array, truth: Array, ahead_s: float, seen: Array, forecasts: Array, radii: Array
) -> None:
    """Print one row. The peers forecast from ``seen``."""
    scored = (times_s >= times_s[0] + WARM_UP_S - 1e-6) & (times_s + ahead_s <= times_s[-1] + 1e-3)
    given = np.isfinite(forecasts).all((1, 2))
    share, scored = given[scored].mean(), scored & given
    columns = [np.interp(times_s + ahead_s, times_s, column) for column in truth.reshape(len(truth), -1).T]
    later = np.column_stack(columns).reshape(truth.shape)

    def errors(positions: Array) -> Array:
        return np.linalg.norm(positions - later, axis=-1)[scored]

    steps, settings = round(ahead_s / np.median(np.diff(times_s))), product((6, 12, 24), (1, 10), (0, 1, 3))
    peer = min(errors(ridge(seen, steps, *setting)).mean() for setting in settings)
    held, missed = errors(seen).mean(), errors(forecasts)
    figures = f"{held:6.2f}{peer:7.2f}{missed.mean():7.2f}{missed.mean() / held:11.2f}"
    print(
        f"{name:34}{figures}{np.mean(missed <= radii[scored]):11.1%}{radii[scored].mean():8.2f}{share:8.0%}", flush=True
    )


def from_slices(name: str) -> None:
    """The whole product on a cine series, on the frames where it trusts its forecast. The peers use its estimates."""
    folder = shared(f"real/liver-cine/{name}")
    truth = np.load(folder / "truth.npz")["ras"]
    with tempfile.TemporaryDirectory() as out:
        track(cine(name), out, TrackingOptions(points=folder / "points.csv", ahead_ms=1000 * CINE_AHEAD_S))
        count = truth.shape[1]
        now, ahead = (read_traces(Path(out, table), count, range(count)) for table in ("points.csv", "forecast.csv"))
    trusted = np.flatnonzero(np.isfinite(now[:, 0, 1]))
    seen = np.apply_along_axis(
        lambda values: np.interp(np.arange(len(now)), trusted, values[trusted]), 0, now[..., 1:4]
    )
    forecasts = ahead[..., 1:4]
    compare(f"slices {name}", np.arange(len(now)) / 6, truth, CINE_AHEAD_S, seen, forecasts, ahead[..., 4])


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slices", action="store_true")
    arguments = parser.parse_args()
    print(f"{'':34}{'held':>6}{'ridge':>7}{'ours':>7}{'ours/held':>11}{'in radius':>11}{'radius':>8}{'frames':>8}")
    for name, times_s, positions, ahead_s in signals():
        title = f"{name}, {1000 * ahead_s:.0f} ms{', tuned' * (name in TUNED)}"
        compare(title, times_s, positions, ahead_s, positions, *ours(times_s, positions, ahead_s))
    for name in CINES if arguments.slices else ():
        from_slices(name)


if __name__ == "__main__":
    main()
