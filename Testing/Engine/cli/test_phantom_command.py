import numpy as np

from MotionModelsLib.cli.main import main
from MotionModelsLib.io.slices import read_reference, read_slices
from MotionModelsLib.io.tables import read_signal
from MotionModelsLib.io.targets import read_points, read_structures
from MotionModelsLib.phantoms.scanner import NUISANCES, Event, ScanSettings, simulate


def test_the_files_hold_the_scan_that_the_options_ask_for(tmp_path):
    options = "--small --frames 16 --rate 4 --seed 3 --matrix 64 80 --nuisance oblique --event cough:9"
    assert main(["phantom", "--out", str(tmp_path), *options.split()]) == 0
    changes = {"frames": 16, "rate_hz": 4.0, "seed": 3, "matrix": (64, 80), "events": (Event("cough", 9),)}
    scan = simulate(ScanSettings.small(**changes, **NUISANCES["oblique"]))
    for read, made in zip(read_slices(tmp_path / "slices"), scan, strict=True):
        assert read.time_s == made.time_s
        assert read.image.grid.matches(made.image.grid, 1e-3)
        np.testing.assert_array_equal(read.image.array, made.image.array)
    assert len(read_reference(tmp_path / "reference")) == 7
    np.testing.assert_allclose(read_points(tmp_path / "points.csv").ras, scan.points, atol=1e-5)
    assert read_structures(tmp_path / "tumour.nrrd")[0].mask.sample(scan.points[0]) == 1
    truth = np.loadtxt(tmp_path / "truth.csv", delimiter=",", skiprows=1, usecols=(3, 4, 5)).reshape(16, -1, 3)
    np.testing.assert_allclose(truth, scan.truth(), atol=1e-3)
    assert np.corrcoef(read_signal(tmp_path / "surrogate.csv")[1], truth[:, 0, 2])[0, 1] > 0.95


def test_a_used_folder_and_bad_settings_are_refused(tmp_path, capsys):
    (tmp_path / "points.csv").write_text("mine")
    assert main(["phantom", "--small", "--out", str(tmp_path)]) == 2
    assert "already holds" in capsys.readouterr().err
    assert main(["phantom", "--frames", "-3", "--out", str(tmp_path / "new")]) == 2
    assert "frames must be" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("points.csv", "mine")]
