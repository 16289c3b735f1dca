import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk  # noqa: N813
from pydicom import uid
from pydicom.encaps import encapsulate

from MotionModelsLib.errors import InputError
from MotionModelsLib.io.images import read_volume, read_volumes
from MotionModelsLib.io.slices import read_reference, read_slices

RANDOM = np.random.default_rng(0)


def marks(recording):
    return [int(frame.image.array[0, 0, 0]) for frame in recording]


def clock(seconds):
    return f"{int(seconds // 3600) % 24:02}{int(seconds // 60) % 60:02}{seconds % 60:09.6f}"


def cine(dicom, folder, series=1, count=3, start=36000, first=0, **values):
    for n in range(count):
        dicom.write(
            folder / f"{series}-{first + n}", first + n, series=series, AcquisitionTime=clock(start + n), **values
        )


def test_shuffled_files_become_three_planes_of_five_ordered_frames(dicom, tmp_path):
    for name, n in enumerate(np.random.default_rng(1).permutation(15)):
        dicom.write(
            tmp_path / f"{name}.dcm", n, x=8 * (n % 3), AcquisitionTime=clock(36000 + n / 4), InstanceNumber=name
        )
    recording = read_slices(tmp_path)
    assert marks(recording) == list(range(15))
    assert recording.plane_of.tolist() == [0, 1, 2] * 5
    assert [plane.origin[0] for plane in recording.planes] == [0, -8, -16]
    assert recording.times_s == pytest.approx(np.arange(15) / 4)
    assert (recording.timing, recording.notes) == ("AcquisitionTime", ())


def test_trigger_time_orders_frames_whose_acquisition_time_is_constant(dicom, tmp_path):
    for name, number, trigger in [("a", 7, 500), ("b", 9, 0), ("c", 2, 250)]:
        dicom.write(tmp_path / name, trigger, InstanceNumber=number, AcquisitionTime="120000", TriggerTime=trigger)
    recording = read_slices(tmp_path)
    assert (marks(recording), recording.times_s.tolist()) == ([0, 250, 500], [0, 0.25, 0.5])
    assert recording.timing == "TriggerTime"


def test_trigger_times_that_restart_are_added_to_the_acquisition_time(dicom, tmp_path):
    for n, (second, trigger) in enumerate([(0, 10), (0, 410), (1, 20), (1, 420)]):
        dicom.write(tmp_path / str(9 - n), n, AcquisitionTime=clock(second), TriggerTime=trigger)
    recording = read_slices(tmp_path)
    assert (marks(recording), recording.timing) == ([0, 1, 2, 3], "AcquisitionTime + TriggerTime")
    assert recording.times_s == pytest.approx([0, 0.4, 1.01, 1.41])


@pytest.mark.parametrize("dates", [(None, None), ("20241231", "20250101"), ("20241231", "20241231")])
def test_a_scan_may_cross_midnight(dicom, tmp_path, dates):
    for n in range(4):
        dicom.write(tmp_path / str(9 - n), n, AcquisitionTime=clock(86399 + n / 2), AcquisitionDate=dates[n > 1])
    recording = read_slices(tmp_path)
    assert (marks(recording), recording.times_s.tolist()) == ([0, 1, 2, 3], [0, 0.5, 1, 1.5])


def test_missing_times_are_reported_and_repetition_time_is_not_used(dicom, tmp_path, caplog):
    for name, number in [("a", 3), ("b", 1), ("c", 2)]:
        dicom.write(tmp_path / name, number, InstanceNumber=number, AcquisitionTime="120000", RepetitionTime=40)
    recording = read_slices(tmp_path)
    assert (marks(recording), recording.timed) == ([1, 2, 3], False)
    assert "ordered by InstanceNumber" in caplog.text
    given = read_slices(tmp_path, period_s=0.2)
    assert (given.timed, given.times_s.tolist(), given.notes) == (True, [0, 0.2, 0.4], ())


def test_times_csv_overrides_the_tags(dicom, tmp_path):
    cine(dicom, tmp_path / "deep")
    (tmp_path / "times.csv").write_text("file,time_s\ndeep\\1-0,5\ndeep/1-1,4\n1-2,3\n")
    assert marks(read_slices(tmp_path)) == [2, 1, 0]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("undefined_length", [False, True])
