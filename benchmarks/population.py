"""The figures of PopulationMotion: ``python benchmarks/population.py [PART ...] [--seeds 1 2 3] [--work DIR]``.

Each part prints one JSON object. ``--work`` keeps built populations and models, so that later parts reuse them.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from common import cohort, motionmodels, score, shared

from MotionModelsLib.io.images import read_volume
from MotionModelsLib.population import METHODS
from MotionModelsLib.population.atlas import Anatomy, build_atlas
from MotionModelsLib.population.forest import NeighbourhoodForest
from MotionModelsLib.population.jobs import Jobs
from MotionModelsLib.population.population import load_population
from MotionModelsLib.workflows.apply import apply
from MotionModelsLib.workflows.fit import fit
from MotionModelsLib.workflows.population import personalise, write_example
from MotionModelsLib.workflows.population_evaluate import evaluate

Figures = dict[str, Any]
MEASURES = ("median", "p95", "share_within_radius95")


def timed(*arguments: object) -> Figures:
    """Run a command. CPU time and peak memory are given where the system reports them."""
    started = time.perf_counter()
    with subprocess.Popen(motionmodels(*arguments), stdout=subprocess.DEVNULL) as process:
        usage = {}
        if hasattr(os, "wait4"):
            _, status, used = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            peak = used.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
            usage = {"cpu_s": round(used.ru_utime + used.ru_stime, 1), "peak_gb": round(peak, 2)}
    if process.returncode:
        raise SystemExit(f"motionmodels {arguments[0]} failed")
    return {"wall_s": round(time.perf_counter() - started, 1), **usage}


def built(seed: int, work: Path) -> tuple[Path, Figures]:
    """A referee cohort's population, and what building it cost."""
    path, cost = work / f"cohort-{seed}.mmpop", work / f"cohort-{seed}.json"
    if not cost.exists():
        cost.write_text(json.dumps(timed("population", "build", cohort(seed) / "train", "--out", path, "--overwrite")))
    return path, json.loads(cost.read_text())


def personalised(seed: int, subject: Path, method: str, work: Path) -> Path:
    """The model of one new subject."""
    path = work / f"{seed}-{subject.name}-{method}.mmodel"
    if not path.exists():
        personalise(built(seed, work)[0], subject / "static.nii.gz", path, method)
    return path


def scored(subjects: Sequence[Path], run: Callable[[Path, Path], object]) -> Figures:
    """The referee's scores of the ``points.csv`` that ``run(subject, out)`` writes for each subject."""
    with tempfile.TemporaryDirectory() as folder:
        for subject in subjects:
            run(subject, Path(folder, subject.name))
        return score(
            *(path for each in subjects for path in (each / "truth.npz", Path(folder, each.name, "points.csv")))
        )


def over_seeds(seeds: Sequence[int], run: Callable[[int, Path, Path], object]) -> Figures:
    """Scores on each seed's new subjects, and their mean."""
    scores = [
        scored(sorted((cohort(seed) / "new").iterdir()), lambda *paths, seed=seed: run(seed, *paths)) for seed in seeds
    ]
    means = {measure: round(float(np.mean([each[measure] for each in scores])), 3) for measure in MEASURES}
    return means | {"p95_by_seed": [each["p95"] for each in scores]}


def applied(model: Path, subject: Path, out: Path) -> None:
    """Drive a model by the subject's own surrogate."""
    apply(model, subject / "surrogate.csv", subject / "points.csv", out)


def methods(seeds: Sequence[int], work: Path) -> Figures:
    """Each way to personalise, and its gain over the average in the 95th percentile."""
    figures = {
        method: over_seeds(
            seeds, lambda seed, each, out, m=method: applied(personalised(seed, each, m, work), each, out)
        )
        for method in METHODS
    }
    for row in figures.values():
        row["gain_percent"] = round(100 * (1 - row["p95"] / figures["average"]["p95"]), 1)
    return figures


def prior(seeds: Sequence[int], work: Path) -> Figures:
    """The default model as the prior of ``track``, on each subject's 40 slices."""

    def track(seed: int, subject: Path, out: Path) -> None:
        model = personalised(seed, subject, METHODS[0], work)
        inputs = ["--reference", subject / "static.nii.gz", "--points", subject / "points.csv", "--prior", model]
        timed("track", subject / "slices", *inputs, "--out", out)

    return over_seeds(seeds, track)


def own(seeds: Sequence[int], work: Path) -> Figures:
    """``fit``, then ``apply``."""

    def run(seed: int, subject: Path, out: Path) -> None:
        fit(subject, work / "own.mmodel", overwrite=True)
        applied(work / "own.mmodel", subject, out)

    return over_seeds(seeds, run)


