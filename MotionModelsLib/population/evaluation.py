"""The paper's leave-one-out experiments (section 3). A fold is given nothing of its subject but the static image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..errors import InputError
from ..geometry import Array, Field, Image, PushField
from .atlas import Anatomy, Placement, build_atlas, place, register_all
from .build import each_subject
from .correspondence import Correspondence, fit_correspondence, from_exhale, least_squares
from .dynamics import Displacements, aligned, register_dynamics
from .forest import NeighbourhoodForest
from .jobs import Arrays, Jobs, digest
from .personalise import carried, predict
from .population import assemble
from .subject import Subject, read_subject
from .surrogate import SignalOptions

NAMES = {
    "average": "AVPOP",
    "cluster": "PERCLUST",
    "naf": "PERNAF",
    "anatomy": "PERNAFANAT",
    "regression": "REGRESSION",
}
"""The paper's name for each method, and ours."""
_TARGETS = 2000


@dataclass(frozen=True, eq=False)
class Evaluation:
    """``errors[name][subject]`` is the median and the 95th percentile in mm, and the share within the 95% radius.

    ``gold`` marks subjects scored against registration rather than truth, and ``refused`` those whose image
    ``personalise`` would refuse. ``frequencies`` are the two forests' maps on ``atlas``, from the whole cohort.
    """

    errors: dict[str, Array]
    gold: Array
    refused: Array
    atlas: Anatomy
    frequencies: dict[str, Image]


def read_truth(folder: Path) -> tuple[Array, Array] | None:
    """From ``truth.npz``, if there is one: ``rest (n, 3)`` on the static image, and ``ras (dynamics, n, 3)``."""
    path = folder / "truth.npz"
    if not path.exists():
        return None
    try:
        with np.load(path, allow_pickle=False) as file:
            rest, tracks = file["rest"].astype(float), file["ras"].astype(float)
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is not an npz file with the arrays rest and ras ({error})") from error
    if rest.shape[1:] != (3,) or tracks.shape[1:] != rest.shape or not (rest.size and np.isfinite(tracks - rest).all()):
        raise InputError(f"{path}: needs finite arrays rest (points, 3) and ras (dynamics, points, 3)")
    return rest, tracks


def _gold_standard(subject: Subject) -> tuple[Subject, Array, Array]:
    """Deformable registration taken as the truth, with dynamics remade from it so that it is exactly that."""
    gold, exhale = register_dynamics(subject, "deformable", Jobs(workers=1)), subject.dynamics[subject.depths.argmin()]
    points = exhale.grid.points().reshape(-1, 3)
    rest = np.random.default_rng(0).permutation(points[subject.mask.sample(points, outside=0.0) >= 0.5])[:_TARGETS]
    fields = [PushField(gold.grid, vectors) for vectors in gold.vectors]
    remade = replace(subject, dynamics=[field.inverse().warp(exhale) for field in fields])
    return remade, rest, np.array([field.map(rest) for field in fields])


def _subject_specific(motion: Displacements, shares: Array, rest: Array) -> Array:
    """Where the subject's own model puts the points in each dynamic, when fitted without that dynamic."""
    moves = np.array([Field(motion.grid, vectors).sample(rest) for vectors in motion.vectors])
    weights = np.zeros((len(shares), len(shares)))
    for left_out, others in enumerate(~np.eye(len(shares), dtype=bool)):
        weights[left_out, others] = from_exhale(shares)[left_out] @ least_squares(shares[others])
    return rest + np.tensordot(weights, moves, 1)


