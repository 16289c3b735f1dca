import zipfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk  # noqa: N813

from MotionModelsLib.cli.main import main
from MotionModelsLib.geometry import Grid, Image, MotionBasis
from MotionModelsLib.io.images import read_volumes
from MotionModelsLib.io.targets import Points, Structure, read_points, read_structures
from MotionModelsLib.phantoms.scanner import Event, ScanSettings, simulate
from MotionModelsLib.population.model import Provenance, SurrogateModel
from MotionModelsLib.workflows import moments
from MotionModelsLib.workflows.export import Export
from MotionModelsLib.workflows.phantom import write_phantom

LPS = np.array([-1, -1, 1])
SETTINGS = ScanSettings.small(events=(Event("blank", 120),))


def command(*arguments):
    return main([str(argument) for argument in arguments])


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def breathing(tmp_path):
    """The arguments that export a ball which follows the diaphragm down by 0, 4, 8 and, beyond its reach, 30 mm."""
    grid = Grid((12, 11, 16), [-10, -10, -15], 2 * np.eye(3))
    ball = Image(grid, np.exp(-np.sum((grid.points() - [0, 0, 5]) ** 2, -1) / 18, dtype=np.float32))
    states = MotionBasis(grid, np.broadcast_to([0, 0, 10.0], (1, *grid.shape, 3)))
    rest = np.ones((*grid.shape, 2)), np.zeros((0, *grid.shape, 3)), Provenance("fit")
    SurrogateModel(ball, Image(grid, np.ones(grid.shape)), states, 10, 8, False, *rest).save(tmp_path / "ball.mmodel")
    (tmp_path / "signal.csv").write_text("time_s,surrogate\n0,50\n0.5,46\n1,42\n2,20\n")
    return "export", tmp_path / "ball.mmodel", "--surrogate", tmp_path / "signal.csv"


def test_fields_resample_the_reference_in_itk(breathing, tmp_path, capsys):
    assert command(*breathing, "--out", tmp_path / "out", "--spacing-mm", 3) == 0
    assert "1 frames had no trusted motion" in capsys.readouterr().out
    assert (tmp_path / "out/times.csv").read_text().split()[1:] == [
        f"field-00000{n}.nrrd,{n},{n / 2}" for n in range(3)
    ]
    field = sitk.ReadImage(tmp_path / "out/field-000002.nrrd", sitk.sitkVectorFloat64)
    assert field.GetSpacing() == (3, 3, 3)
    moved = sitk.Resample(sitk.ReadImage(tmp_path / "out/reference.nrrd"), sitk.DisplacementFieldTransform(field))
    assert moved[moved.TransformPhysicalPointToIndex((0, 0, -3))] == pytest.approx(1)


def test_volumes_show_the_anatomy_where_it_moved(breathing, tmp_path):
    assert command(*breathing, "--format", "volumes", "--out", tmp_path / "a.seq.nrrd", "--frames", "0:3:2") == 0
    peaks = [v.grid.points().reshape(-1, 3)[v.array.argmax()].tolist() for v in read_volumes(tmp_path / "a.seq.nrrd")]
    assert peaks == [[0, 0, 5], [0, 0, -3]]