def liver(seeds: Sequence[int], work: Path) -> Figures:
    """``fit`` on the real liver volumes. Each has two pairs to register, and the time is the whole command's."""
    figures, model = {}, work / "liver.mmodel"
    for subject in sorted(shared("real/liver-volumes").glob("subject*")):
        cost = timed("fit", subject, "--out", model, "--overwrite")
        scores = scored([subject], lambda subject, out: applied(model, subject, out))
        figures[subject.name] = {name: scores[name] for name in ("mean", "mean_if_still", MEASURES[2])} | cost
    return figures


def _left_out(folder: Path, out: Path) -> Figures:
    summary = (
        json.loads((out / "summary.json").read_text()) if (out / "summary.json").exists() else evaluate(folder, out)
    )
    rows = {
        name: [round(row[measure]["mean"], 2) for measure in MEASURES[:2]] + [row[MEASURES[2]]]
        for name, row in summary["methods"].items()
    }
    return {"columns": MEASURES, **rows, "would_be_refused": summary["would_be_refused"]}


def liver_left_out(seeds: Sequence[int], work: Path) -> Figures:
    """Leave-one-out on the three real liver subjects."""
    return _left_out(shared("real/liver-volumes"), work / "liver-left-out")


def left_out(seeds: Sequence[int], work: Path) -> Figures:
    """The paper's leave-one-out on the first seed's 28 subjects."""
    return _left_out(cohort(seeds[0]) / "train", work / f"left-out-{seeds[0]}")


def abdomen(seeds: Sequence[int], work: Path) -> Figures:
    """The atlas of the real abdomens from images alone, judged by their liver labels."""
    folders = sorted(shared("real/abdomen-static").glob("subject*"), key=lambda path: (len(path.name), path.name))
    atlas, placements = build_atlas([Anatomy.of(read_volume(each / "static.nii.gz")) for each in folders], Jobs())
    livers = []
    for folder, placed in zip(folders, placements, strict=True):
        labels = read_volume(folder / "organs.nii.gz")
        liver = type(labels)(labels.grid, labels.array == 1)
        livers.append(liver.sample(placed.field.map(atlas.image.grid.points()), outside=0.0) >= 0.5)
    dice = [2 * (one & other).sum() / (one.sum() + other.sum()) for one, other in combinations(livers, 2)]
    least = min(float(placed.field.resampled(atlas.image.grid).determinant().min()) for placed in placements)
    similarities = [round(placed.similarity, 2) for placed in placements]
    return {"mean_dice": round(float(np.mean(dice)), 3), "least_jacobian": round(least, 3), "similarity": similarities}


def speed(seeds: Sequence[int], work: Path) -> Figures:
    """Building 28 subjects of 40 dynamics, training the forest, and personalising by the command."""
    path, cost = built(seeds[0], work)
    population, started = load_population(path), time.perf_counter()
    NeighbourhoodForest(population.shapes[:, population.within], population.motion_distances)
    figures = {"build": cost, "distances_and_forest_s": round(time.perf_counter() - started, 2)}
    image = min((cohort(seeds[0]) / "new").iterdir()) / "static.nii.gz"
    command = ["population", "personalise", path, image, "--out", work / "timed.mmodel", "--overwrite", "--method"]
    return figures | {f"personalise_{method}": timed(*command, method) for method in METHODS[:2]}


def scaling(seeds: Sequence[int], work: Path) -> Figures:
    """Building and personalising with 28 and 280 of the product's own small subjects."""
    figures = {}
    for count in (28, 280):
        with tempfile.TemporaryDirectory(dir=work) as name:
            folder = Path(name)
            write_example(folder, subjects=count, dynamics=12, seed=seeds[0])
            build = timed("population", "build", folder / "cohort", "--out", folder / "all.mmpop")
            paths = [folder / "all.mmpop", folder / "new" / "static.nii.gz", "--out", folder / "new.mmodel"]
            figures[str(count)] = {"build": build, "personalise": timed("population", "personalise", *paths)}
    return figures


PARTS = {
    part.__name__: part for part in (speed, methods, prior, own, liver, abdomen, liver_left_out, scaling, left_out)
}


def main() -> None:
    """Run the chosen parts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--work", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as temporary:
        work = arguments.work or Path(temporary)
        work.mkdir(parents=True, exist_ok=True)
        for name in arguments.parts or PARTS:
            print(json.dumps({name: PARTS[name](arguments.seeds, work)}), flush=True)


if __name__ == "__main__":
    main()
