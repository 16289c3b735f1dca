from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from MotionModelsLib.cli.main import main
from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Grid, Image
from MotionModelsLib.io.archive import read_archive, write_archive
from MotionModelsLib.io.images import read_volume, write_image
from MotionModelsLib.phantoms.cohort import simulate_subject
from MotionModelsLib.population import METHODS
from MotionModelsLib.population.model import load_model
from MotionModelsLib.population.personalise import personalise
from MotionModelsLib.population.population import load_population
from MotionModelsLib.population.surrogate import SignalOptions
from MotionModelsLib.workflows.apply import calibration_for


@pytest.fixture(scope="module")
def population(population_file):
    return load_population(population_file)


def test_the_default_beats_the_average_on_unseen_people_and_its_radius_holds(population):
    worst, held = {"regression": [], "average": []}, []
    for number in range(50, 55):
        new = simulate_subject(number, dynamics=8)
        for method in worst:
            model = personalise(population, new.static, method)
            motions = list(map(model.motion, calibration_for(model, new.surrogate, SignalOptions(), "")(new.surrogate)))
            errors = np.linalg.norm([motion.move(new.points) for motion in motions] - new.tracks, axis=-1)
            worst[method].append(np.percentile(errors, 95))
            held.append(errors < [motion.radius95(new.points) for motion in motions])
            assert model.covers(new.points).all()
    assert np.mean(worst["regression"]) < 0.7 * np.mean(worst["average"])
    assert np.mean(held[::2]) > 0.88


@pytest.mark.parametrize("method", METHODS)
def test_every_method_saves_a_model_that_says_how_it_was_made(population_file, example, tmp_path, method):
    paths = [str(population_file), str(example / "new" / "static.nii.gz"), "--out", str(tmp_path / "m.mmodel")]
    assert main(["population", "personalise", *paths, "--method", method]) == 0
    model, truth = load_model(tmp_path / "m.mmodel"), np.load(example / "new" / "truth.npz")
    made, true = model.provenance, truth["ras"][truth["ras"][..., 2].mean(1).argmin()]
    error = np.linalg.norm(model.motion(-model.range_mm).move(truth["rest"]) - true, axis=1).mean()
    assert error < 0.7 * np.linalg.norm(truth["rest"] - true, axis=1).mean()
    assert (made.method, model.normalised) == (method, method != "regression")
    assert (made.frequency is not None) == (method in ("regression", "naf", "anatomy"))
    assert len(made.neighbours) in {"regression": [5], "average": [14], "cluster": range(1, 14)}.get(method, [3])


def test_the_voxel_order_position_and_field_of_view_change_nothing(population, example):
    static, points = read_volume(example / "new" / "static.nii.gz"), np.load(example / "new" / "truth.npz")["rest"]
    grid, shift = static.grid, np.array([250.0, -120.0, 400.0])
    array = np.pad(static.array, [(0, 30), (0, 0), (0, 0)], constant_values=60)[:, ::-1].transpose(2, 1, 0)
    origin = grid.index_to_ras([0, grid.size[1] - 1, 0]) + shift
    other = Image(Grid(array.shape[::-1], origin, grid.axes[:, ::-1] * [1, -1, 1]), 7.0 * array)
    expected = personalise(population, static).motion(-15).move(points)
    np.testing.assert_allclose(
        personalise(population, other).motion(-15).move(points + shift) - shift, expected, atol=0.7
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda array: array[::-1],
        lambda array: array[:17],
        lambda array: ndimage.gaussian_filter(np.random.default_rng(0).normal(size=array.shape), 2),
    ],
    ids=["upside-down", "cut-off", "blobs"],
)
def test_an_image_that_is_not_the_atlas_anatomy_is_refused(population_file, example, tmp_path, refused, spoil):
    static = read_volume(example / "new" / "static.nii.gz")
    array = spoil(static.array).astype(np.float32)
    write_image(Image(Grid(array.shape[::-1], static.grid.origin, static.grid.axes), array), tmp_path / "other.nrrd")
    message = refused("population", "personalise", population_file, tmp_path / "other.nrrd", "--out", tmp_path / "m")
    assert "other.nrrd: does not match" in message


def test_the_prior_spans_the_models_own_motion(population, example):
    model = personalise(population, read_volume(example / "new" / "static.nii.gz"))
    prior, points = model.prior(), np.load(example / "new" / "truth.npz")["rest"]
    states = np.einsum("sm,nmc->snc", prior.weights, prior.basis.sample(points))
    for surrogate in (0, -model.range_mm / 2, -model.range_mm):
        assert np.abs(states - model.motion(surrogate).pull(points)).max((1, 2)).min() < 0.2  # modes under 1% are cut
    assert 0 < prior.error_share < 0.6


def test_files_of_the_first_format_open_whole():
    model = load_model(Path(__file__).with_name("format-1.mmodel"))
    np.testing.assert_allclose(model.motion(-10).move(np.zeros((1, 3))), [[1, 2, -5]], atol=0.02)
    np.testing.assert_allclose(model.motion(-10).radius95(np.zeros((1, 3))), [5], atol=1e-4)
    assert model.provenance.neighbours == [(2, 0.75), (1, 0.25)]
    population = load_population(Path(__file__).with_name("format-1.mmpop"))
    assert population.ranges_mm.tolist() == [10, 20]
    assert [len(shares) for shares in population.shares] == [3, 5]
    assert population.motion_distances[0, 1] == pytest.approx(5 * 0.95, abs=0.05)


@pytest.mark.parametrize(("name", "load"), [("format-1.mmodel", load_model), ("format-1.mmpop", load_population)])
def test_any_missing_or_misshapen_array_is_refused_by_name(tmp_path, name, load):
    good = read_archive(Path(__file__).with_name(name))
    for key in set(good.arrays) - {"frequency"}:
        rest = {other: array for other, array in good.arrays.items() if other != key}
        for arrays in (rest, rest | {key: np.zeros((2, 2))}):
            write_archive(tmp_path / name, good.kind, good.metadata, arrays)
            with pytest.raises(InputError, match=f"{name}: the file is damaged"):
                load(tmp_path / name)