def test_scrambled_enhanced_stacks_keep_each_frames_position(dicom, tmp_path, syntax, undefined_length):
    item = dicom.item
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[0, 1, 0, 0, 0, -1])],
        PixelMeasuresSequence=[item(PixelSpacing=[3, 2], SliceThickness=8)],
    )
    positions = [32, 0, 16, 40, 8, 24]
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[x, 0, 0])],
            FrameContentSequence=[item(StackID=str(x // 16), FrameAcquisitionDateTime=f"202401011200{x // 8:02}+0100")],
            PixelValueTransformationSequence=[item(RescaleSlope=2, RescaleIntercept=x)],
        )
        for x in positions
    ]
    dataset = dicom.dataset(
        np.ones((6, 6, 4), np.uint16),
        **dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness")),
        **{"SOPClassUID": uid.EnhancedMRImageStorage, "NumberOfFrames": 6},
        **{"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": groups},
    )
    for element in dataset.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = undefined_length
    recording = read_slices(dicom.save(dataset, tmp_path / "one", syntax))
    assert [-plane.origin[0] for plane in recording.planes] == [0, 8, 16, 24, 32, 40]
    assert marks(recording) == [2, 10, 18, 26, 34, 42]
    assert recording.timing == "FrameAcquisitionDateTime"
    assert read_volume(tmp_path).grid.spacing == pytest.approx([2, 3, 8])


def test_nested_folders_strays_and_second_copies_change_nothing(dicom, tmp_path):
    cine(dicom, tmp_path / "a" / "b")
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    for name in ("notes.txt", "Thumbs.db", "._1-0.dcm", "empty", "__MACOSX/1.dcm"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"" if name == "empty" else b"stray" * 50)
    dicom.save(dicom.item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="1.9"), tmp_path / "report.dcm")
    dicom.save(dicom.item(SOPClassUID="1.3.12.2.1107.5.9.1", SOPInstanceUID="1.8"), tmp_path / "private.dcm")
    dicom.write(tmp_path / "capture", series=99, ImagePositionPatient=None)
    assert marks(read_slices(tmp_path)) == [0, 1, 2]


def test_different_images_that_share_a_uid_are_all_kept(dicom, tmp_path):
    for n in range(3):
        dicom.write(tmp_path / f"image{n * 5}", n, SOPInstanceUID="1.7")
    assert marks(read_slices(tmp_path)) == [0, 1, 2]


def test_two_cines_need_a_choice(dicom, tmp_path):
    cine(dicom, tmp_path, series=4)
    cine(dicom, tmp_path, series=12, start=37000, first=10)
    with pytest.raises(InputError, match=r"--series: 4 \(.*12 \("):
        read_slices(tmp_path)
    assert marks(read_slices(tmp_path, series="12")) == [10, 11, 12]
    assert marks(read_slices(tmp_path, series="12, 4")) == [0, 1, 2, 10, 11, 12]
    with pytest.raises(InputError, match="no series '5'"):
        read_slices(tmp_path, series="5")


def test_the_one_cine_among_other_scans_is_read_and_that_is_said(dicom, tmp_path):
    cine(dicom, tmp_path, series=4)
    for n in range(5):
        dicom.write(tmp_path / f"volume{n}", 50, x=n * 8, series=2)
    recording = read_slices(tmp_path)
    assert marks(recording) == [0, 1, 2]
    assert "read series 4 and left out 2" in recording.notes[0]


