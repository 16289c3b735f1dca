"""Reading slices and writing results, beside plain pydicom, SimpleITK and csv, at usual and ten times usual size.

Each reader finds every frame's geometry and time, sorts the frames, and reads all pixels. Files are in the system's
cache. Figures are seconds: the best of three runs, or one run of the larger reads.
"""

import argparse
import csv
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import common
import numpy as np
import pydicom
import SimpleITK as sitk  # noqa: N813

from MotionModelsLib.geometry import Frame
from MotionModelsLib.io.recording import RecordingWriter
from MotionModelsLib.io.results import PointsWriter
from MotionModelsLib.io.slices import read_slices


def ours(folder: Path) -> int:
    """The sum of all pixels, which every reader must agree on."""
    return sum(int(frame.image.array.sum()) for frame in read_slices(folder))


def with_pydicom(folder: Path) -> int:
    """As :func:`ours`, with every file held in memory."""
    files = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda file: file.AcquisitionTime)
    planes = {(*file.ImagePositionPatient, *file.ImageOrientationPatient, *file.PixelSpacing) for file in files}
    assert planes
    return sum(int(file.pixel_array.sum()) for file in files)


def with_simpleitk(folder: Path) -> int:
    """As :func:`ours`, naming the format so that ITK need not probe for it, and without sorting."""
    paths = [path for path in folder.iterdir() if path.suffix != ".csv"]
    reader = "NrrdImageIO" if paths[0].suffix == ".nrrd" else "GDCMImageIO"
    images = (sitk.ReadImage(path, imageIO=reader) for path in paths)
    return sum(int(sitk.GetArrayViewFromImage(image).sum()) for image in images)


def longer_dicom(source: Path, folder: Path, times: int) -> Path:
    """The series repeated, each time an hour later."""
    folder.mkdir()
    for path in source.iterdir():
        file = pydicom.dcmread(path)
        for hour in range(times):
            file.AcquisitionTime, file.SOPInstanceUID = (
                f"{hour:02}{file.AcquisitionTime[2:]}",
                pydicom.uid.generate_uid(),
            )
            file.save_as(folder / f"{hour}-{path.name}")
    return folder


def longer_nrrd(source: Path, folder: Path, times: int) -> Path:
    """The stream repeated, through links where the disk allows them."""
    folder.mkdir()
    paths, rows = sorted(source.glob("*.nrrd")) * times, ["file,time_s"]
    for at, path in enumerate(paths):
        try:
            (folder / f"{at}.nrrd").hardlink_to(path)
        except OSError:
            shutil.copy(path, folder / f"{at}.nrrd")
        rows.append(f"{at}.nrrd,{at / 5}")
    (folder / "times.csv").write_text("\n".join(rows))
    return folder


def compare(title: str, argument: Path, jobs: dict[str, Callable[[Path], object]], repeats: int = 3) -> None:
    """Print each job's least wall and processor time, and check that their results agree."""
    results, cells = set(), []
    for name, job in jobs.items():
        took = []
        for _ in range(repeats):
            wall, processor = time.perf_counter(), time.process_time()
            results.add(job(argument))
            took.append((time.perf_counter() - wall, time.process_time() - processor))
        cells.append("{} {:.3f} (CPU {:.3f})".format(name, *np.min(took, axis=0)))
    assert len(results) == 1, results
    print(f"{title}: {'; '.join(cells)}", flush=True)


def writers(scratch: Path, frame: Frame, count: int) -> None:
    """Time the results table and the live recording."""
    labels, values = [f"p{n}" for n in range(200)], np.random.default_rng(0).normal(0, 50, (200, 4))

    def table(folder: Path) -> None:
        with PointsWriter(folder / "points.csv", labels) as writer:
            for n in range(count):
                writer.write(n, n / 5, values[:, :3], values[:, 3], "ok")

    def table_with_csv(folder: Path) -> None:
        with (folder / "points.csv").open("w", newline="") as file:
            for n in range(count):
                rows = zip(labels, values.round(3).tolist(), strict=True)
                csv.writer(file).writerows([n, n / 5, label, *row, "ok"] for label, row in rows)

    def record(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as out, RecordingWriter(out) as writer:
            for n in range(count // 5):
                writer.write(Frame(frame.image, n))

    def record_with_simpleitk(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as out:
            for n in range(count // 5):
                sitk.WriteImage(sitk.GetImageFromArray(frame.image.array), f"{out}/{n}.nrrd")

    compare(f"write {count} frames of 200 points", scratch, {"ours": table, "csv": table_with_csv})
    compare(f"record {count // 5} slices", scratch, {"ours": record, "SimpleITK": record_with_simpleitk})


def main() -> None:
    """Run every comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--usual-only", action="store_true", help="skip the runs at ten times the size")
    sizes = (1,) if parser.parse_args().usual_only else (1, 10)
    cine, stream = common.cine("regular"), common.stream("normal", 1) / "slices"
    with tempfile.TemporaryDirectory(dir=common.CACHE) as name:
        for times in sizes:
            repeats, scratch = 3 if times == 1 else 1, Path(name)
            dicom = cine if times == 1 else longer_dicom(cine, scratch / "dicom", times)
            nrrd = stream if times == 1 else longer_nrrd(stream, scratch / "nrrd", times)
            readers = {"ours": ours, "SimpleITK": with_simpleitk}
            compare(f"read {498 * times} DICOM frames", dicom, readers | {"pydicom": with_pydicom}, repeats)
            compare(f"read {1550 * times} NRRD slices", nrrd, readers, repeats)
            writers(scratch, read_slices(stream)[0], 1550 * times)


if __name__ == "__main__":
    main()
