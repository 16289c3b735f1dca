"""NRRD headers and raw or gzip pixels.

SimpleITK cannot read a sequence one frame at a time, cannot write one as it is computed, and takes several times as
long over a folder of slices. Other encodings and detached data are left to it.
"""

import gzip
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import LPS_TO_RAS, Array, Grid
from . import limits
from .stored import check_complete, reading

_TYPES = {
    "i1": ("int8", "signed char", "int8_t"),
    "u1": ("uint8", "uchar", "unsigned char", "uint8_t"),
    "i2": ("int16", "short", "short int", "signed short", "signed short int", "int16_t"),
    "u2": ("uint16", "ushort", "unsigned short", "unsigned short int", "uint16_t"),
    "i4": ("int32", "int", "signed int", "int32_t"),
    "u4": ("uint32", "uint", "unsigned int", "uint32_t"),
    "i8": ("int64", "longlong", "long long", "long long int", "signed long long", "signed long long int", "int64_t"),
    "u8": ("uint64", "ulonglong", "unsigned long long", "unsigned long long int", "uint64_t"),
    "f4": ("float",),
    "f8": ("double",),
}
_CODES = {name: code for code, names in _TYPES.items() for name in names}
_SPACES = {
    "left-posterior-superior": LPS_TO_RAS,
    "lps": LPS_TO_RAS,
    "right-anterior-superior": np.ones(3),
    "ras": np.ones(3),
    "left-anterior-superior": np.array([-1.0, 1.0, 1.0]),
    "las": np.array([-1.0, 1.0, 1.0]),
}


@dataclass(frozen=True)
class Nrrd:
    """A header. ``fields`` holds the format's own fields and the key-value pairs alike."""

    path: Path
    fields: dict[str, str]
    offset: int

    @cached_property
    def sizes(self) -> list[int]:
        """The length of each axis, fastest first."""
        return [int(n) for n in self.fields["sizes"].split()]

    @cached_property
    def dtype(self) -> np.dtype:
        """The type of the stored values."""
        return np.dtype((">" if self.fields.get("endian") == "big" else "<") + _CODES[self.fields["type"]])

    @property
    def is_plain(self) -> bool:
        """Whether the pixels follow the header directly, raw or gzipped."""
        elsewhere = {"data file", "datafile", "line skip", "lineskip", "byte skip", "byteskip"} & self.fields.keys()
        return self.fields["encoding"] in ("raw", "gzip", "gz") and not elsewhere

    @property
    def is_patient_space(self) -> bool:
        """Whether the header names a three-dimensional anatomical space."""
        return self.fields.get("space", "").lower() in _SPACES

    def geometry(self) -> tuple[Grid, tuple[int, ...]]:
        """The grid, and the axes that are not spatial."""
        keys = ("space", "space directions", "space origin")
        if not self.is_patient_space or not all(key in self.fields for key in keys):
            raise InputError(f"{self.path}: does not say where it lies in the patient (it needs {', '.join(keys)})")
        return _geometry(self.fields["sizes"], *(self.fields[key].lower() for key in keys))

    def check(self, size: Iterable[int]) -> None:
        """Refuse a file that is over the limits or truncated. ``size`` is ``sizes`` with the space axes first."""
        limits.check_image_size(self.path, size, self.dtype.itemsize)
        if self.is_plain:
            needed, raw = prod(self.sizes) * self.dtype.itemsize, self.fields["encoding"] == "raw"
            check_complete(self.path, needed + self.offset * raw, gzipped=not raw)

    def values(self, item: int | None = None) -> Array:
        """All values, slowest axis first; or, from a raw file, one ``item`` along the slowest axis."""
        array = np.empty(self.sizes[::-1] if item is None else self.sizes[-2::-1], self.dtype)
        with reading(self.path, "NRRD"), self.path.open("rb") as file:
            file.seek(self.offset + (item or 0) * array.nbytes)
            source = file if self.fields["encoding"] == "raw" else gzip.GzipFile(fileobj=file)
            flat = array.reshape(-1).view(np.uint8)
            count = sum(source.readinto(flat[at : at + 2**24].data) for at in range(0, len(flat), 2**24))
            if count < array.nbytes:
                raise InputError("is truncated: it ends before its pixels do")
            source.read(1)  # gzip verifies its checksum at the end
        return array.astype(self.dtype.newbyteorder("="), copy=False)


