import numpy as np
import pytest

from MotionModelsLib.cli.main import main
from MotionModelsLib.errors import InputError
from MotionModelsLib.io.archive import write_archive
from MotionModelsLib.io.inspection import describe


def test_slices_show_planes_frames_and_the_tag_but_no_patient(dicom, tmp_path, capsys):
    for n in range(6):
        dicom.write(tmp_path / str(n), x=8 * (n % 2), AcquisitionTime="120000", TriggerTime=250 * n)
    assert main(["inspect", str(tmp_path)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Files: 6 DICOM",
        "Series 1 (magnitude, frames: 6, planes: 2)",
        "Frames: 6",
        "Timing: TriggerTime",
        "Times: 0.000 to 1.250 s; median step 0.25 s, longest 0.25 s",
        "Planes: 2",
        "  0: sagittal, 4×6 pixels of 2×3×8 mm, centre RAS 0, 17, 22.5, frames: 3",
        "  1: sagittal, 4×6 pixels of 2×3×8 mm, centre RAS -8, 17, 22.5, frames: 3",
    ]


def test_several_series_are_listed_for_a_choice(vendors):
    text = describe(vendors)
    assert all(f"Series {name} (" in text for name in ("4", "6", "801", "801-real"))
    assert "--series" in text
    assert "Timing: TriggerTime" in describe(vendors, series="4")
    with pytest.raises(InputError, match="no series '5'"):
        describe(vendors, series="5")


def test_missing_timing_is_shown(tmp_path, itk_image):
    for n in range(2):
        itk_image(tmp_path / f"{n}.mha", np.ones((1, 6, 4)))
    assert "Timing: none (ordered by file name)" in describe(tmp_path)
    assert "Times" not in describe(tmp_path)


def test_other_kinds_of_file(tmp_path, itk_image):
    itk_image(tmp_path / "a.nii.gz", np.ones((5, 6, 4)))
    itk_image(tmp_path / "a.seg.nrrd", np.ones((5, 5, 5), np.uint8))
    (tmp_path / "points.csv").write_text("label,l,p,s\ntip\x1b,1,2,3\n")
    (tmp_path / "trace.txt").write_text("0 1 5\n0.5 2 6\n")
    write_archive(tmp_path / "a.mmodel", "example", {"method": "fit"}, {})
    assert "Volume: 4×6×5 voxels of 2×3×8 mm" in describe(tmp_path / "a.nii.gz")
    assert "label 1: 6.0 ml" in describe(tmp_path / "a.seg.nrrd")
    assert "tip : -1, -2, 3" in describe(tmp_path / "points.csv")
    assert "2 samples from 5 to 6" in describe(tmp_path / "trace.txt", column="2")
    assert "Method: fit" in describe(tmp_path / "a.mmodel")


@pytest.mark.parametrize("name", ["a.dcm", "a.nrrd", "a.mha", "a.nii", "a.csv"])
def test_a_damaged_header_is_read_or_refused_with_its_name(tmp_path, dicom, itk_image, name):
    path, random = tmp_path / name, np.random.default_rng(0)
    if name == "a.dcm":
        dicom.write(path, AcquisitionTime="120000", TriggerTime=5, EchoNumbers=1)
    elif name == "a.csv":
        path.write_text('time_s;surrogate\n0;1,5\n"0,5";2\n1;3\n')
    else:
        itk_image(path, np.ones((2, 1, 3, 2), np.int16), period=0.5)
    whole, refused = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(150):
        data = whole.copy()
        data[random.integers(len(data), size=3)] = random.choice([*b"\0\xff\n -.0199e,"], 3)
        path.write_bytes(data)
        try:
            describe(path)
        except InputError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > 5