def test_interleaved_planes_stored_as_two_series_are_one_stream(dicom, tmp_path):
    cine(dicom, tmp_path, series=1)
    cine(dicom, tmp_path, series=2, start=36000.5, first=10, ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    assert marks(read_slices(tmp_path)) == [0, 10, 1, 11, 2, 12]


def test_series_of_different_frames_of_reference_are_never_mixed(dicom, tmp_path):
    cine(dicom, tmp_path, series=1)
    cine(dicom, tmp_path, series=2, first=10, x=30, FrameOfReferenceUID="1.2.9")
    with pytest.raises(InputError, match="frames of reference"):
        read_slices(tmp_path)


@pytest.mark.parametrize("vendor", ["siemens", "philips", "ge", "echo"])
def test_other_contrasts_in_the_series_are_left_out(dicom, tmp_path, vendor):
    for n in range(6):
        other = n < 3
        dataset = dicom.dataset(n, AcquisitionTime=clock(n % 3))
        if vendor == "ge":
            dataset.Manufacturer, dataset.ImageType = "GE MEDICAL SYSTEMS", ["ORIGINAL", "PRIMARY", "OTHER"]
            dataset.private_block(0x43, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", int(other))
        elif vendor == "echo":
            dataset.EchoNumbers = 1 + other
        elif other:
            dataset.ImageType = ["ORIGINAL", "PRIMARY", *(["P", "ND"] if vendor == "siemens" else ["PHASE MAP", "P"])]
        dicom.save(dataset, tmp_path / str(n))
    assert marks(read_slices(tmp_path)) == [3, 4, 5]
    assert marks(read_slices(tmp_path, series="1-echo2" if vendor == "echo" else "1-phase")) == [0, 1, 2]


def test_phase_alone_is_not_taken_for_anatomy(dicom, tmp_path):
    cine(dicom, tmp_path, ImageType=["ORIGINAL", "PRIMARY", "P"])
    with pytest.raises(InputError, match=r"no anatomical series.*phase"):
        read_slices(tmp_path)


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
def test_compressed_pixels_are_exact(dicom, tmp_path, codec, dtype):
    pixels = (RANDOM.integers(0, 4000, (2, 64, 48)) - 500 * (dtype == np.int16)).astype(dtype)
    streams = []
    for plane in pixels:
        writer = sitk.ImageFileWriter()
        writer.SetImageIO("GDCMImageIO")
        writer.SetCompressor(codec)
        writer.Execute(sitk.GetImageFromArray(plane), str(tmp_path / "coded.dcm"), True, -1)
        coded = pydicom.dcmread(tmp_path / "coded.dcm")
        streams.append(coded.PixelData[coded.PixelData.index(b"\xfe\xff\x00\xe0", 8) + 8 :])
    assert coded.file_meta.TransferSyntaxUID.is_compressed
    dataset = dicom.dataset(pixels, NumberOfFrames=2, FrameTime=100, RescaleSlope=0.5, RescaleIntercept=-3)
    dataset.PixelData = encapsulate(streams)
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    path = dicom.save(dataset, tmp_path / "cine.dcm", coded.file_meta.TransferSyntaxUID)
    recording = read_slices(path)
    assert np.array_equal(np.concatenate([frame.image.array for frame in recording]), pixels * 0.5 - 3)
    assert (recording.timing, recording.times_s.tolist()) == ("FrameTime", [0, 0.1])
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        read_slices(path)


@pytest.mark.parametrize("form", ["rle", "deflated", "big-endian", "no preamble", "high bits"])
def test_other_encodings_give_the_same_pixels(dicom, tmp_path, form):
    pixels, path = RANDOM.integers(-2000, 2000, (6, 4)).astype(np.int16), tmp_path / "image"
    if form == "rle":
        dataset = pydicom.dcmread(dicom.write(path, pixels))
        dataset.compress(uid.RLELossless)
        dataset.save_as(path)
    elif form == "deflated":
        dicom.write(path, pixels, syntax=uid.DeflatedExplicitVRLittleEndian)
    elif form == "big-endian":
        dicom.write(path, pixels.astype(">i2"), syntax=uid.ExplicitVRBigEndian)
    elif form == "high bits":
        dicom.write(path, pixels & 0xFFF | 0x5000, BitsStored=12, HighBit=11)
    else:
        data = dicom.write(path, pixels, syntax=uid.ImplicitVRLittleEndian).read_bytes()
        path.write_bytes(data[data.index(b"\x08\0\x08\0") :])
    image = read_slices(tmp_path)[0].image
    assert np.array_equal(image.array[0], pixels)
    assert image.grid.index_to_ras([1, 1, 0]) == pytest.approx([0, 18, 27])


def test_a_file_cut_anywhere_is_named_before_any_work(dicom, tmp_path):
    cine(dicom, tmp_path)
    path = dicom.write(tmp_path / "cut.dcm", AcquisitionTime="110000")
    whole = path.read_bytes()
    for length in range(0, len(whole), 3):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"cut\.dcm"):
            read_slices(tmp_path)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"ImagePositionPatient": None}, "no ImagePositionPatient"),
        ({"PixelSpacing": None}, "no PixelSpacing"),
        ({"ImageOrientationPatient": [0] * 6}, "do not span"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}, "mosaic"),
        ({"Rows": 60000}, "limit"),
    ],
)
def test_an_unusable_frame_of_the_series_is_named(dicom, tmp_path, values, cause):
    cine(dicom, tmp_path)
    dicom.write(tmp_path / "bad", **values)
    with pytest.raises(InputError, match=f"bad: .*{cause}"):
        read_slices(tmp_path)


