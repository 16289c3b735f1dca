"""Images on disk whose headers have been read, and whose pixels are read on demand."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import Array, Grid, Image

IMAGE_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd", ".nii", ".nii.gz")


@dataclass(frozen=True, slots=True)
class StoredImage:
    """One slice or volume. ``load`` gives its values ``[k, j, i]``."""

    path: Path
    grid: Grid
    load: Callable[[], Array]

    def read(self) -> Image:
        """The image, with its pixels."""
        return Image(self.grid, self.load())

    def read_finite(self) -> Image:
        """The image with zero for NaN and infinity, which some programs put outside their field of view."""
        array = self.load()
        return Image(self.grid, np.where(np.isfinite(array), array, 0) if array.dtype.kind == "f" else array)

    def slices(self, axis: int | None = None) -> list["StoredImage"]:
        """Its planes across ``axis`` (0 for i), each one voxel thick along k. The default is a one-voxel axis, or k."""
        size = self.grid.size
        if axis is None:
            axis = size.index(1) if 1 in size and size[2] != 1 else 2
        if axis == 2 and size[2] == 1:
            return [self]
        order = [*(other for other in range(3) if other != axis), axis]
        turned = Grid((size[order[0]], size[order[1]], size[axis]), self.grid.origin, self.grid.axes[:, order])
        load = self.load if size[axis] == 1 else partial(latest, self.load)
        return [StoredImage(self.path, turned.plane(at), partial(_cut, load, axis, at)) for at in range(size[axis])]


@dataclass(frozen=True, slots=True)
class StoredSeries:
    """Images, their times if known, the tag or file that gave those, and what was assumed or left out."""

    images: list[StoredImage]
    times_s: Array | None = None
    timing: str = ""
    notes: tuple[str, ...] = ()


@lru_cache(maxsize=2)
def latest(load: Callable[[], Array]) -> Array:
    """The result of ``load``, kept so that a 4D file is read once for its volumes, and a volume once for its planes."""
    return load()


def _cut(load: Callable[[], Array], axis: int, at: int) -> Array:
    return load().take(at, 2 - axis)[None]


def natural_key(path: object) -> list[tuple[str, int]]:
    """Sorts ``image2`` before ``image10``."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", str(path).lower())]


def is_image_file(path: Path) -> bool:
    """Whether the name is that of an NRRD, MetaImage or NIfTI file."""
    return path.name.lower().endswith(IMAGE_SUFFIXES)


def visible_files(folder: Path) -> list[Path]:
    """Every file under the folder in natural order, but for hidden ones and what macOS adds to a zip."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        base = Path(parent)
        found += [base / name for name in names if not name.startswith(".")]
    start = len(str(folder)) if folder != Path() else 0
    return sorted(found, key=lambda path: (natural_key(str(path)[start:]), str(path)))


def existing(path: str | Path) -> Path:
    """The path, which must exist."""
    if not Path(path).exists():
        raise InputError(f"{path}: no such file or folder")
    return Path(path)


@contextmanager
def reading(path: Path, form: str) -> Iterator[None]:
    """Turn whatever a parser raises for bad bytes into one message that names the file."""
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from error
    except MemoryError:
        raise InputError(f"{path}: does not fit in the memory that is free") from None
    except Exception as error:
        raise InputError(f"{path}: cannot be read as {form} ({cause_of(error)})") from error


def cause_of(error: Exception) -> str:
    """One line on an error, without the source files and addresses that ITK puts in its messages."""
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    text = re.split(r"(?:ITK ERROR|sitk::ERROR): (?:\w+\(\w+\): )?", str(error))[-1]
    return " ".join(text.split())[:200] or "damaged"


def check_complete(path: Path, needed: int, gzipped: bool = False) -> None:
    """Refuse a file shorter than ``needed`` bytes, or whose gzip stream does not end by declaring that many."""
    if gzipped:
        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            if int.from_bytes(file.read(4), "little") == needed % 2**32:
                return
    elif path.stat().st_size >= needed:
        return
    raise InputError(f"{path}: is truncated: it ends before its pixels do")