def read_header(path: Path) -> Nrrd:
    """Read the header alone."""
    fields = {}
    with path.open("rb") as file:
        if not file.readline(16).startswith(b"NRRD"):
            raise InputError(f"{path}: is not an NRRD file")
        left = limits.MAX_TEXT_BYTES
        while line := (whole := file.readline(left)).decode(errors="replace").rstrip("\r\n"):
            left -= len(whole)
            key, mark, value = line.partition(":=" if ":=" in line else ":")
            if key[:1] != "#":
                fields[key] = _unescaped(value) if mark == ":=" else value.strip()
        if not whole and not {"data file", "datafile"} & fields.keys():
            raise InputError(f"{path}: is truncated: its header does not end")
        return Nrrd(path, fields, file.tell())


def _escaped(value: object) -> str:
    return str(value).replace("\\", "\\\\").replace("\n", "\\n")


def _unescaped(value: str) -> str:
    return re.sub(r"\\([\\n])", lambda match: match[1].replace("n", "\n"), value)


@lru_cache(maxsize=limits.MAX_PLANES)
def _geometry(sizes: str, space: str, directions: str, origin: str) -> tuple[Grid, tuple[int, ...]]:
    def vector(text: str) -> Array:
        return np.array(text.strip("()").split(","), float) * _SPACES[space]

    axes = list(zip(map(int, sizes.split()), re.findall(r"none|\([^)]*\)", directions), strict=True))
    size, steps = [n for n, text in axes if text != "none"], [vector(text) for _, text in axes if text != "none"]
    if len(size) == 2:
        size, steps = [*size, 1], with_normal(steps[0], steps[1])
    other = tuple(at for at, (_, text) in enumerate(axes) if text == "none")
    return Grid(tuple(size), vector(origin), np.transpose(steps)), other  # type: ignore[arg-type]


def with_normal(across: Array, down: Array, thickness_mm: float | None = None) -> list[Array]:
    """A slice's two steps and a third along its normal. Without a thickness, that is as long as a pixel."""
    normal = np.cross(across, down)
    length = thickness_mm or np.linalg.norm(across)
    return [across, down, normal * length / max(float(np.linalg.norm(normal)), 1e-30)]


def header_bytes(
    grid: Grid, dtype: np.dtype, *, vector: bool = False, items: int | None = None, fields: Mapping[str, str] = {}
) -> bytes:
    """The header of a little-endian LPS file, with a vector axis before the space axes and a list axis after.

    ``fields`` adds to or replaces the format's own fields; a key that ends with ``:=`` is a key-value pair.
    """

    def text(values: Array) -> str:
        return "({},{},{})".format(*(values * LPS_TO_RAS + 0.0).tolist())

    axes = [(3, "none", "vector")] * vector
    axes += [(n, text(step), "domain") for n, step in zip(grid.size, grid.axes.T, strict=True)]
    axes += [] if items is None else [(items, "none", "list")]
    sizes, directions, kinds = (" ".join(map(str, column)) for column in zip(*axes, strict=True))
    own = {
        "type": _TYPES[dtype.str[1:]][0],
        "dimension": len(axes),
        "space": "left-posterior-superior",
        "sizes": sizes,
        "space directions": directions,
        "kinds": kinds,
        "endian": "little",
        "encoding": "raw",
        "space origin": text(grid.origin),
        **fields,
    }
    lines = [f"{key}{'' if key.endswith(':=') else ': '}{_escaped(value)}\n" for key, value in own.items()]
    return "".join(["NRRD0005\n", *lines, "\n"]).encode()


def storable(array: Array) -> Array:
    """The array as contiguous little-endian values of a type that image files hold."""
    code = array.dtype.str[1:]
    return np.ascontiguousarray(array, "<" + {"b1": "u1", "f2": "f4"}.get(code, code))
