import gzip
import struct
import tracemalloc

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813

from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Image
from MotionModelsLib.io import limits
from MotionModelsLib.io.images import from_sitk, read_volume, read_volumes, to_sitk, write_image
from MotionModelsLib.io.slices import read_reference, read_slices

SUFFIXES = ["nrrd", "mha", "nii", "nii.gz"]


def noise(*shape):
    return np.random.default_rng(0).integers(0, 1000, shape).astype(np.int16)


def marks(recording):
    return [int(frame.image.array[0, 0, 0]) for frame in recording]


@pytest.fixture
def folder(tmp_path, itk_image):
    for n in (10, 2, 1):
        itk_image(tmp_path / f"image{n}.nrrd", np.full((1, 6, 4), n, np.int16))
    return tmp_path


def test_names_are_sorted_as_numbers_and_missing_times_are_reported(folder, caplog):
    recording = read_slices(folder)
    assert (marks(recording), recording.timed) == ([1, 2, 10], False)
    assert "ordered by file name" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "file,time_s\nimage1.nrrd,100.7\nimage2.nrrd,100.0\nimage10.nrrd,100.2\n",
        "\ufeffScan\r\n\r\nTime (ms);File\r\n100700;IMAGE1.NRRD\r\n;\r\n100000;image2\r\n100200,0;C:\\x\\image10.nrrd",
        "file\ttime_s\ngone.nrrd\t1\nimage1.nrrd\t100,7\nimage2.nrrd\t100\nimage10.nrrd\t100,2\n",
    ],
)
def test_times_csv_gives_the_order_and_the_times(folder, text):
    (folder / "times.csv").write_bytes(text.encode())
    recording = read_slices(folder)
    assert (marks(recording), recording.times_s.tolist()) == ([2, 10, 1], [100.0, 100.2, 100.7])
    assert (recording.timing, recording.timed) == ("times.csv", True)
    assert marks(recording[1:]) == [10, 1]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("image1.nrrd,0\nimage2.nrrd,1", "no time for image10.nrrd"),
        ("image1.nrrd,0\nimage2.nrrd,1\nimage10.nrrd,2\nimage2.nrrd,3", "line 5: gives a second time"),
        ("image1.nrrd,0\nimage2.nrrd,soon\nimage10.nrrd,2", "line 3: .*'soon'"),
    ],
)
def test_a_faulty_times_csv_is_explained(folder, rows, cause):
    (folder / "times.csv").write_text(f"file,time_s\n{rows}\n")
    with pytest.raises(InputError, match=f"times.csv.*{cause}"):
        read_slices(folder)


def test_a_clock_that_stands_still_is_no_timing(folder):
    (folder / "times.csv").write_text("file,time_s\nimage1.nrrd,0\nimage2.nrrd,0\nimage10.nrrd,0")
    recording = read_slices(folder)
    assert (recording.timed, recording.times_s.tolist()) == (False, [0, 1, 2])


@pytest.mark.parametrize("suffix", [*SUFFIXES, "nhdr", "mhd"])
@pytest.mark.parametrize("shape", [(1, 6, 4), (6, 1, 4), (6, 4, 1)])
def test_a_slice_is_thin_along_k_and_every_pixel_stays_in_place(tmp_path, itk_image, itk_position, suffix, shape):
    written = itk_image(tmp_path / f"slice.{suffix}", noise(*shape), compress=shape[0] == 1)
    for image in (read_slices(tmp_path)[0].image, *read_reference(tmp_path)):
        assert image.grid.size == (4, 6, 1)
        assert image.grid.spacing[2] == pytest.approx((8, 3, 2)[shape.index(1)])
        for k, j, i in np.ndindex(shape):
            assert image.sample(itk_position(written, (i, j, k))) == pytest.approx(written[i, j, k], abs=0.1)


