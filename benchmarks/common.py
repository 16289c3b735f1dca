"""Benchmark data, made once from the folder ``shared`` beside the checkout and cached outside the repository."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

SHARED = Path(__file__).resolve().parents[2] / "shared"
CACHE = Path(os.environ.get("MOTIONMODELS_CACHE", Path.home() / ".cache" / "motionmodels"))


def shared(name: str) -> Path:
    """A path under ``shared``. Without it the benchmark is skipped."""
    if not (SHARED / name).exists():
        print(f"skipped: ../shared/{name} is absent")
        raise SystemExit(0)
    return SHARED / name


def _generated(name: str, script: str, *arguments: str) -> Path:
    folder = CACHE / name
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        subprocess.run([sys.executable, "-B", shared(f"referee/{script}"), *arguments, partial], check=True)
        partial.rename(folder)
    return folder


def stream(scenario: str, seed: int) -> Path:
    """A referee stream: ``slices/``, ``reference/``, ``points.csv`` and ``truth.npz``."""
    return _generated(f"{scenario}-{seed}", "make_stream.py", scenario, f"--seed={seed}")


def cohort(seed: int) -> Path:
    """A referee cohort: ``train/`` and ``new/``."""
    return _generated(f"cohort-{seed}", "make_cohort.py", f"--seed={seed}")


def cine(name: str) -> Path:
    """The unzipped slices of a real liver series."""
    folder = CACHE / f"cine-{name}"
    if not folder.exists():
        shutil.unpack_archive(shared(f"real/liver-cine/{name}/slices.zip"), folder)
    return folder / "slices"


def score(*truths_and_points: Path) -> dict[str, Any]:
    """The referee's scores for pairs of ``truth.npz`` and ``points.csv``."""
    return json.loads(subprocess.check_output([sys.executable, "-B", shared("referee/score.py"), *truths_and_points]))


def motionmodels(*arguments: object) -> list[str]:
    """The command line that runs ``motionmodels`` in this environment."""
    return [sys.executable, "-m", "MotionModelsLib", *map(str, arguments)]