def _measure_with_truth(folder: Path, signal: SignalOptions, motion: str) -> Arrays:
    subject, truth = aligned(read_subject(folder, signal)), read_truth(folder)
    subject, rest, tracks = _gold_standard(subject) if truth is None else (subject, *truth)
    if len(tracks) != len(subject.dynamics):
        raise InputError(f"{folder / 'truth.npz'}: has {len(tracks)} frames for {len(subject.dynamics)} dynamics")
    moves = register_dynamics(subject, motion, Jobs(workers=1))
    model = fit_correspondence(subject, moves)
    moving = np.arange(len(tracks)) != subject.depths.argmin()
    scoring = {"rest": rest, "tracks": tracks[moving], "scored_shares": model.shares[moving]}
    scoring |= {"own": _subject_specific(moves, model.shares, rest)[moving], "gold": np.array(truth is None)}
    return model.arrays() | Anatomy.of(subject.static, subject.mask).arrays() | scoring


def _scores(estimates: Array, tracks: Array, radii: Array | None = None) -> Array:
    errors = np.linalg.norm(estimates - tracks, axis=-1)
    return np.array([*np.percentile(errors, [50, 95]), np.nan if radii is None else (errors <= radii).mean()])


def _fold(others: list[Arrays], first: Sequence[Placement] | None, own: Arrays, neighbours: int) -> Arrays:
    """Build everything from ``others``, personalise for the static image of ``own``, and score on its truth."""
    atlas, placements = build_atlas([Anatomy.from_arrays(each) for each in others], Jobs(workers=1), first=first)
    population = assemble(atlas, placements, [Correspondence.from_arrays(each) for each in others])
    masked, rest, tracks = Anatomy.from_arrays(own), own["rest"], own["tracks"]
    placement = place(atlas, masked.without_mask())
    scores = {"NOEST": _scores(rest, tracks), "SUBSPEC": _scores(own["own"], tracks)}
    for method, name in NAMES.items():
        prediction = predict(population, placement, method, neighbours)
        model = carried(population, prediction, placement, masked.image, method)
        range_mm = model.range_mm if model.normalised else Correspondence.from_arrays(own).range_mm
        motions = [model.motion(-share * range_mm) for share in own["scored_shares"]]
        estimates, radii = zip(*((motion.move(rest), motion.radius95(rest)) for motion in motions), strict=True)
        scores[name] = _scores(np.array(estimates), tracks, np.array(radii))
    return scores | {"refused": np.array(placement.fault(population.similarities) is not None)}


def leave_one_out(
    folders: Sequence[Path], signal: SignalOptions, motion: str, neighbours: int, jobs: Jobs
) -> Evaluation:
    """Score every method on every subject.

    Folds share only what depends on no third subject: each one's own motion, and its registration to the first.
    """
    truths = [digest(*(read_truth(folder) or ())) for folder in folders]
    measured, keys = each_subject(_measure_with_truth, folders, signal, motion, jobs, truths)
    anatomies = [Anatomy.from_arrays(each) for each in measured]
    first = register_all(anatomies[0], anatomies, jobs, "Atlas, pass 1")
    atlas, placements = build_atlas(anatomies, jobs, first=first)
    folds = [
        (measured[:n] + measured[n + 1 :], first[:n] + first[n + 1 :] if n else None, own, neighbours)
        for n, own in enumerate(measured)
    ]
    fold_keys = [digest("fold", keys, n, neighbours) for n in range(len(folds))]
    results = jobs.cached("Leaving one out", _fold, folds, fold_keys)

    everyone = assemble(atlas, placements, [Correspondence.from_arrays(each) for each in measured])
    frequencies = {}
    for name, distances in (("PERNAFANAT", everyone.anatomy_distances), ("PERNAF", everyone.motion_distances)):
        heat = np.zeros(everyone.grid.shape, np.float32)
        heat[everyone.within] = NeighbourhoodForest(everyone.shapes[:, everyone.within], distances).frequency
        frequencies[name] = Image(everyone.grid, heat)
    errors = {name: np.array([fold[name] for fold in results]) for name in ("NOEST", *NAMES.values(), "SUBSPEC")}
    gold, refused = np.array([each["gold"] for each in measured]), np.array([fold["refused"] for fold in results])
    return Evaluation(errors, gold, refused, atlas, frequencies)