def test_planes_come_from_geometry_and_tolerate_rounding(tmp_path, itk_image):
    for n, x in enumerate([0, 8, 0.01, 7.99, 0.5]):
        itk_image(tmp_path / f"{n}.mha", noise(1, 6, 4), origin=(x, 0, 0))
    itk_image(tmp_path / "planning.nrrd", noise(3, 6, 4))
    recording = read_slices(tmp_path)
    assert recording.plane_of.tolist() == [0, 1, 0, 1, 2]
    assert recording[2].image.grid is recording.planes[0]
    assert "planning.nrrd" in recording.notes[0]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("planes", [1, 3])
def test_a_fourth_axis_is_time(tmp_path, itk_image, itk_position, suffix, planes):
    pixels, path = noise(5, planes, 6, 4), tmp_path / f"cine.{suffix}"
    written, recording = itk_image(path, pixels, period=0.2), read_slices(path)
    assert np.array_equal([frame.image.array[0] for frame in recording], pixels.reshape(-1, 6, 4))
    assert recording.times_s == pytest.approx(np.repeat(np.arange(5) * 0.2, planes))
    expected = itk_position(written, (3, 5, planes - 1, 0))
    assert recording.planes[-1].index_to_ras([3, 5, 0]) == pytest.approx(expected, abs=1e-3)
    assert np.array_equal([volume.array for volume in read_volumes(path)], pixels)


def test_nifti_milliseconds_are_converted_and_a_default_period_is_not_believed(tmp_path, itk_image):
    itk_image(path := tmp_path / "cine.nii", noise(3, 1, 6, 4), period=250)
    data = bytearray(path.read_bytes())
    data[123] = 2 | 16
    path.write_bytes(data)
    assert read_slices(path).times_s.tolist() == [0, 0.25, 0.5]
    itk_image(tmp_path / "cine.mha", noise(3, 1, 6, 4))
    assert not read_slices(tmp_path / "cine.mha").timed


@pytest.mark.parametrize("axis", "ijk")
def test_a_3d_file_is_a_cine_only_when_declared(tmp_path, itk_image, axis):
    pixels, path = noise(5, 6, 4), tmp_path / "cine.mha"
    itk_image(path, pixels)
    with pytest.raises(InputError, match="--time-axis"):
        read_slices(path)
    recording = read_slices(path, time_axis=axis, period_s=0.25)
    assert np.array_equal([frame.image.array[0] for frame in recording], np.moveaxis(pixels, "kji".index(axis), 0))
    assert (len(recording.planes), recording.times_s[2]) == (1, 0.5)


@pytest.mark.parametrize(("name", "unit", "times"), [("time", "ms", [0, 0.25, 0.7]), ("frame", "", None)])
def test_a_sequence_that_slicer_saved(tmp_path, mrml, oblique, name, unit, times):
    import slicer.util

    sequence, pixels = mrml.add("Sequence"), noise(3, 1, 6, 7)
    sequence.SetIndexName(name)
    sequence.SetIndexUnit(unit)
    for value, plane in zip(("0", "250", "700"), pixels, strict=True):
        volume = mrml.add("ScalarVolume")
        volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(oblique.matrix))
        slicer.util.updateVolumeFromArray(volume, plane)
        sequence.SetDataNodeAtValue(volume, value)
    recording = read_slices(mrml.save(sequence, "VolumeSequence", tmp_path / "cine.seq.nrrd"))
    assert np.array_equal([frame.image.array for frame in recording], pixels)
    assert recording.planes[0].matches(oblique.plane(0), 1e-6)
    assert (recording.times_s.tolist() if recording.timed else None) == times


