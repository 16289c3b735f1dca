"""Nothing is lost to a kill or a full disk, and limits hold under a memory cap."""

import gzip
import subprocess
import sys

import numpy as np
import pytest

from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Frame, Image
from MotionModelsLib.io import limits
from MotionModelsLib.io.archive import read_archive, write_archive
from MotionModelsLib.io.output import atomic_folder, atomic_path, claim_folder
from MotionModelsLib.io.recording import RecordingWriter
from MotionModelsLib.io.slices import read_slices

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


def run(script, folder):
    return subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, timeout=300)


def frame(grid, value, time_s, dtype=np.int16):
    return Frame(Image(grid.plane(0), np.full(grid.plane(0).shape, value, dtype)), time_s)


def test_an_interrupted_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a.txt").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as partial, atomic_folder(tmp_path / "new") as folder:
        partial.write_text("half")
        (folder / "half").touch()
        raise KeyboardInterrupt
    assert [item.read_text() for item in tmp_path.iterdir()] == ["earlier"]


def test_a_folder_is_given_again_only_to_its_unfinished_job(tmp_path):
    out = claim_folder(tmp_path / "a" / "out", {"slices": "Patient Name"})
    assert b"Patient" not in b"".join(item.read_bytes() for item in out.iterdir())
    (out / "points.csv").write_text("rows")
    for job in (None, {"slices": "other"}):
        with pytest.raises(InputError, match=r"other results \(points.csv\)"):
            claim_folder(out, job)
    claim_folder(out, {"slices": "Patient Name"})
    (out / "summary.json").touch()
    with pytest.raises(InputError, match="other results"):
        claim_folder(out, {"slices": "Patient Name"})
    with pytest.raises(InputError, match="is a file"):
        claim_folder(out / "points.csv")
    assert (out / "points.csv").read_text() == "rows"


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "u2", "i4", "u4", "f4", ">f8"])
def test_a_recording_keeps_pixels_geometry_and_times(tmp_path, oblique, dtype):
    import SimpleITK as sitk  # noqa: N813

    times = [1.7e9 + step for step in (0.000001, 0.2, 0.2, 0.7)]
    with RecordingWriter(tmp_path) as writer:
        for value, time_s in enumerate(times):
            writer.write(frame(oblique, value, time_s, dtype))
    recording = read_slices(tmp_path)
    assert [(item.image.array.max(), item.time_s) for item in recording] == list(enumerate(times))
    assert recording.planes[0].matches(oblique.plane(0), 1e-9)
    assert sitk.ReadImage(tmp_path / "000003.nrrd")[1, 1, 0] == 3


@pytest.mark.parametrize("left", ["", "000002.nr", "000002.nrrd,10", "000002.nrrd,10.4\n"])
def test_a_recording_killed_at_any_step_opens_and_continues_in_order(tmp_path, oblique, left):
    with RecordingWriter(tmp_path) as writer:
        writer.write(frame(oblique, 0, 10.0))
        writer.write(frame(oblique, 1, 10.2))
    with (tmp_path / "times.csv").open("a", newline="") as file:
        file.write(left)
    (tmp_path / ".partial-0-000002.nrrd").write_bytes(b"NRRD")
    assert len(read_slices(tmp_path)) == 2
    with RecordingWriter(tmp_path) as writer:
        writer.write(frame(oblique, 2, 0.0))
        writer.write(frame(oblique, 3, 0.5))
        assert writer.count == 4
    recording = read_slices(tmp_path)
    assert [item.image.array.max() for item in recording] == [0, 1, 2, 3]
    assert np.diff(recording.times_s)[[0, 2]] == pytest.approx([0.2, 0.5])


def test_a_recording_does_not_grow_into_other_slices(tmp_path):
    (tmp_path / "000000.nrrd").write_text("theirs")
    with pytest.raises(InputError, match="not a recording"):
        RecordingWriter(tmp_path)


@linux_only
def test_a_full_disk_leaves_every_file_whole(tmp_path):
    write_archive(tmp_path / "a.mmodel", "earlier", {}, {})
    done = run(
        """
import resource, numpy as np
from MotionModelsLib.geometry import Frame, Grid, Image
from MotionModelsLib.io import archive, images, recording, results
def image(n): return Image(Grid((n, n, 1), [0, 0, 0], np.eye(3)), np.ones((1, n, n)))
points, slices = results.PointsWriter("points.csv", list("abc")), recording.RecordingWriter("slices")
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
for write in (
    lambda: archive.write_archive("a.mmodel", "later", {}, {"a": np.ones(9999)}),
    lambda: [points.write(n, n, np.ones((3, 3)), np.ones(3), "ok") for n in range(999)],
    lambda: [slices.write(Frame(image(n), n)) for n in (4, 5, 99)],
    *(lambda name=name: images.write_image(image(99), name) for name in ("b.nrrd", "b.mha", "b.nii")),
):
    try: write()
    except OSError as error: print(error)
""",
        tmp_path,
    )
    for name in ("a.mmodel", "points.csv", "000002.nrrd", "b.nrrd", "b.mha", "b.nii"):
        assert name in done.stdout, done.stderr
    assert read_archive(tmp_path / "a.mmodel").kind == "earlier"
    rows = (tmp_path / "points.csv").read_text().splitlines()[1:]
    assert len(rows) % 3 == 0
    assert rows[-1].endswith("c,1.000,1.000,1.000,1.000,ok")
    assert len(read_slices(tmp_path / "slices")) == 2
    assert sorted(item.name for item in tmp_path.iterdir()) == ["a.mmodel", "points.csv", "slices"]


@linux_only
def test_oversized_files_are_refused_within_a_memory_cap(tmp_path, dicom):
    nrrd = "NRRD0004\ntype: short\ndimension: 3\nspace: LPS\nsizes: {}\nspace directions: (1,0,0) (0,1,0) (0,0,1)\n"
    nrrd += "space origin: (0,0,0)\nendian: little\nencoding: gzip\n\n"
    meta = "NDims = 3\nDimSize = {}\nOffset = 0 0 0\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    for name, size in {"wide": "50000 50000 1", "deep": "4000 4000 4000", "lying": "2000 2000 500"}.items():
        (tmp_path / f"{name}.nrrd").write_bytes(nrrd.format(size).encode() + gzip.compress(bytes(100)))
        (tmp_path / f"{name}.mha").write_bytes(meta.format(size).encode() + bytes(100))
    dicom.write(tmp_path / "deep.dcm", NumberOfFrames=2**31 - 1)
    for name, size in {"huge.mmodel": limits.MAX_ARCHIVE_BYTES, "huge.csv": limits.MAX_TEXT_BYTES}.items():
        with (tmp_path / name).open("wb") as file:
            file.truncate(size + 1)
    done = run(
        """
import pathlib, resource
from MotionModelsLib.errors import InputError
from MotionModelsLib.io import archive, images, tables
import MotionModelsLib.io.dicom.series
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26,) * 2)
for path in sorted(pathlib.Path().iterdir()):
    try: {".mmodel": archive.read_archive, ".csv": tables.read_signal}.get(path.suffix, images.read_volume)(path)
    except InputError as error: print(error)
""",
        tmp_path,
    )
    lines = done.stdout.splitlines()
    assert len(lines) == 9, done.stderr
    for line in lines:
        assert ("truncated" if line.startswith("lying") else "over the limit") in line
