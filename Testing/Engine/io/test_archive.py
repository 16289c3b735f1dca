import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.lib import format as npy

from MotionModelsLib.errors import InputError
from MotionModelsLib.io.archive import read_archive, write_archive

METADATA = {"name": "é", "values": [1, 2.5, None]}
ARRAYS = {
    "modes/first": np.arange(24, dtype=np.float32).reshape(2, 3, 4).T,
    "mask": np.array([True, False]),
    "count": np.array(7, np.int64),
    "none": np.empty((0, 3)),
    "text": np.array(["a", "bc"]),
}
MANIFEST = {"format": "MotionModels archive", "version": 1, "kind": "example", "metadata": {}, "arrays": ["a"]}


def assert_whole(archive):
    assert (archive.kind, archive.metadata, list(archive.arrays)) == ("example", METADATA, list(ARRAYS))
    for name, array in ARRAYS.items():
        assert archive.arrays[name].dtype == array.dtype
        assert np.array_equal(archive.arrays[name], array)


@pytest.fixture
def path(tmp_path):
    write_archive(tmp_path / "a.mmodel", "example", METADATA, ARRAYS)
    return tmp_path / "a.mmodel"


def rewrite(path, member=b"", compression=zipfile.ZIP_STORED, **changes):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("manifest.json", json.dumps(MANIFEST | changes))
        archive.writestr("a.npy", member)


def test_contents_come_back_and_numpy_alone_can_open_them(path):
    assert_whole(read_archive(path, "example"))
    with np.load(path, allow_pickle=False) as plain:
        assert np.array_equal(plain["modes/first"], ARRAYS["modes/first"])


def test_a_file_of_format_1_opens():
    assert_whole(read_archive(Path(__file__).with_name("format-1.mmodel")))


def test_another_kind_a_newer_version_and_a_foreign_file_are_refused(path):
    with pytest.raises(InputError, match="kind 'example', where 'population'"):
        read_archive(path, "population")
    rewrite(path, version=2, compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match=r"newer.*upgrade"):
        read_archive(path)
    with path.open("wb") as file:
        np.savez(file, a=np.ones(3))
    with pytest.raises(InputError, match="not a MotionModels"):
        read_archive(path)


def test_objects_are_neither_written_nor_read(path):
    with pytest.raises(TypeError):
        write_archive(path, "example", {}, {"a": np.array([{}])})
    assert_whole(read_archive(path))
    np.save(member := io.BytesIO(), np.array([{}]))
    rewrite(path, member.getvalue())
    with pytest.raises(InputError, match="plain array"):
        read_archive(path)


def test_a_member_cannot_claim_more_than_the_file_holds(path):
    npy.write_array_header_1_0(member := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (2**40,)})
    rewrite(path, member.getvalue())
    with pytest.raises(InputError, match="damaged"):
        read_archive(path)
    np.save(member := io.BytesIO(), np.zeros(10**6))
    rewrite(path, member.getvalue(), zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match="compressed"):
        read_archive(path)


def test_damage_is_refused_or_harmless(path):
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(1500):
        data, at = bytearray(whole), random.integers(len(whole))
        noise = random.bytes(random.integers(1, 9))
        match trial % 4:
            case 0:
                data[at] ^= 1 << random.integers(8)
            case 1:
                data[at : at + len(noise)] = noise
            case 2:
                data[at:at] = noise
            case 3:
                del data[at:]
        path.write_bytes(data)
        try:
            assert_whole(read_archive(path))
        except InputError as error:
            assert str(error).startswith(f"{path}: ")
            refused += 1
    assert refused > 1200
