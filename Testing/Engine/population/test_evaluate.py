import csv
import json
import shutil

import numpy as np
import pytest
from scipy import stats

from MotionModelsLib.cli.main import main
from MotionModelsLib.io.targets import read_points
from MotionModelsLib.population.surrogate import SignalOptions
from MotionModelsLib.workflows.apply import calibration_for
from MotionModelsLib.workflows.population import build, personalise


@pytest.fixture(scope="module")
def evaluated(example, tmp_path_factory):
    """Three subjects, of which the third has no truth."""
    folder = tmp_path_factory.mktemp("evaluated")
    for name in ("subject01", "subject02", "subject03"):
        shutil.copytree(example / "cohort" / name, folder / "cohort" / name)
    (folder / "cohort" / "subject03" / "truth.npz").unlink()
    assert main(["population", "evaluate", str(folder / "cohort"), "--out", str(folder / "out")]) == 0
    errors = {}
    for row in csv.DictReader((folder / "out" / "errors.csv").read_text().splitlines()):
        errors.setdefault(row["method"], []).append(float(row["p95_mm"]))
    return folder, errors, json.loads((folder / "out" / "summary.json").read_text())


def test_the_tables_tests_and_figures_are_written(evaluated):
    folder, errors, summary = evaluated
    assert set(errors) == {"NOEST", "AVPOP", "PERCLUST", "PERNAF", "PERNAFANAT", "REGRESSION", "SUBSPEC"}
    assert np.mean(errors["SUBSPEC"]) < np.mean(errors["AVPOP"]) < np.mean(errors["NOEST"])
    assert summary["methods"]["AVPOP"]["p95"]["mean"] == pytest.approx(np.mean(errors["AVPOP"]), abs=0.001)
    test = next(row for row in summary["comparisons"] if list(row.values())[:3] == ["REGRESSION", "AVPOP", "p95"])
    assert test["p"] == pytest.approx(stats.ttest_rel(errors["REGRESSION"], errors["AVPOP"]).pvalue, abs=0.01)
    report = (folder / "out" / "report.html").read_text("utf-8")
    assert report.count("data:image/png") == 3
    assert "subject01" not in report


def test_without_truth_the_gold_standard_stands_in(evaluated, example):
    _, errors, summary = evaluated
    truth = np.load(example / "cohort" / "subject03" / "truth.npz")
    assert summary["scored_against_registration"] == [3]
    assert errors["NOEST"][2] == pytest.approx(
        np.percentile(np.linalg.norm(truth["ras"] - truth["rest"], axis=-1), 95), rel=0.1
    )


def test_a_fold_scores_what_a_population_built_without_its_subject_does(evaluated, tmp_path):
    folder, errors, _ = evaluated
    left_out = folder / "cohort" / "subject02"
    for name in ("subject01", "subject03"):
        shutil.copytree(folder / "cohort" / name, tmp_path / "others" / name)
    build(tmp_path / "others", tmp_path / "p.mmpop")
    model = personalise(tmp_path / "p.mmpop", left_out / "static.nii.gz", tmp_path / "m.mmodel", "average")
    values, points = (
        np.loadtxt(left_out / "surrogate.csv", delimiter=",", skiprows=1)[:, 1],
        read_points(left_out / "points.csv"),
    )
    moved = [
        model.motion(each).move(points.ras) for each in calibration_for(model, values, SignalOptions(), "")(values)
    ]
    misses = np.delete(np.linalg.norm(moved - np.load(left_out / "truth.npz")["ras"], axis=-1), values.argmax(), 0)
    assert errors["AVPOP"][1] == pytest.approx(np.percentile(misses, 95), rel=0.1)


def test_finished_results_and_damaged_truth_are_refused(evaluated, trio, tmp_path, refused):
    folder = evaluated[0]
    assert "already holds" in refused("population", "evaluate", folder / "cohort", "--out", folder / "out")
    (trio / "subject02" / "truth.npz").write_text("not numbers")
    assert "truth.npz" in refused("population", "evaluate", trio, "--out", tmp_path / "out")
