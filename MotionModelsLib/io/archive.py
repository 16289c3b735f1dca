"""The one format of saved models and populations: a zip of ``manifest.json`` and ``.npy`` arrays, without pickle."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from .. import __version__
from ..errors import InputError
from ..geometry import Array
from . import limits
from .output import atomic_path

FORMAT = "MotionModels archive"
VERSION = 1
_MANIFEST = "manifest.json"
_PLAIN_KINDS = "biufcSU"


@dataclass(frozen=True)
class Archive:
    """What a file holds. ``kind`` says which class can resume from it."""

    kind: str
    metadata: dict[str, Any]
    arrays: dict[str, Array]


def write_archive(path: str | Path, kind: str, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write atomically. Equal contents give equal bytes."""
    plain = {name: np.asarray(array) for name, array in arrays.items()}
    for name, array in plain.items():
        if array.dtype.kind not in _PLAIN_KINDS:
            raise TypeError(f"array {name!r} has dtype {array.dtype}, which an archive cannot hold")
    manifest = {"format": FORMAT, "version": VERSION, "written_by": __version__, "kind": kind}
    text = json.dumps({**manifest, "metadata": dict(metadata), "arrays": list(plain)}, indent=1, default=_to_json)
    _check_sizes(path, sum(array.nbytes + 4096 for array in plain.values()) + len(text), len(text))
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for name, array in plain.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_archive(path: str | Path, kind: str | None = None, *, arrays: bool = True) -> Archive:
    """Read a whole file, or with ``arrays`` off its manifest alone. Any other ``kind`` than the given is refused."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder, not a saved model' if path.is_dir() else 'no such file'}")
    _check_sizes(path, path.stat().st_size, 0)
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise InputError(f"{path}: is not a MotionModels model or population")
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _read_manifest(path, archive)
                if kind is not None and manifest["kind"] != kind:
                    raise InputError(f"{path}: is of kind {manifest['kind']!r}, where {kind!r} is needed")
                loaded = {name: _read_array(archive, name) for name in manifest["arrays"] if arrays}
                return Archive(str(manifest["kind"]), dict(manifest["metadata"]), loaded)
        except InputError:
            raise
        except MemoryError:
            raise InputError(f"{path}: does not fit in the memory that is free") from None
        except Exception as error:  # zipfile, json and numpy each raise several types for damaged bytes
            raise InputError(f"{path}: is damaged or cut short ({error})") from error


@contextmanager
def reading_entries(path: str | Path) -> Iterator[None]:
    """Turns a missing or misshapen entry of an archive into a message that names the file."""
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the file is damaged ({type(error).__name__}: {error})") from error


def _to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"metadata cannot hold a {type(value).__name__}")


def _check_sizes(path: str | Path, total: int, manifest: int) -> None:
    if total > limits.MAX_ARCHIVE_BYTES:
        raise InputError(f"{path}: is over the limit of {limits.MAX_ARCHIVE_BYTES >> 30} GiB an archive")
    if manifest > limits.MAX_TEXT_BYTES:
        raise InputError(f"{path}: its manifest is over the limit of {limits.MAX_TEXT_BYTES >> 20} MiB")


def _read_manifest(path: Path, archive: zipfile.ZipFile) -> dict[str, Any]:
    if _MANIFEST not in archive.namelist():
        raise InputError(f"{path}: is not a MotionModels model or population, or is damaged (it has no manifest)")
    total = sum(member.file_size for member in archive.infolist())
    _check_sizes(path, total, archive.getinfo(_MANIFEST).file_size)
    with archive.open(_MANIFEST) as member:
        manifest = json.loads(member.read(limits.MAX_TEXT_BYTES))
    if manifest.get("format") != FORMAT:
        raise InputError(f"{path}: is not a MotionModels model or population")
    if manifest["version"] > VERSION:
        raise InputError(
            f"{path}: was saved by a newer MotionModels (format {manifest['version']}; this release reads up to "
            f"{VERSION}); upgrade to open it"
        )
    if total > path.stat().st_size or any(member.compress_type for member in archive.infolist()):
        raise ValueError("its members are compressed, or larger than the file")
    if len(set(manifest["arrays"])) < len(manifest["arrays"]):
        raise ValueError("an array is listed twice")
    return manifest


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    info = archive.getinfo(f"{name}.npy")
    with archive.open(info) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{name} is not in version 1.0 of the npy format")
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in _PLAIN_KINDS or member.tell() + prod(shape) * dtype.itemsize != info.file_size:
            raise ValueError(f"{name} does not hold the plain array that it declares")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
