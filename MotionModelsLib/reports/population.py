"""The reports of ``population evaluate`` and ``apply``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..geometry import Array, Image
from ..population.evaluation import Evaluation
from ..registration.separable import smoothed
from .page import COLOURS, embed, plot_style, write_page

_ORDER = ("PERNAF", "REGRESSION", "SUBSPEC", "PERCLUST", "PERNAFANAT", "AVPOP")
_VIEWS = 4


def write_evaluation_report(path: Path, summary: Mapping[str, Any], result: Evaluation) -> None:
    """The paper's tables 1 and 2 and figures 5 to 7."""
    with plot_style():
        figures = {
            "accuracy": embed(_by_subject(result, ("AVPOP", "PERCLUST", "PERNAF", "REGRESSION", "SUBSPEC"))),
            "correlation": embed(_by_subject(result, ("PERNAFANAT", "PERNAF"))),
            "frequency": embed(_frequency_maps(result)),
        }
    write_page(path, "population.html", summary=summary, figures=figures)


def _by_subject(result: Evaluation, names: Sequence[str]) -> Figure:
    figure = Figure((9.6, 3.0), layout="constrained")
    axes, numbers, width = figure.subplots(), np.arange(len(result.gold)) + 1, 0.8 / len(names)
    for place, name in enumerate(names):
        offset = (place - (len(names) - 1) / 2) * width
        axes.bar(numbers + offset, result.errors[name][:, 1], width, label=name, color=COLOURS[_ORDER.index(name)])
    axes.set(xlabel="subject left out", ylabel="95th percentile of error (mm)", xlim=(0.4, len(numbers) + 0.6))
    axes.set_xticks(numbers[:: 1 + len(numbers) // 40])
    figure.legend(loc="outside upper center", ncols=len(names))
    return figure


def _frequency_maps(result: Evaluation) -> Figure:
    """Coronal views of the atlas from front to back, seen from the front."""
    atlas, figure = result.atlas, Figure((9.6, 4.8), layout="constrained")
    rows = np.quantile(np.nonzero(atlas.mask.array)[1], np.linspace(0.88, 0.12, _VIEWS)).astype(int)
    for panels, (name, frequency) in zip(figure.subplots(2, _VIEWS), result.frequencies.items(), strict=True):
        heat = _on_atlas(frequency, atlas.image)
        peak = float(heat.max()) or 1.0
        for axes, row in zip(panels, rows, strict=True):
            view = np.s_[:, row, ::-1]
            axes.imshow(atlas.image.array[view], cmap="gray", origin="lower")
            shown = axes.imshow(
                heat[view], cmap="inferno", origin="lower", vmin=0, vmax=peak, alpha=0.85 * heat[view] / peak
            )
            axes.contour(atlas.mask.array[view], [0.5], colors="#5ec8f2", linewidths=0.6)
            axes.set(xticks=[], yticks=[])
        panels[0].set_ylabel(name)
        figure.colorbar(shown, ax=panels, shrink=0.85, label="share of nodes per voxel")
    return figure


def _on_atlas(frequency: Image, atlas: Image) -> Array:
    return np.maximum(smoothed(frequency, 5.0).resampled(atlas.grid, outside=0.0).array, 0)


def write_apply_report(path: Path, summary: Mapping[str, Any], trace: Array, label: str) -> None:
    """``trace`` has rows of time, surrogate, whether it was extrapolated, and the first point's RAS displacement."""
    with plot_style():
        figure = Figure((9.6, 4.4), layout="constrained")
        above, below = figure.subplots(2, sharex=True)
        times, surrogate, beyond = trace[:, 0], trace[:, 1], trace[:, 2] > 0
        above.plot(times, surrogate, color=COLOURS[5])
        above.plot(times[beyond], surrogate[beyond], ".", color=COLOURS[3])
        above.set(ylabel="surrogate (mm)")
        below.plot(times, trace[:, 3:], label=["right", "anterior", "superior"])
        below.set(xlabel="time (s)", ylabel="displacement (mm)")
        figure.legend(loc="outside lower center", ncols=3)
        write_page(path, "apply.html", summary=summary, figure=embed(figure), label=label)
