"""Builds a population from subject folders, repeating only the steps whose inputs have changed."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .atlas import Anatomy, build_atlas
from .correspondence import Correspondence, fit_correspondence
from .dynamics import aligned, register_dynamics
from .jobs import Arrays, Jobs, digest
from .population import Population, assemble
from .subject import fingerprint, read_subject
from .surrogate import SignalOptions


def _check(folder: Path, signal: SignalOptions, earlier: bool) -> None:
    if not earlier:
        read_subject(folder, signal)


def _measure(folder: Path, signal: SignalOptions, motion: str) -> Arrays:
    subject = aligned(read_subject(folder, signal))
    model = fit_correspondence(subject, register_dynamics(subject, motion, Jobs(workers=1)))
    return model.arrays() | Anatomy.of(subject.static, subject.mask).arrays()


def each_subject(
    step: Callable[[Path, SignalOptions, str], Arrays],
    folders: Sequence[Path],
    signal: SignalOptions,
    motion: str,
    jobs: Jobs,
    *inputs: Sequence[object],
) -> tuple[list[Arrays], list[str]]:
    """A cached step on every subject, and its keys, which also depend on one item of each of ``inputs``.

    Every new subject is first read in full, so that a bad one is named before any registration.
    """
    prints = jobs.map("Finding subjects", fingerprint, [(folder,) for folder in folders])
    keys = [digest(step.__name__, signal, motion, *each) for each in zip(prints, *inputs, strict=True)]
    checks = [(folder, signal, jobs.has(key)) for folder, key in zip(folders, keys, strict=True)]
    jobs.map("Checking subjects", _check, checks)
    return jobs.cached("Measuring motion", step, [(folder, signal, motion) for folder in folders], keys), keys


def build_population(folders: Sequence[Path], signal: SignalOptions, motion: str, jobs: Jobs) -> Population:
    """Measure each subject, build the atlas, and bring the motion to it."""
    measured, _ = each_subject(_measure, folders, signal, motion, jobs)
    atlas, placements = build_atlas([Anatomy.from_arrays(each) for each in measured], jobs, list(map(str, folders)))
    return assemble(atlas, placements, [Correspondence.from_arrays(each) for each in measured])
