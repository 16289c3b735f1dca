import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

from MotionModelsLib.cli.main import main
from MotionModelsLib.geometry import Image
from MotionModelsLib.io.images import read_volume, write_image
from MotionModelsLib.population.jobs import Cancelled, Jobs
from MotionModelsLib.population.population import load_population
from MotionModelsLib.workflows.population import build


class Log(dict):
    """How many steps of each stage were already done when it began."""

    def __call__(self, stage, done, total):
        self.setdefault(stage, done)


def test_the_atlas_lies_in_the_middle_of_its_subjects(population_file, example):
    population = load_population(population_file)
    shapes = population.shapes[:, population.within]
    assert np.linalg.norm(shapes.mean(0), axis=-1).mean() < 0.2 * np.linalg.norm(shapes, axis=-1).mean()
    masks = [read_volume(path) for path in (example / "cohort").glob("*/mask.nii.gz")]
    volumes = [mask.array.sum() * np.prod(mask.grid.spacing) for mask in [population.mask, *masks]]
    assert volumes[0] == pytest.approx(np.mean(volumes[1:]), rel=0.05)
    assert b"subject01" not in population_file.read_bytes()


def test_a_cancelled_build_resumes_and_a_new_subject_repeats_no_other(trio, example, tmp_path):
    out, first, second, third = tmp_path / "p.mmpop", Log(), Log(), Log()
    with pytest.raises(Cancelled):
        build(trio, out, jobs=Jobs(workers=2, progress=first, cancelled=lambda: "Atlas, pass 2" in first))
    assert not out.exists()
    min((tmp_path / "p.mmpop.cache").iterdir(), key=lambda path: path.stat().st_size).write_bytes(b"PK cut short")
    build(trio, out, jobs=Jobs(progress=second))
    assert (second["Measuring motion"], second["Atlas, pass 1"], second["Atlas, pass 2"]) == (3, 2, 0)
    shutil.copytree(example / "cohort" / "subject04", trio / "subject04")
    assert len(build(trio, out, jobs=Jobs(progress=third), overwrite=True)) == 4
    assert (third["Measuring motion"], third["Atlas, pass 1"]) == (3, 3)
    assert len(list((tmp_path / "p.mmpop.cache").iterdir())) == 4 * sum("Atlas" in s or "Meas" in s for s in third)


def test_a_killed_build_keeps_its_finished_subjects(trio, tmp_path):
    command = ["population", "build", str(trio), "--out", str(tmp_path / "p.mmpop"), "--jobs=1", "--progress=json"]
    with subprocess.Popen([sys.executable, "-m", "MotionModelsLib", *command], stdout=subprocess.PIPE) as child:
        next(line for line in child.stdout if json.loads(line) == {"stage": "Measuring motion", "done": 2, "total": 3})
        child.kill()
    build(trio, tmp_path / "p.mmpop", jobs=Jobs(progress=(log := Log())), overwrite=True)
    assert log["Measuring motion"] >= 2


def test_an_unreadable_last_subject_is_named_before_any_registration(trio, tmp_path, refused):
    path = trio / "subject03" / "dynamic" / "07.nrrd"
    path.write_bytes(path.read_bytes()[:2000])
    assert str(path) in refused("population", "build", trio, "--out", tmp_path / "p.mmpop")
    assert not (tmp_path / "p.mmpop.cache").exists()


@pytest.mark.parametrize("name", ["subject01", "subject03"])
def test_a_static_image_of_something_else_is_named(trio, example, tmp_path, refused, name):
    for other in ("subject04", "subject05"):
        shutil.copytree(example / "cohort" / other, trio / other)
    grid = read_volume(trio / name / "static.nii.gz").grid
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=grid.shape), 2)
    write_image(Image(grid, blobs.astype(np.float32)), trio / name / "static.nii.gz")
    assert f"{name}: the static image" in refused("population", "build", trio, "--out", tmp_path / "p.mmpop")


def test_a_folder_that_is_no_cohort_is_refused(example, tmp_path, refused):
    assert "0 subject folders" in refused("population", "build", example / "new", "--out", tmp_path / "p.mmpop")


def test_a_dask_cluster_builds_what_threads_do(trio, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path, "memory_limit": 0}
    local |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        options = ["--out", str(tmp_path / "far.mmpop"), "--scheduler", cluster.scheduler_address]
        assert main(["population", "build", str(trio), *options]) == 0
        assert cluster.scheduler.n_tasks >= 15
    near, far = build(trio, tmp_path / "near.mmpop"), load_population(tmp_path / "far.mmpop")
    np.testing.assert_allclose(far.coefficients, near.coefficients, atol=0.05)