def test_an_older_slicer_sequence_with_its_list_first_in_ras_and_big_endian(tmp_path):
    pixels, path = noise(3, 6, 4), tmp_path / "old.seq.nrrd"
    header = (
        "NRRD0005\ntype: short\ndimension: 4\nspace: right-anterior-superior\nsizes: 3 4 6 1\n"
        'space directions: none (0,2,0) (0,0,3) (8,0,0)\nkinds: list domain domain domain\nlabels: "time" "" "" ""\n'
        "endian: big\nencoding: gzip\nspace origin: (1,2,3)\naxis 0 index values:=0 0.5 0.75\n\n"
    )
    path.write_bytes(header.encode() + gzip.compress(np.moveaxis(pixels, 0, -1).astype(">i2").tobytes()))
    recording = read_slices(path)
    assert np.array_equal([frame.image.array[0] for frame in recording], pixels)
    assert recording.planes[0].index_to_ras([1, 1, 0]).tolist() == [1, 4, 6]
    assert recording.times_s.tolist() == [0, 0.5, 0.75]


@pytest.mark.parametrize("suffix", ["igs.mha", "igs.nrrd"])
def test_a_plus_sequence_places_each_frame_and_drops_invalid_ones(tmp_path, suffix):
    pixels, path = noise(4, 6, 4), tmp_path / f"sweep.{suffix}"
    image = sitk.GetImageFromArray(pixels)
    for n in range(4):
        image.SetMetaData(f"Seq_Frame{n:04}_ImageToReferenceTransform", f"0 0 8 {8 * (n % 2)} 2 0 0 5 0 3 0 7 0 0 0 1")
        image.SetMetaData(f"Seq_Frame{n:04}_ImageToReferenceTransformStatus", "INVALID" if n == 2 else "OK")
        image.SetMetaData(f"Seq_Frame{n:04}_Timestamp", str(100 + n / 4))
    sitk.WriteImage(image, path, True)
    recording = read_slices(path)
    assert np.array_equal([frame.image.array[0] for frame in recording], pixels[[0, 1, 3]])
    assert (recording.times_s.tolist(), recording.plane_of.tolist()) == ([100, 100.25, 100.75], [0, 1, 1])
    assert recording.planes[1].index_to_ras([1, 2, 0]).tolist() == [8, 7, 13]
    path.write_bytes(path.read_bytes().replace(b"ImageToReference", b"ProbeToReference"))
    with pytest.raises(InputError, match="no ImageToReference"):
        read_slices(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("compress", [False, True])
def test_a_truncated_file_is_named_before_any_work(folder, itk_image, suffix, compress, capfd):
    itk_image(path := folder / f"cut.{suffix}", noise(1, 30, 20), compress=compress)
    whole = path.read_bytes()
    for length in (0, 3, 60, 200, len(whole) // 2, len(whole) - 20):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"cut.{suffix}: ") as caught:
            read_slices(folder)
        assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


def test_plus_transforms_are_chained_to_the_reference(tmp_path):
    image = sitk.Image(4, 6, 1, sitk.sitkUInt8)
    for name, matrix in {
        "ImageToProbe": "2 0 0 1 0 3 0 0 0 0 1 0",
        "ProbeToTracker": "0 -1 0 10 1 0 0 0 0 0 1 0",
        "ReferenceToTracker": "1 0 0 0 0 1 0 0 0 0 1 50",
    }.items():
        image.SetMetaData(f"Seq_Frame0000_{name}Transform", f"{matrix} 0 0 0 1")
    sitk.WriteImage(image, tmp_path / "a.mha")
    assert read_slices(tmp_path / "a.mha").planes[0].index_to_ras([1, 1, 0]).tolist() == [7, 3, -50]


def test_a_compressed_4d_file_is_decoded_once(tmp_path, itk_image):
    itk_image(path := tmp_path / "cine.nii.gz", pixels := noise(4, 3, 6, 4), period=0.5)
    frames = iter(read_slices(path))
    next(frames)
    path.unlink()
    assert np.array_equal([frame.image.array[0] for frame in frames], pixels.reshape(-1, 6, 4)[1:])


def test_nifti_gzipped_in_pieces_is_whole(tmp_path, itk_image):
    itk_image(tmp_path / "a.nii", noise(3, 6, 4))
    data = (tmp_path / "a.nii").read_bytes()
    (tmp_path / "b.nii.gz").write_bytes(gzip.compress(data[:400]) + gzip.compress(data[400:]))
    assert np.array_equal(read_volume(tmp_path / "b.nii.gz").array, noise(3, 6, 4))


@pytest.mark.parametrize("form", ["2d.nrrd", "2d.mha", "plain.nrrd", "plain.mha", "plain.nii"])
def test_missing_geometry_is_refused(tmp_path, itk_image, form):
    path = tmp_path / form
    if form.startswith("2d"):
        sitk.WriteImage(sitk.Image(4, 6, sitk.sitkInt16), path)
    elif form == "plain.nrrd":
        path.write_bytes(b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 1\nencoding: raw\n\n1234")
    elif form == "plain.mha":
        path.write_bytes(b"NDims = 3\nDimSize = 2 2 1\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n1234")
    else:
        itk_image(path, noise(1, 6, 4))
        data = bytearray(path.read_bytes())
        struct.pack_into("<hh", data, 252, 0, 0)
        path.write_bytes(data)
    with pytest.raises(InputError, match="where it lies in the patient"):
        read_slices(path)


def test_wrong_paths_are_explained(tmp_path, itk_image):
    def refusal(path):
        with pytest.raises(InputError) as caught:
            read_slices(path)
        assert str(path) in str(caught.value)
        return str(caught.value)

    assert "empty" in refusal(tmp_path)
    assert "no such" in refusal(tmp_path / "absent")
    (tmp_path / "slices.zip").write_bytes(b"PK")
    assert "unpack" in refusal(tmp_path / "slices.zip")
    for name in ("reference", "slices"):
        (tmp_path / name).mkdir()
        itk_image(tmp_path / name / "0.nrrd", noise(1, 6, 4))
    assert "reference, slices" in refusal(tmp_path)
    sitk.WriteImage(sitk.Image([4, 6, 1], sitk.sitkVectorUInt8, 3), tmp_path / "colour.nrrd")
    assert "colours" in refusal(tmp_path / "colour.nrrd")


def test_too_many_planes_are_refused(tmp_path, itk_image):
    itk_image(tmp_path / "deep.nrrd", noise(2, limits.MAX_PLANES + 1, 2, 2), period=0.5)
    with pytest.raises(InputError, match=f"limit of {limits.MAX_PLANES}"):
        read_slices(tmp_path / "deep.nrrd")


def test_pixels_are_not_kept(tmp_path, itk_image):
    for n in range(40):
        itk_image(tmp_path / f"{n}.nrrd", noise(1, 256, 256))
    tracemalloc.start()
    count = sum(frame.image.array.nbytes for frame in read_slices(tmp_path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count / 5


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("handedness", [1, -1])
def test_written_volumes_lie_where_simpleitk_and_we_read_them(tmp_path, oblique, itk_position, suffix, handedness):
    grid = type(oblique)(oblique.size, oblique.origin, oblique.axes * [1, 1, handedness])
    image, path = Image(grid, noise(*grid.shape)), tmp_path / f"völume.{suffix}"
    write_image(image, path)
    assert itk_position(sitk.ReadImage(path), (6, 5, 4)) == pytest.approx(grid.index_to_ras([6, 5, 4]), abs=1e-3)
    for again in (read_volume(path), from_sitk(to_sitk(image))):
        assert again.grid.matches(grid, 1e-3)
        assert np.array_equal(again.array, image.array)
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_of_volumes_is_in_natural_order_and_nan_becomes_zero(tmp_path, itk_image):
    for n in (10, 9):
        itk_image(tmp_path / f"phase{n}.nrrd", np.array([n, np.nan] * 4, np.float32).reshape(2, 2, 2))
    assert [volume.array[0, 0].tolist() for volume in read_volumes(tmp_path)] == [[9, 0], [10, 0]]
