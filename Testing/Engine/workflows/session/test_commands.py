"""The commands with the real trackers, on the small phantom."""

import csv
import json
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from MotionModelsLib.cli.main import main
from MotionModelsLib.geometry import Grid, Image, MotionBasis
from MotionModelsLib.io.images import write_image
from MotionModelsLib.io.slices import read_slices
from MotionModelsLib.io.targets import Points, write_points
from MotionModelsLib.phantoms.scanner import ScanSettings
from MotionModelsLib.population.model import Provenance, SurrogateModel
from MotionModelsLib.workflows.demo import demo
from MotionModelsLib.workflows.phantom import write_phantom
from MotionModelsLib.workflows.session import TrackingOptions
from MotionModelsLib.workflows.track import track

CHILD = """
import os, sys
from MotionModelsLib.cli.main import main
from MotionModelsLib.workflows import checkpoint, results, session
checkpoint.INTERVAL_S, checkpoint._TIME_SHARE = 0, 1e9
learn = session.Session.learn
def learn_then_fail(self):
    learn(self)
    self._checkpoints.wait()
    if self.frames == 90:
        checkpoint.Checkpoints.due = lambda self: False
    if self.frames == 100:
        {failure}
session.Session.learn = learn_then_fail
sys.exit(main(sys.argv[1:]))
"""
FULL_DISK = (
    "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ((self.out / 'points.csv').stat().st_size + 99,) * 2)"
)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantom")
    simulated = write_phantom(ScanSettings.small(seed=2), folder)
    simulated.folder = folder
    return simulated


def command(scan, out, *options, slices=None, reference=None):
    reference = reference or scan.folder / "reference"
    given = ["--reference", reference, "--points", scan.folder / "points.csv", *options]
    return [str(word) for word in ("track", slices or scan.folder / "slices", "--out", out, *given)]


