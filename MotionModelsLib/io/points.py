"""Labelled points from tables and Slicer markups."""

import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import LPS_TO_RAS, Array
from . import cells
from .output import atomic_path
from .stored import reading
from .tables import LABEL_NAMES, csv_cell, read_table, read_text, safe_text

_AXES = (
    {"r": 1, "right": 1, "l": -1, "left": -1},
    {"a": 1, "anterior": 1, "p": -1, "posterior": -1},
    {"s": 1, "superior": 1, "i": -1, "inferior": -1},
)
_SYSTEMS = {"RAS": np.ones(3), "0": np.ones(3), "LPS": LPS_TO_RAS, "1": LPS_TO_RAS}
_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


@dataclass(frozen=True, eq=False)
class Points:
    """Labels and their ``(n, 3)`` RAS positions in mm."""

    labels: list[str]
    ras: Array

    def __len__(self) -> int:
        return len(self.labels)


def read_points(path: str | Path) -> Points:
    """Read a table, ``.mrk.json`` or ``.fcsv``. Points without a label, or with one already used, get a number."""
    path = Path(path)
    reader = {".json": _read_markups, ".fcsv": _read_fcsv}.get(path.suffix.lower(), _read_table)
    with reading(path, "points"):
        labels, ras = reader(path)
        if not labels:
            raise InputError("holds no placed points")
        if np.shape(ras) != (len(labels), 3) or not np.isfinite(ras).all():
            raise InputError("every point needs three finite coordinates")
    return Points(unique_labels(labels, "point"), np.array(ras, float) + 0.0)


def unique_labels(labels: Sequence[str], default: str) -> list[str]:
    """The labels, numbered where they are empty or repeat, so that each names its own rows of a result."""
    taken, uses, unique = set(labels), Counter[str](), []
    for at, given in enumerate(labels):
        label = stem = given or f"{default} {at + 1}"
        uses[stem] += 1
        if uses[stem] > 1 or (not given and label in taken):
            while label in taken:
                label = f"{stem} ({max(uses[stem], 2)})"
                uses[stem] += label in taken
        taken.add(label)
        unique.append(label)
    return unique


def _read_table(path: Path) -> tuple[list[str], Array]:
    table = read_table(path, (*LABEL_NAMES, *(name for axis in _AXES for name in axis), "x", "y", "z"))
    columns = [column for axis in _AXES if (column := table.find(*axis)) is not None]
    if len(columns) < 3:
        raise InputError(
            "needs a header with the columns label,r,a,s (or l,p,s), which say which way the axes point; "
            f"found {','.join(table.header)[:80] or 'none'}"
        )
    if (defined := table.find("defined")) is not None:
        table = table.keep([cell.lower() not in ("0", "false") for cell in table.text(defined)])
    ras = [
        table.numbers(column) * axis[table.names[column]] * cells.MILLIMETRES[table.unit(column) or "mm"]
        for column, axis in zip(columns, _AXES, strict=True)
    ]
    label_column = table.find(*LABEL_NAMES)
    if label_column is None and 0 not in columns:
        label_column = 0
    labels = [""] * len(table.rows) if label_column is None else table.text(label_column)
    return [label[1:] if label[1:] and safe_text(label[1:]) == label else label for label in labels], np.transpose(ras)


def _system(name: str) -> Array:
    if name.upper() not in _SYSTEMS:
        raise InputError(f"its coordinate system {name!r} is neither RAS nor LPS")
    return _SYSTEMS[name.upper()]


def _read_markups(path: Path) -> tuple[list[str], Array]:
    labels, ras = [], []
    for markup in json.loads(read_text(path))["markups"]:
        unit = markup.get("coordinateUnits", "mm")
        scale = {**cells.MILLIMETRES, "um": 1e-3}[unit if isinstance(unit, str) else unit[0]]
        signs = _system(markup.get("coordinateSystem", "LPS"))  # the schema's default
        for point in markup.get("controlPoints", []):
            if point.get("positionStatus", "defined") == "defined":
                labels.append(str(point.get("label", "")))
                ras.append(np.array(point["position"], float).reshape(3) * signs * scale)
    return labels, np.array(ras)


def _read_fcsv(path: Path) -> tuple[list[str], Array]:
    lines = read_text(path).splitlines()
    header = {
        match[1].lower(): match[2] for line in lines if (match := re.match(r"#\s*(\w+)\s*=\s*(.*?)[\s,]*$", line))
    }
    names = header.get("columns", "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label").split(",")
    rows = [row for row in csv.reader(line for line in lines if not line.startswith("#")) if any(row)]
    rows = [row for row in rows if row[14:15] in ([], [""], ["2"])]  # Slicer adds a position status; 2 is placed
    at = names.index("label")
    positions = np.array([[row[names.index(axis)] for axis in "xyz"] for row in rows], float).reshape(-1, 3)
    signs = _system(header.get("coordinatesystem", "RAS"))  # files from before the field existed are RAS
    return [row[at] if at < len(row) else "" for row in rows], positions * signs


def write_points(points: Points, path: str | Path) -> None:
    """Write atomically: Slicer markups if the name ends with ``.json``, and otherwise CSV ``label,r,a,s``."""
    pairs = list(zip(points.labels, np.asarray(points.ras, float).round(6).tolist(), strict=True))
    if Path(path).suffix.lower() == ".json":
        placed = [{"label": label, "position": (LPS_TO_RAS * ras).tolist()} for label, ras in pairs]
        markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": placed}
        text = json.dumps({"@schema": _MARKUPS_SCHEMA, "markups": [markup]}, indent=1)
    else:
        text = "label,r,a,s\n" + "".join(f"{csv_cell(label)},{r},{a},{s}\n" for label, (r, a, s) in pairs)
    with atomic_path(path) as partial:
        partial.write_bytes(text.encode())
