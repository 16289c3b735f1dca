"""Reads and checks a SUBJECT folder, and lists a COHORT."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import Array, Image
from ..io.images import open_volumes, read_volume
from ..io.stored import natural_key
from ..io.tables import read_signal
from ..registration.images import body_mask, reduced, rescaled
from .navigator import measure_diaphragm
from .surrogate import SignalOptions, calibrate

MAX_SUBJECTS = 2000
_SIDE_FILES = {".json", ".txt", ".csv", ".raw", ".zraw", ".img", ".log", ".png", ".jpg", ".bak", ".xml"}
_DYNAMIC_VOXELS = 4_000_000


@dataclass(frozen=True, eq=False)
class Subject:
    """``mask`` lies on the grid of ``static``. ``dynamics`` have intensities from 0 to 1.

    ``depths`` says how far the diaphragm is below exhale in each: in mm or, if ``normalised``, from 0 to 1.
    ``name`` is for messages only.
    """

    name: str
    static: Image
    mask: Image
    dynamics: list[Image]
    depths: Array
    normalised: bool = False


def list_subjects(cohort: Path, at_least: int) -> list[Path]:
    """The cohort's subject folders in natural order. Folders with none of a subject's files are not subjects."""
    if not cohort.is_dir():
        raise InputError(f"{cohort}: is not a folder of subjects")
    folders = [item for item in cohort.iterdir() if item.is_dir() and not item.name.startswith(".")]
    folders = [item for item in folders if any(_find(item, part) for part in ("static", "dynamic", "mask"))]
    if not at_least <= len(folders) <= MAX_SUBJECTS:
        raise InputError(
            f"{cohort}: has {len(folders)} subject folders (with static.* and dynamic/), "
            f"where {at_least} to {MAX_SUBJECTS} are needed"
        )
    return sorted(folders, key=natural_key)


def _find(folder: Path, part: str) -> Path | None:
    """The file ``part.*`` or the folder ``part``, in any letter case."""
    named = [item for item in folder.iterdir() if item.name.lower().split(".")[0] == part]
    tables = part == "surrogate"
    found = [
        item
        for item in named
        if (item.suffix.lower() in (".csv", ".tsv", ".txt") if tables else not _is_side_file(item))
    ]
    if len(found) > 1:
        raise InputError(f"{folder}: has more than one {part}: {', '.join(sorted(item.name for item in found))}")
    return found[0] if found else None


def _is_side_file(path: Path) -> bool:
    return any(suffix.lower() in _SIDE_FILES for suffix in path.suffixes)


def _require(folder: Path, part: str) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a subject's folder")
    found = _find(folder, part)
    if found is None:
        raise InputError(f"{folder}: has no {part} images; expected {part}.* or a folder {part}/")
    return found


def fingerprint(folder: Path) -> str:
    """A hash of what :func:`read_subject` reads, which survives copying or renaming the folder."""
    total = hashlib.sha256()
    for item in sorted(folder.iterdir()):
        if item.name.lower().split(".")[0] in ("static", "mask", "dynamic", "surrogate"):
            for file in sorted(item.rglob("*")) if item.is_dir() else [item]:
                if file.is_file() and not file.name.startswith("."):
                    with file.open("rb") as stream:
                        content = hashlib.file_digest(stream, "sha256").digest()
                    total.update(repr(file.relative_to(folder).as_posix()).encode() + content)
    return total.hexdigest()


def check_volume(image: Image, source: object) -> Image:
    """The image, if it is a volume with something in it."""
    if min(image.grid.size) < 4:
        raise InputError(f"{source}: is {'×'.join(map(str, image.grid.size))} voxels, where a volume is needed")
    if not rescaled(image).array.any():
        raise InputError(f"{source}: the image is blank")
    return image


def read_anatomy(folder: Path) -> tuple[Image, Image]:
    """The static image and its mask. Without a mask file, the mask is the whole body."""
    path, mask_path = _require(folder, "static"), _find(folder, "mask")
    static = check_volume(read_volume(path), path)
    if mask_path is None:
        return static, body_mask(static)
    labels = read_volume(mask_path)
    mask = Image(labels.grid, labels.array > 0)
    array = mask.array if mask.grid.matches(static.grid) else mask.resampled(static.grid, outside=0.0).array >= 0.5
    if array.sum() * np.prod(static.grid.spacing) < 8000:
        raise InputError(f"{mask_path}: marks less than 8 ml of the static image; mask the whole organ")
    return static, Image(static.grid, array.astype(np.uint8))


def read_subject(folder: Path, signal: SignalOptions) -> Subject:
    """Read everything, refusing what registration could not use. Without a surrogate file, it is measured."""
    static, mask = read_anatomy(folder)
    path = _require(folder, "dynamic")
    dynamics = [
        rescaled(reduced(check_volume(stored.read_finite(), f"{path}, volume {number}"), 1.0, _DYNAMIC_VOXELS))
        for number, stored in enumerate(open_volumes(path), 1)
    ]
    if len(dynamics) < 2:
        raise InputError(f"{path}: holds one volume, where exhale and at least one other are needed")
    marked = static.grid.index_to_ras(np.argwhere(mask.array[::3, ::3, ::3])[:, ::-1] * 3)
    for number, dynamic in enumerate(dynamics, 1):
        shared = dynamic.grid.contains(marked).sum() * 27 * np.prod(static.grid.spacing)
        sizes = [len(marked) * 27 * np.prod(static.grid.spacing), np.prod(dynamic.grid.size * dynamic.grid.spacing)]
        if shared < 0.25 * min(sizes):
            raise InputError(f"{path}: volume {number} hardly overlaps the static image and its mask")
    depths, normalised = _read_depths(folder, dynamics, signal)
    return Subject(str(folder), static, mask, dynamics, depths, normalised)


def _read_depths(folder: Path, dynamics: list[Image], signal: SignalOptions) -> tuple[Array, bool]:
    path = _find(folder, "surrogate")
    if path is None:
        values = measure_diaphragm(dynamics)
        if np.ptp(values) < 2:
            raise InputError(f"{folder}: has no surrogate.csv, and no moving diaphragm was found in its dynamics")
        return -calibrate(values, SignalOptions("mm"), folder)(values), False
    values = read_signal(path, signal.column, unit=signal.units)[1]
    if len(values) != len(dynamics):
        raise InputError(f"{path}: has {len(values)} rows for {len(dynamics)} dynamics")
    return -calibrate(values, signal, path)(values), signal.mm_per_unit is None
