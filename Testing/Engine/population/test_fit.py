import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK

from MotionModelsLib.geometry import Grid, Image
from MotionModelsLib.io.images import read_volume, read_volumes, to_sitk, write_image
from MotionModelsLib.phantoms.cohort import simulate_subject
from MotionModelsLib.population.correspondence import least_squares
from MotionModelsLib.population.dynamics import aligned
from MotionModelsLib.population.model import load_model
from MotionModelsLib.population.navigator import measure_diaphragm
from MotionModelsLib.population.subject import read_subject
from MotionModelsLib.population.surrogate import SignalOptions
from MotionModelsLib.workflows.apply import apply
from MotionModelsLib.workflows.fit import fit


def errors(model, folder):
    truth, values = np.load(folder / "truth.npz"), np.loadtxt(folder / "surrogate.csv", delimiter=",", skiprows=1)[:, 1]
    moved = [model.motion(value - values.max()).move(truth["rest"]) for value in values]
    return np.linalg.norm(moved - truth["ras"], axis=-1)


def rewrite_surrogate(folder, change):
    rows = np.loadtxt(folder / "surrogate.csv", delimiter=",", skiprows=1)
    values = change(rows[:, 1])
    rows = np.column_stack([rows[: len(values), 0], values])
    np.savetxt(folder / "surrogate.csv", rows, "%.5f", ",", header="time_s,surrogate", comments="")


def test_a_heart_is_fitted_with_affine_motion_to_within_its_scatter(example, fitted_file, tmp_path, read_rows):
    new = example / "new"
    apply(fitted_file, new / "surrogate.csv", new / "points.csv", tmp_path)
    (positions, radii, statuses), truth = read_rows(tmp_path), np.load(new / "truth.npz")
    misses = np.linalg.norm(positions - truth["ras"], axis=-1)
    assert load_model(fitted_file).provenance.method == "affine"
    assert np.percentile(misses, 95) < 1.0 < 8 < np.linalg.norm(truth["ras"] - truth["rest"], axis=-1).max()
    assert (misses < radii).mean() > 0.9
    assert radii.mean() < 2
    assert (statuses == "ok").all()


def test_without_a_mask_the_residual_asks_for_deformable_motion(subject, tmp_path):
    (subject / "mask.nii.gz").unlink()
    model = fit(subject, tmp_path / "m.mmodel")
    assert model.provenance.method == "deformable"
    assert errors(model, subject).mean() < 1.0
    assert model.motion(-model.range_mm).field().determinant().min() > 0


def test_one_4d_file_gives_what_the_folder_does(subject, fitted_file, tmp_path):
    SimpleITK.WriteImage(
        SimpleITK.JoinSeries([to_sitk(each) for each in read_volumes(subject / "dynamic")]), subject / "Dynamic.nii"
    )
    shutil.rmtree(subject / "dynamic")
    (subject / "static.json").write_text("{}")
    fields = fit(subject, tmp_path / "m.mmodel").states.fields
    np.testing.assert_allclose(fields, load_model(fitted_file).states.fields, atol=0.05)


def test_a_shift_between_scans_of_opposite_contrast_is_undone(example):
    true = read_subject(example / "new", SignalOptions())
    grid = true.dynamics[0].grid
    moved = Grid(grid.size, np.add(grid.origin, [5, -4, 6]), grid.axes)
    found = aligned(replace(true, dynamics=[Image(moved, 1 - each.array) for each in true.dynamics]))
    np.testing.assert_allclose(found.dynamics[0].grid.centre, grid.centre, atol=1.0)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_the_navigator_measures_the_diaphragm_in_millimetres(number):
    simulated = simulate_subject(number, dynamics=8)
    difference = measure_diaphragm(simulated.dynamics) - simulated.surrogate
    assert np.ptp(difference) < 0.15 * np.ptp(simulated.surrogate)


def test_a_missing_surrogate_is_measured(subject, example, tmp_path):
    (subject / "surrogate.csv").unlink()
    assert errors(fit(subject, tmp_path / "m.mmodel"), example / "new").mean() < 1.0


def test_a_belt_gives_a_model_that_any_signal_is_scaled_to(subject, example, tmp_path, read_rows):
    rewrite_surrogate(subject, lambda values: 3 - 0.02 * values)
    assert fit(subject, tmp_path / "m.mmodel", signal=SignalOptions("arbitrary", inhale_high=True)).normalised
    apply(tmp_path / "m.mmodel", example / "new" / "surrogate.csv", subject / "points.csv", tmp_path / "out")
    assert np.abs(read_rows(tmp_path / "out")[0] - np.load(subject / "truth.npz")["ras"]).max() < 1.2


def test_a_curve_is_fitted_only_where_the_states_determine_it():
    shares = np.linspace(0, 1, 7)
    np.testing.assert_allclose(least_squares(shares) @ (1 + 2 * shares - 3 * shares**2), [1, 2, -3])
    assert not least_squares(np.array([0, 0.01, 0.02, 0.95, 0.97, 1]))[2].any()


def move_away(path):
    image = read_volume(path)
    write_image(Image(Grid(image.grid.size, image.grid.origin + 400, image.grid.axes), image.array), path)


def blank(path):
    image = read_volume(path)
    write_image(Image(image.grid, 0 * image.array), path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "static.nii.gz").unlink(), "has no static"),
        (lambda folder: shutil.copy(folder / "mask.nii.gz", folder / "static.nii"), "more than one static"),
        (lambda folder: shutil.rmtree(folder / "dynamic"), "has no dynamic"),
        (lambda folder: blank(folder / "dynamic" / "03.nrrd"), "volume 4: the image is blank"),
        (lambda folder: move_away(folder / "dynamic" / "01.nrrd"), "volume 2 hardly overlaps"),
        (lambda folder: move_away(folder / "mask.nii.gz"), "mask.nii.gz: marks less"),
        (lambda folder: rewrite_surrogate(folder, lambda values: values[:-1]), "7 rows for 8 dynamics"),
        (lambda folder: rewrite_surrogate(folder, np.zeros_like), "does not vary"),
        (lambda folder: rewrite_surrogate(folder, lambda values: values / 1000), "--units"),
        (lambda folder: rewrite_surrogate(folder, np.negative), "--inhale-high"),
        (lambda folder: rewrite_surrogate(folder, lambda values: np.roll(values, 1)), "does not follow the surrogate"),
    ],
)
def test_a_bad_subject_is_refused_with_its_cause(subject, tmp_path, refused, spoil, cause):
    spoil(subject)
    message = refused("fit", subject, "--out", tmp_path / "m.mmodel")
    assert str(subject) in message
    assert cause in message
    assert not (tmp_path / "m.mmodel").exists()


def test_no_file_is_replaced_unasked_and_no_other_kind_at_all(subject, fitted_file, tmp_path, refused):
    assert "--overwrite" in refused("fit", subject, "--out", fitted_file)
    (tmp_path / "notes.txt").write_text("mine")
    assert "not a MotionModels" in refused("fit", subject, "--out", tmp_path / "notes.txt", "--overwrite")
    assert (tmp_path / "notes.txt").read_text() == "mine"
