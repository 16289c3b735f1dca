import numpy as np
import pytest
from scipy.special import j0

from MotionModelsLib.cli.main import main
from MotionModelsLib.geometry import Grid, Image
from MotionModelsLib.io.images import read_volume, write_image
from MotionModelsLib.workflows.accumulate import Run
from MotionModelsLib.workflows.session import TrackingOptions
from MotionModelsLib.workflows.track import track

GRID = Grid.around([[-5, -5, -50], [5, 5, 50]], (5, 5, 1))
SUPERIOR = GRID.points()[..., 2]
MIDDLE = np.abs(SUPERIOR) < 30


@pytest.fixture
def accumulate(bench, no_pictures):
    """Runs the command on six whole breaths, 12 mm deep, in which slice 45 is blank."""
    frames = bench.frames(123)
    frames[45] = bench.frame(9, blank=True)
    track(bench.record(frames), bench.out, TrackingOptions(**bench.given))

    def run(volumes, *options, slices="slices"):
        for index, values in enumerate(volumes):
            write_image(Image(GRID, values.astype(np.float32)), bench.folder / "volumes" / f"{index}.nrrd")
        volume = bench.folder / "volumes" / ("" if len(volumes) > 1 else "0.nrrd")
        arguments = [bench.out, volume, "--slices", bench.folder / slices, "--out", bench.folder / "sum.nrrd", *options]
        return read_volume(bench.folder / "sum.nrrd").array if main(["accumulate", *map(str, arguments)]) == 0 else None

    return run


def test_a_sinusoidal_breath_damps_a_ripple_of_dose_by_the_bessel_function(accumulate, capsys):
    received = accumulate([2 + np.cos(SUPERIOR / 5)])
    assert received[MIDDLE] == pytest.approx((2 + j0(6 / 5) * np.cos((SUPERIOR - 6) / 5))[MIDDLE], abs=0.02)
    assert "0.2 s had no trusted motion" in capsys.readouterr().out


def test_a_gated_dose_counts_only_the_open_frames(accumulate, bench):
    depths = bench.depth(0.2 * np.setdiff1d(np.arange(5, 123), 45))
    assert accumulate([SUPERIOR], "--gated")[MIDDLE] == pytest.approx(
        SUPERIOR[MIDDLE] - depths[depths <= 4].mean(), abs=0.02
    )


def test_a_series_is_matched_to_the_slices_by_time(accumulate, bench):
    heated = [SUPERIOR + bench.depth(time_s) for time_s in (2, 3, 4)]
    total = accumulate(heated, "--combine", "sum", "--start-s", 2, "--interval-s", 1)
    assert total[MIDDLE] == pytest.approx(3 * SUPERIOR[MIDDLE], abs=0.03)


def test_a_mean_that_would_omit_much_of_the_time_is_refused(accumulate, monkeypatch, capsys):
    motion = Run.motion
    monkeypatch.setattr(Run, "motion", lambda run, frame: motion(run, frame) if frame > 40 else None)
    assert accumulate([SUPERIOR]) is None
    assert "34% of the time has no trusted motion" in capsys.readouterr().err


@pytest.mark.parametrize("options", [(), ("--gated",)])
def test_the_time_before_a_lasting_shift_is_never_omitted_unasked(bench, no_pictures, monkeypatch, capsys, options):
    """The 12.4 s that the final model no longer fits, but for one slice, are under a fifth of the run."""
    track(bench.record(bench.frames(410)), bench.out, TrackingOptions(**bench.given))
    motion = Run.motion
    monkeypatch.setattr(Run, "motion", lambda run, frame: motion(run, frame) if frame >= 62 or frame == 35 else None)
    write_image(Image(GRID, SUPERIOR.astype(np.float32)), dose := bench.folder / "dose.nrrd")
    out = bench.folder / "received.nrrd"
    command = ["accumulate", *map(str, [bench.out, dose, "--slices", bench.folder / "slices", "--out", out]), *options]
    assert main(command) == 2
    assert "shifts for good" in (message := capsys.readouterr().err) and not out.exists()
    assert main([*command, "--start-s", message.split("--start-s ")[1].split()[0]]) == 0
    depths = bench.depth(0.2 * np.arange(62, 410))
    mean_mm = depths[depths <= (4 if options else np.inf)].mean()
    assert read_volume(out).array[MIDDLE] == pytest.approx(SUPERIOR[MIDDLE] - mean_mm, abs=0.05)


def test_a_gate_that_opened_only_before_a_shift_is_not_called_shut(accumulate, monkeypatch, capsys):
    monkeypatch.setattr(Run, "motion", lambda run, frame: None)
    assert accumulate([SUPERIOR], "--gated") is None
    assert "before a lasting shift" in capsys.readouterr().err


def test_what_cannot_be_matched_or_would_overwrite_is_refused(accumulate, bench, capsys):
    bench.record(bench.frames(20), "short")
    for volumes, options, slices, cause in [
        (1, [], "short", "not the ones tracked"),
        (1, ["--combine", "sum"], "slices", "need a series"),
        (1, ["--start-s", 100], "slices", "before --start-s"),
        (2, [], "slices", "--interval-s"),
        (2, ["--interval-s", 100], "slices", "no trusted motion at 100 s"),
    ]:
        assert accumulate([SUPERIOR] * volumes, *options, slices=slices) is None
        assert cause in capsys.readouterr().err
    (bench.folder / "sum.nrrd").write_text("mine")
    assert accumulate([SUPERIOR]) is None
    assert (bench.folder / "sum.nrrd").read_text() == "mine"
