import csv
import shutil

import numpy as np
import pytest

from MotionModelsLib.cli.main import main
from MotionModelsLib.population.jobs import Jobs
from MotionModelsLib.workflows.fit import fit
from MotionModelsLib.workflows.population import build, write_example


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """Fourteen simulated subjects in cohort/, and one more in new/."""
    folder = tmp_path_factory.mktemp("example")
    write_example(folder, subjects=14, dynamics=8)
    return folder


@pytest.fixture(scope="session")
def population_file(example):
    build(example / "cohort", example / "all.mmpop", jobs=Jobs(workers=1))
    return example / "all.mmpop"


@pytest.fixture(scope="session")
def fitted_file(example):
    fit(example / "new", example / "own.mmodel")
    return example / "own.mmodel"


@pytest.fixture
def subject(example, tmp_path):
    """A copy of the new subject, to spoil."""
    return shutil.copytree(example / "new", tmp_path / "subject")


@pytest.fixture
def trio(example, tmp_path):
    """A copy of three subjects, to spoil."""
    for name in ("subject01", "subject02", "subject03"):
        shutil.copytree(example / "cohort" / name, tmp_path / "trio" / name)
    return tmp_path / "trio"


@pytest.fixture
def refused(capsys):
    """Runs a command that must exit with 2, and gives its one line of message."""

    def run(*arguments):
        assert main([str(argument) for argument in arguments]) == 2
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return run


@pytest.fixture(scope="session")
def read_rows():
    """Positions, radii and statuses of a points.csv, by frame and point."""

    def read(folder):
        rows = list(csv.DictReader((folder / "points.csv").read_text().splitlines()))
        frames = int(rows[-1]["frame"]) + 1
        numbers = np.array([[float(row[name] or "nan") for name in ("r", "a", "s", "radius95_mm")] for row in rows])
        numbers = numbers.reshape(frames, -1, 4)
        return numbers[..., :3], numbers[..., 3], np.reshape([row["status"] for row in rows], (frames, -1))

    return read