def test_dicom_and_transform_sequences_hold_the_same_vectors(breathing, tmp_path):
    assert command(*breathing, "--format", "dicom", "--out", tmp_path / "reg", "--frames", 1) == 0
    (registration,) = pydicom.dcmread(tmp_path / "reg/registration-000001.dcm").DeformableRegistrationSequence
    vectors = registration.DeformableRegistrationGridSequence[0].VectorGridData
    assert np.allclose(np.frombuffer(vectors, "<f4").reshape(-1, 3), [0, 0, 4])
    assert command(*breathing, "--format", "transforms", "--out", tmp_path / "a.seq.nrrd", "--frames", ":2") == 0
    assert (tmp_path / "a.seq.nrrd").read_bytes().endswith(vectors)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--format", "transforms", "--out", "kept.seq.nrrd"), "already exists"),
        (("--out", "."), "not an empty folder"),
        (("--format", "scene", "--out", "a.nrrd"), "must end with .mrb"),
        (("--out", "a.mrb"), "writes a folder"),
        (("--out", "new", "--frames", "9:"), "chooses none"),
        (("--out", "new", "--frames", "3"), "beyond the breathing"),
        (("--out", "new", "--points", "a.csv"), "is for --format scene"),
        (("--out", "new", "--slices", "."), "either --slices or --surrogate"),
        (("--out", "new", "--spacing-mm", "0"), "from 0.1 to 100"),
        (("--format", "dicom", "--out", "new", "--dicom-reference", "kept.seq.nrrd"), "not DICOM"),
    ],
)
def test_bad_usage_writes_nothing(breathing, tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.seq.nrrd").write_text("kept")
    assert command(*breathing, *options) == 2
    assert cause in capsys.readouterr().err
    assert names(tmp_path) == ["ball.mmodel", "kept.seq.nrrd", "signal.csv"]
    assert (tmp_path / "kept.seq.nrrd").read_text() == "kept"


def test_a_sequence_over_the_limit_is_refused_before_it_is_computed(breathing, tmp_path, capsys):
    (tmp_path / "signal.csv").write_text("time_s,surrogate\n" + "".join(f"{n},{-(n % 9)}\n" for n in range(99)))
    assert command(*breathing, "--format", "transforms", "--out", tmp_path / "a.seq.nrrd", "--spacing-mm", 0.1) == 2
    assert "choose fewer with --frames" in capsys.readouterr().err


def test_a_scene_puts_targets_drawn_on_a_frame_at_rest_on_the_reference(breathing, tmp_path):
    pytest.importorskip("slicer", reason="slicer-core is not installed")
    found = moments.of_signal(breathing[1], breathing[3])
    drawn = moments.Moments(found.reference, [0, 1, 2], np.array([0, 0, 1.0]), found.motions, 0, found.motions[2])
    grid = Grid((5, 5, 5), [-2, -2, -5], np.eye(3))
    cube = Structure("cube", Image(grid, np.pad(np.ones((3, 3, 3), np.uint8), 1)))
    assert Export(drawn).scene(tmp_path / "a.mrb", Points(["ball"], np.array([[0, 0, -3.0]])), [cube]) == 2
    zipfile.ZipFile(tmp_path / "a.mrb").extractall(tmp_path / "scene")
    assert np.allclose(read_points(next(tmp_path.rglob("*.mrk.json"))).ras, [[0, 0, 5]], atol=0.01)
    mask = read_structures(next(tmp_path.rglob("*.seg.nrrd")))[0].mask
    assert mask.grid.points()[mask.array > 0].mean(0) == pytest.approx([0, 0, 5], abs=0.01)
    assert mask.array.sum() == 27


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracked")
    write_phantom(SETTINGS, scan := folder / "scan")
    assert command("track", scan / "slices", "--reference", scan / "reference", "--out", folder / "run") == 0
    return folder


@pytest.mark.parametrize("source", ["run", "run/model.mmodel"])
def test_tracked_fields_follow_the_true_motion_and_skip_a_blank_frame(tracked, tmp_path, source):
    assert (
        command(
            "export", tracked / source, "--slices", tracked / "scan/slices", "--frames", "100:121:2", "--out", tmp_path
        )
        == 0
    )
    assert names(tmp_path) == [*(f"field-{n:06}.nrrd" for n in range(100, 120, 2)), "reference.nrrd", "times.csv"]
    scan, errors, motions = simulate(SETTINGS), [], []
    for frame in range(100, 120, 2):
        field = sitk.ReadImage(tmp_path / f"field-{frame:06}.nrrd", sitk.sitkVectorFloat64)
        to_reference, now = sitk.DisplacementFieldTransform(field), scan.true_motion(frame).move(scan.points)
        errors.append([LPS * to_reference.TransformPoint(point) for point in LPS * now] - scan.points)
        motions.append(now - scan.points)
    assert np.linalg.norm(errors, axis=-1).mean() < 0.4 * np.linalg.norm(motions, axis=-1).mean()


def test_without_a_reference_targets_lie_on_the_frame_that_they_were_drawn_on(tracked, tmp_path):
    slices, points = tracked / "scan/slices", tracked / "scan/points.csv"
    assert command("track", slices, "--points", points, "--points-frame", 100, "--out", tmp_path) == 0
    found, drawn = moments.of_run(tmp_path, slices, slice(100, 101)), read_points(points).ras
    assert np.allclose(found.motions[0].move(drawn + found.drawn_in.pull(drawn)), drawn, atol=0.1)
