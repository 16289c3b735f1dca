"""Structures from label maps, Slicer segmentations and RTSTRUCT."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import Array, Grid, Image
from . import nrrd
from .image_files import open_image_file
from .output import atomic_folder
from .points import unique_labels
from .stored import existing, is_image_file, visible_files

_MAX_LABELS = 255


@dataclass(frozen=True, eq=False)
class Structure:
    """A named region. ``mask`` is uint8, 1 inside."""

    label: str
    mask: Image


def read_structures(path: str | Path) -> list[Structure]:
    """Every structure that is not empty. Masks are cropped to the structure and a margin of two voxels.

    ``path`` is a label map, a segmentation, an RTSTRUCT file, or a folder of label maps and segmentations.
    """
    path = existing(path)
    if path.is_dir():
        masks = [mask for file in visible_files(path) if is_image_file(file) for mask in _read_label_map(file)]
    elif is_image_file(path):
        masks = _read_label_map(path)
    else:
        from .dicom.contours import read_contours  # pydicom is slow to import

        masks = read_contours(path)
    if not masks:
        raise InputError(f"{path}: holds no structure that encloses any volume")
    labels = unique_labels([label for label, _ in masks], "structure")
    return [Structure(label, mask) for label, (_, mask) in zip(labels, masks, strict=True)]


def write_structures(structures: Sequence[Structure], folder: str | Path) -> None:
    """Write one Slicer segmentation per structure, each on its own grid, into a new or empty folder."""
    with atomic_folder(folder) as partial:
        for number, structure in enumerate(structures, 1):
            (partial / f"{number}.seg.nrrd").write_bytes(_segmentation(structure))


def _segmentation(structure: Structure) -> bytes:
    grid, inside = structure.mask.grid, (structure.mask.array != 0).astype(np.uint8)
    extent = " ".join(f"0 {n - 1}" for n in grid.size)
    segment = {"ID": "Segment_1", "Name": structure.label, "Layer": "0", "LabelValue": "1", "Extent": extent}
    fields = {"encoding": "gzip"} | {f"Segment0_{key}:=": value for key, value in segment.items()}
    return nrrd.header_bytes(grid, inside.dtype, fields=fields) + gzip.compress(inside.tobytes(), 1)


def _read_label_map(path: Path) -> list[tuple[str, Image]]:
    layers = [layer.read_finite() for layer in open_image_file(path).images]
    fields = nrrd.read_header(path).fields if path.suffix.lower() in (".nrrd", ".nhdr") else {}
    segments = []
    for at in takewhile(lambda at: f"Segment{at}_ID" in fields or f"Segment{at}_Name" in fields, count()):
        layer = int(fields.get(f"Segment{at}_Layer", at if len(layers) > 1 else 0))
        if not 0 <= layer < len(layers):
            raise InputError(f"{path}: segment {at} is in layer {layer}, which the file does not have")
        segments.append((fields.get(f"Segment{at}_Name", ""), layer, int(fields.get(f"Segment{at}_LabelValue", 1))))
    if not segments:
        segments = _numbered_segments(path, layers)
    masks = [(name, layers[layer].grid, layers[layer].array == value) for name, layer, value in segments]
    return [(name, _cropped(grid, inside)) for name, grid, inside in masks if inside.any()]


def _numbered_segments(path: Path, layers: list[Image]) -> list[tuple[str, int, int]]:
    """Names come from the values, never from the file's name, which may identify the patient."""
    if len(layers) > 1:
        raise InputError(f"{path}: holds {len(layers)} volumes; a label map is one")
    values = np.unique(layers[0].array[layers[0].array != 0])
    if len(values) > _MAX_LABELS or np.any(values % 1):
        raise InputError(
            f"{path}: is not a label map: it needs whole numbers, and at most {_MAX_LABELS} different ones"
        )
    return [(f"label {int(value)}", 0, int(value)) for value in values]


def _cropped(grid: Grid, inside: Array) -> Image:
    spans = [np.flatnonzero(inside.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
    box = tuple(slice(max(span[0] - 2, 0), span[-1] + 3) for span in spans)
    array = inside[box].astype(np.uint8)
    return Image(Grid(array.shape[::-1], grid.index_to_ras([side.start for side in box[::-1]]), grid.axes), array)