def test_a_volume_lies_where_simpleitk_puts_it(dicom, tmp_path, oblique, itk_position):
    pixels, lps = RANDOM.integers(0, 999, oblique.shape).astype(np.uint16), np.array([-1, -1, 1])
    names = [str(tmp_path / f"{name}.dcm") for name in "cbead"]
    for k, name in enumerate(names):
        position = (oblique.plane(k).origin * lps).round(5).tolist()
        cosines = (oblique.directions.T[:2] * lps).ravel().round(7).tolist()
        dicom.write(tmp_path / name, pixels[k], ImagePositionPatient=position, ImageOrientationPatient=cosines)
    volume = read_volume(tmp_path)
    assert np.array_equal(volume.array, pixels)
    assert volume.grid.index_to_ras([6, 5, 4]) == pytest.approx(
        itk_position(sitk.ReadImage(names), (6, 5, 4)), abs=1e-3
    )
    assert [image.grid.size for image in read_reference(tmp_path)] == [oblique.size]
    (tmp_path / "e.dcm").unlink()
    with pytest.raises(InputError, match="missing"):
        read_volume(tmp_path)
    assert len(read_reference(tmp_path)) == 4


@pytest.mark.parametrize("timed", [True, False])
def test_a_series_per_phase_gives_volumes_in_order(dicom, tmp_path, timed):
    for phase, k in np.ndindex(11, 2):
        values = {"AcquisitionTime": clock((phase + 4 * k) % 11 + 20 * k)} if timed else {"InstanceNumber": k}
        dicom.write(tmp_path / f"{20 - phase}" / f"{k}", phase, x=k * 8, series=phase + 1, **values)
    assert [np.unique(volume.array).tolist() for volume in read_volumes(tmp_path)] == [[n] for n in range(11)]
    with pytest.raises(InputError, match="11 volumes"):
        read_volume(tmp_path)


def test_a_dose_grid_is_a_volume_in_gray(dicom, tmp_path):
    pixels = RANDOM.integers(0, 60000, (3, 6, 4)).astype(np.uint16)
    dose = {"Modality": "RTDOSE", "SOPClassUID": uid.RTDoseStorage, "DoseGridScaling": 0.001, "ImageType": None}
    path = dicom.write(tmp_path / "dose", pixels, NumberOfFrames=3, GridFrameOffsetVector=[0, 2.5, 5], **dose)
    volume = read_volume(path)
    assert np.allclose(volume.array, pixels / 1000)
    assert volume.grid.index_to_ras([1, 1, 2]) == pytest.approx([5, 18, 27])


def test_a_cine_is_no_reference(dicom, tmp_path):
    cine(dicom, tmp_path)
    with pytest.raises(InputError, match="one image of each plane"):
        read_reference(tmp_path)


@pytest.mark.parametrize(
    ("name", "planes", "times", "timing"),
    [
        ("siemens-enhanced", 6, 4, "FrameAcquisitionDateTime"),
        ("ge-classic", 8, 16, "TriggerTime"),
        ("philips-enhanced", 32, 1, "FrameAcquisitionDateTime"),
    ],
)
def test_real_vendor_series(vendors, name, planes, times, timing):
    recording = read_slices(vendors / name)
    assert (np.bincount(recording.plane_of).tolist(), recording.timing) == ([times] * planes, timing)
    assert [volume.grid.size[2] for volume in read_volumes(vendors / name)] == [planes] * times


@pytest.mark.parametrize("name", ["siemens-enhanced/6_2.dcm", "ge-classic/0002_t937.dcm"])
def test_real_files_agree_with_simpleitk(vendors, name, itk_position):
    ours, theirs = read_volume(vendors / name), sitk.ReadImage(vendors / name)
    assert np.array_equal(ours.array, sitk.GetArrayFromImage(theirs))
    last = [n - 1 for n in theirs.GetSize()]
    assert ours.grid.index_to_ras(last) == pytest.approx(itk_position(theirs, last), abs=0.01)


def test_real_cine_runs_at_six_hertz(shared, tmp_path):
    shutil.unpack_archive(shared / "real/liver-cine/regular/slices.zip", tmp_path)
    recording = read_slices(tmp_path)
    assert (len(recording), len(recording.planes)) == (498, 1)
    assert np.diff(recording.times_s) == pytest.approx(1 / 6, abs=0.005)
    assert np.array_equal(recording[77].image.array[0], pydicom.dcmread(recording.stored[77].path).pixel_array)