@pytest.fixture(scope="module")
def whole(scan, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    assert main(command(scan, out, "--ahead-ms", 400)) == 0
    return out


def errors_mm(out, scan):
    with (out / "points.csv").open(newline="") as file:
        rows = [[row[axis] if row["status"] == "ok" else "nan" for axis in "ras"] for row in csv.DictReader(file)]
    positions = np.array(rows, float).reshape(-1, *scan.points.shape)
    return np.linalg.norm(positions - scan.truth()[: len(positions)], axis=-1)


def still_mm(scan):
    return np.linalg.norm(scan.truth() - scan.points, axis=-1).mean()


def test_track_follows_the_phantom_and_writes_every_result(scan, whole):
    assert errors_mm(whole, scan)[70:].mean() < 0.3 * still_mm(scan)
    assert {path.name for path in whole.glob("[!.]*")} == {
        *("points.csv", "forecast.csv", "frames.csv", "summary.json", "model.mmodel", "report.html"),
        *("reference.nrrd", "mid-position.nrrd", "radius95.nrrd"),
    }


@pytest.mark.usefixtures("no_pictures")
def test_rows_depend_on_earlier_frames_alone(scan, whole, tmp_path):
    options = TrackingOptions(scan.folder / "reference", scan.folder / "points.csv", ahead_ms=400)
    track(read_slices(scan.folder / "slices")[:110], tmp_path, options)
    for name in ("points.csv", "forecast.csv"):
        assert (tmp_path / name).read_text().splitlines() == (whole / name).read_text().splitlines()[: 1 + 110 * 8]


@pytest.mark.usefixtures("no_pictures")
def test_without_a_reference_points_drawn_at_inhale_are_followed(scan, tmp_path):
    frame = int(scan.states[:30, 0].argmax())
    write_points(Points(scan.labels, scan.truth()[frame]), tmp_path / "points.csv")
    track(scan.folder / "slices", tmp_path / "out", TrackingOptions(points=tmp_path / "points.csv", points_frame=frame))
    assert errors_mm(tmp_path / "out", scan)[80:].mean() < 0.4 * still_mm(scan)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("reference", [None, "reference", "anatomy.nrrd"])
def test_a_saved_model_gives_estimates_from_the_first_slice(scan, whole, tmp_path, reference):
    options = TrackingOptions(
        reference and scan.folder / reference, scan.folder / "points.csv", prior=whole / "model.mmodel"
    )
    assert track(read_slices(scan.folder / "slices")[:20], tmp_path, options)["first_estimate"] == 0
    assert errors_mm(tmp_path, scan).mean() < 0.4 * still_mm(scan)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("reference", [None, "reference"])
def test_a_fitted_model_that_breathes_too_little_is_a_prior(scan, tmp_path, reference):
    grid, deepest = scan.anatomy.grid.with_spacing(8), int(scan.states[:, 0].argmax())
    states = MotionBasis(grid, 0.7 * scan.true_motion(deepest).field(grid).vectors[None])
    region, radius = Image(grid, np.ones(grid.shape, np.uint8)), np.full((*grid.shape, 2), 0.3)
    SurrogateModel(scan.anatomy, region, states, 15, 15, False, radius, states.fields[:0], Provenance("fit")).save(
        tmp_path / "fit.mmodel"
    )
    options = TrackingOptions(
        reference and scan.folder / reference, scan.folder / "points.csv", prior=tmp_path / "fit.mmodel"
    )
    assert track(read_slices(scan.folder / "slices")[:20], tmp_path / "out", options)["first_estimate"] == 0
    assert errors_mm(tmp_path / "out", scan).mean() < 0.4 * still_mm(scan)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(("failure", "status"), [("os._exit(9)", 9), (FULL_DISK, 2)], ids=["kill", "full disk"])
def test_after_a_failure_the_same_command_carries_on(scan, whole, tmp_path, capsys, failure, status):
    if failure == FULL_DISK:
        pytest.importorskip("resource")
    words = command(scan, tmp_path, "--ahead-ms", 400)
    child = subprocess.run(
        [sys.executable, "-c", CHILD.format(failure=failure), *words], capture_output=True, text=True
    )
    assert (child.returncode, "Traceback" in child.stderr) == (status, False), child.stderr
    assert (tmp_path / "points.csv").read_text().splitlines() == (whole / "points.csv").read_text().splitlines()[:801]
    assert main(words) == 0
    assert " 91/140" in capsys.readouterr().err
    for name in ("points.csv", "forecast.csv"):
        resumed, unbroken = ((folder / name).read_text().splitlines() for folder in (tmp_path, whole))
        assert resumed[: 1 + 90 * 8] == unbroken[: 1 + 90 * 8]
        assert [row.split(",")[:3] for row in resumed] == [row.split(",")[:3] for row in unbroken]
    assert errors_mm(tmp_path, scan)[90:].mean() == pytest.approx(errors_mm(whole, scan)[90:].mean(), abs=0.15)


def refused(capsys, words):
    assert main(words) == 2
    (message,) = (line for line in capsys.readouterr().err.splitlines() if line.startswith("motionmodels: "))
    return message


def test_an_empty_folder_or_a_truncated_slice_is_named(scan, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    assert "empty" in refused(capsys, command(scan, tmp_path / "out", slices=tmp_path / "empty"))
    cut = sorted(shutil.copytree(scan.folder / "slices", tmp_path / "slices").rglob("*.nrrd"))[100]
    cut.write_bytes(cut.read_bytes()[:-500])
    assert cut.name in refused(capsys, command(scan, tmp_path / "out", slices=tmp_path / "slices"))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("method", ["lowrank", "manifold"])
def test_a_reference_that_lies_elsewhere_is_named(scan, tmp_path, capsys, method):
    grid = scan.anatomy.grid
    write_image(Image(Grid(grid.size, grid.origin + 900, grid.axes), scan.anatomy.array), tmp_path / "far.nrrd")
    assert "far.nrrd" in refused(
        capsys, command(scan, tmp_path / "out", "--method", method, reference=tmp_path / "far.nrrd")
    )
    assert not (tmp_path / "out").exists()


def test_bad_options_are_named(scan, whole, tmp_path, capsys):
    for options, cause in [
        (["--ahead-ms", "nan"], "--ahead-ms"),
        (["--gate-share", 5], "--gate-share"),
        (["--gate", "nobody"], "nobody"),
        (["--points-frame", 140], "no frame 140"),
        (["--points-frame", 3], "lie on the reference"),
        (["--prior", scan.folder / "points.csv"], "points.csv"),
        (["--prior", whole / "model.mmodel", "--method", "sga"], "--method lowrank"),
    ]:
        assert cause in refused(capsys, command(scan, tmp_path / "out", *options))
    assert not (tmp_path / "out").exists()


def test_someone_else_s_folder_is_refused(scan, tmp_path, capsys, contents):
    (tmp_path / "points.csv").write_text("mine")
    before = contents(tmp_path)
    assert "other results" in refused(capsys, command(scan, tmp_path))
    assert "other results" in refused(capsys, ["demo", "--out", str(tmp_path)])
    assert contents(tmp_path) == before


def test_a_blas_that_is_imported_late_is_limited_too():
    code = """
import sys, threadpoolctl
from MotionModelsLib.threads import one_blas_thread
with one_blas_thread():
    import scipy.linalg
    sys.exit(any(pool["num_threads"] > 1 for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"))
"""
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}).returncode == 0


def test_help_imports_no_numerical_library():
    code = "import sys, MotionModelsLib.cli.main as m; m.build_parser(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_demo_shows_each_method_s_true_error_and_saves_a_scene(tmp_path, contents):
    settings = ScanSettings.small(frames=100)
    errors = demo(tmp_path, settings)["true_error_mm"]
    assert set(errors) == {"lowrank", "manifold", "sga", "no model"}
    assert errors["lowrank"]["mean"] < errors["manifold"]["mean"] < errors["no model"]["mean"]
    assert f"<td>sga</td><td>{errors['sga']['mean']:.2f}" in (tmp_path / "report.html").read_text(encoding="utf-8")
    before = contents(tmp_path)
    assert demo(tmp_path, settings) == json.loads((tmp_path / "summary.json").read_text())
    assert contents(tmp_path) == before
    pytest.importorskip("slicer")
    assert any(name.endswith(".seq.nrrd") for name in zipfile.ZipFile(tmp_path / "scene.mrb").namelist())
