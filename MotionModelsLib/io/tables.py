"""Tables as spreadsheets and trackers save them."""

import csv
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from itertools import islice
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import Array
from . import cells, limits

logger = logging.getLogger(__name__)

TIME_NAMES = ("time", "times", "t", "timestamp", "seconds", "elapsed", "elapsedtime", "acquisitiontime")
LABEL_NAMES = ("label", "name", "id", "point", "target")
_SIGNAL_NAMES = ("surrogate", "signal", "value", "amplitude")
_COUNTER_NAMES = ("frame", "index", "sample", "dynamic", "")
_DELIMITERS = ";\t,| "
_LOOK_AHEAD = 100  # rows searched for the header
_DAY_S = 86400.0

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""


@dataclass(frozen=True)
class Table:
    """Rows of text under a header, which is empty where the file has none."""

    path: Path
    header: list[str]
    rows: list[Row]
    delimiter: str

    @cached_property
    def names(self) -> list[str]:
        """The columns' names, in lower case without punctuation or units."""
        return [cells.split_name(cell)[0] for cell in self.header]

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the table has."""
        for name in names:
            if self.names.count(name) > 1:
                raise InputError(f"{self.path}: has more than one column named {name!r}")
            if name in self.names:
                return self.names.index(name)
        return None

    def unit(self, column: int) -> str | None:
        """The unit that the column's name states."""
        return cells.split_name(self.header[column])[1] if self.header else None

    def text(self, column: int) -> list[str]:
        """The column's cells, empty where a row stops short."""
        return [row[column] if column < len(row) else "" for _, row in self.rows]

    def keep(self, wanted: Sequence[bool]) -> "Table":
        """The table with only the wanted rows."""
        rows = [row for row, keep in zip(self.rows, wanted, strict=True) if keep]
        return Table(self.path, self.header, rows, self.delimiter)

    def fault(self, row: int, problem: str) -> InputError:
        """An error that names the row's line."""
        return InputError(f"{self.path}, line {self.rows[row][0]}: {problem}")

    def numbers(self, column: int) -> Array:
        """The column as finite numbers."""
        texts = self.text(column)
        try:
            values = np.array(texts, float) if self._plain else self._spelled(texts)
        except ValueError:
            values = self._spelled(texts)
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            name = repr(self.header[column]) if self.header else column
            found = f"holds {texts[row][:40]!r}, which is not a number" if texts[row] else "is empty"
            raise self.fault(row, f"column {name} {found}")
        return values

    @cached_property
    def _plain(self) -> bool:
        return not any("," in cell and cells.is_number(cell) for _, row in self.rows for cell in row)

    @cached_property
    def _numeric_cells(self) -> set[str]:
        return {cells.tidy(cell) for _, row in self.rows for cell in row if cells.is_number(cell)}

    def _spelled(self, texts: list[str]) -> Array:
        texts = [cells.tidy(text) for text in texts]
        marks = cells.decimal_marks(set(texts)) or cells.decimal_marks(self._numeric_cells)
        if not marks and (self._plain or self.delimiter == ";"):
            marks = {"." if self._plain else ","}
        grouped = any("," in cell and "." in cell for cell in self._numeric_cells)
        values = np.empty(len(texts))
        for row, text in enumerate(texts):
            if cells.could_be_thousands(text) and (len(marks) != 1 or not (grouped or text[-4] in marks)):
                raise self.fault(row, f"{text!r} could have decimals or thousands; use one decimal mark and no other")
            mark = next(iter(marks if len(marks) == 1 else cells.decimal_marks([text])), ".")
            values[row] = cells.to_number(text, mark)
        return values

    def seconds(self, column: int, unit: str | None = None) -> Array:
        """A time column in seconds. Times of day and dates count from the earliest."""
        clock = [cells.clock_seconds(text) for text in self.text(column)]
        if None not in clock:
            times = np.array(clock, float)
            times = unwrap_midnight(times) if times.max() < _DAY_S else times
            return np.round(times - times.min(), 6)
        times, unit = self.numbers(column), unit or self.unit(column)
        if unit is None and len(times) > 1 and np.median(np.diff(np.sort(times))) >= 20:
            logger.warning("%s: the times state no unit and are too far apart for seconds; read as ms", self.path)
            unit = "ms"
        if (unit or "s") not in cells.SECONDS:
            raise InputError(f"{self.path}: {unit!r} is not a unit of time; use one of {', '.join(cells.SECONDS)}")
        return np.round(times * cells.SECONDS[unit or "s"], 9)


def unwrap_midnight(times_of_day: Array) -> Array:
    """Seconds since midnight, with a day added to the morning's where a scan ran through midnight."""
    wrapped = np.ptp(times_of_day) > _DAY_S / 2
    return times_of_day + _DAY_S * (wrapped & (times_of_day < _DAY_S / 2))


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    if not path.exists() or path.is_dir():
        raise InputError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")
    if path.stat().st_size > limits.MAX_TEXT_BYTES:
        raise InputError(f"{path}: is over the limit of {limits.MAX_TEXT_BYTES >> 20} MiB for a text file")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f'{path}: is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"') from None


def read_table(path: str | Path, known: Collection[str]) -> Table:
    """Read a table with any usual separator, skipping titles, comments and empty rows.

    The header is the row with most ``known`` names, or else the words just above the first row of numbers.
    """
    path = Path(path)
    text = read_text(path)
    try:
        delimiter = max(_DELIMITERS, key=lambda mark: _fit(list(islice(_rows(text, mark), _LOOK_AHEAD)), known))
        rows = list(_rows(text, delimiter))
    except csv.Error as error:
        raise InputError(f"{path}: is not a table ({error})") from error
    header, start = _find_header(rows[:_LOOK_AHEAD], known)
    body = [(line, row) for line, row in rows[start:] if row != header and not _is_comment(row, header)]
    if header:
        header, body = _lift_units(header, body)
    table = Table(path, header, _without_summary(body), delimiter)
    if not body:
        raise InputError(f"{path}: has no rows with values in two or more columns")
    width = len(header or body[0][1])
    for index, (_, row) in enumerate(body):
        if len(row) > width and any(map(cells.is_number, row[width:])):
            raise table.fault(index, f"has {len(row)} cells where {width} are expected; is a separator inside a value?")
    return table


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(
        StringIO(text.replace("\t", " ") if delimiter == " " else text), delimiter=delimiter, skipinitialspace=True
    )
    for row in reader:
        row = [cell.strip(" \t\n\u00a0\ufeff\u200b\x1a") for cell in row]
        while row and not row[-1]:
            row.pop()
        if row:
            yield reader.line_num, row


def _lift_units(header: list[str], body: list[Row]) -> tuple[list[str], list[Row]]:
    """Move units into the header, from a row below it or from after every value of a column."""
    units: dict[int, str | None] = {}
    if body and any(map(cells.unit_named, body[0][1])) and not any(map(cells.is_number, body[0][1])):
        units, body = dict(enumerate(map(cells.unit_named, body[0][1]))), body[1:]
    for column, first in enumerate(body[0][1][: len(header)] if body else ()):
        if (unit := cells.split_value(first)[1]) and cells.split_name(header[column])[0] not in LABEL_NAMES:
            split = [cells.split_value("".join(row[column : column + 1])) for _, row in body]
            if all(own == unit for _, own in split):
                units[column] = unit
                for (_, row), (value, _) in zip(body, split, strict=True):
                    row[column] = value
    stated = [units.get(at) if cells.split_name(name)[1] != units.get(at) else None for at, name in enumerate(header)]
    return [f"{name} ({unit})" if unit else name for name, unit in zip(header, stated, strict=True)], body


def _without_summary(body: list[Row]) -> list[Row]:
    """The rows without the totals that a spreadsheet puts last."""
    while len(body) > 1 and body[-1][1][0].lower().rstrip(":") in ("total", "totals", "sum", "grand total"):
        body = body[:-1]
    return body


def _is_comment(row: list[str], header: list[str]) -> bool:
    """A label may start with # too, but then its row is full."""
    return row[0].startswith(("#", "```")) and (
        len(row) < max(len(header), 2) or not any(map(cells.is_number, row[1:]))
    )


def _known_count(row: list[str], known: Collection[str]) -> int:
    return 0 if any(map(cells.is_number, row)) else sum(cells.split_name(cell)[0] in known for cell in row[:200])


def _is_values(row: list[str]) -> bool:
    values = sum(cells.is_number(cell) or cells.clock_seconds(cell) is not None for cell in row[:200])
    return values >= 2 or values == len(row)


def _fit(rows: list[Row], known: Collection[str]) -> tuple[bool, int, int]:
    """How well a separator explains the rows: it gives values, then known names, then the most numbers."""
    numeric = sum(len(row) > 1 and any(cells.is_number(cells.split_value(c)[0]) for c in row[:200]) for _, row in rows)
    names = max((_known_count(row, known) for _, row in rows if len(row) > 1), default=0)
    numbers = 0 if names > 1 else sum(sum(map(cells.is_number, row[:200])) for _, row in rows)
    return numeric * 3 > len(rows) or numeric > 2, names if names > 1 else 0, numbers


def _find_header(rows: list[Row], known: Collection[str]) -> tuple[list[str], int]:
    """The header, and the index of the first row below it."""
    counts = [_known_count(row, known) for _, row in rows]
    if max(counts, default=0) > 1:
        at = counts.index(max(counts))
        header = rows[at][1]
        commented = header[0] == "#" and len(header) > len(rows[-1][1])  # as numpy writes it
        return header[commented:], at + 1
    first = next((at for at, (_, row) in enumerate(rows) if _is_values(row) and row[0][:1] != "#"), len(rows))
    if 0 < first < len(rows):
        above, width = rows[first - 1][1], len(rows[first][1])
        if len(above) == width and any(map(cells.is_number, above)):
            return [], first - 1  # a first row with a bad value is reported, not taken for a title
        if len(above) == width:
            return above, first
    return [], first


def read_signal(
    path: str | Path, column: str | int | None = None, *, time_unit: str | None = None, unit: str | None = None
) -> tuple[Array, Array]:
    """Times in seconds and values of a surrogate or trace.

    ``column`` is a name, or a position counted from 0; it is needed where several columns could be the signal.
    Without a header, column 0 is the time. ``time_unit`` overrides the unit that the header states. Values that the
    header puts in cm or m come back in mm, unless the caller has been told their ``unit`` and converts them itself.
    """
    table = read_table(path, (*TIME_NAMES, *_SIGNAL_NAMES, "frame", "x", "y", "z"))
    time_column = table.find(*TIME_NAMES) if table.header else 0
    if time_column is None:
        raise InputError(f"{path}: has no time column; name it time_s (found {', '.join(table.header)})")
    if len(table.rows) > 1 and all(re.fullmatch(r"-?0?[.,]?0*", cell) for cell in table.rows[-1][1]):
        table = table.keep([True] * (len(table.rows) - 1) + [False])  # some trackers end with a row of zeros
    at = _signal_column(table, time_column, column)
    values = table.numbers(at) * (1.0 if unit else cells.MILLIMETRES.get(table.unit(at) or "mm", 1.0))
    times = table.seconds(time_column, time_unit)
    for row in np.flatnonzero(np.diff(times) < 0)[:1]:
        raise table.fault(row + 1, f"the time goes back from {times[row]:g} to {times[row + 1]:g} s")
    return times, values


def _signal_column(table: Table, time_column: int, wanted: str | int | None) -> int:
    names = table.names or [str(at) for at in range(len(table.rows[0][1]))]
    others = [at for at, name in enumerate(names) if at != time_column and name not in _COUNTER_NAMES]
    choices = ", ".join(table.header[at] if table.header else str(at) for at in others)
    if not others:
        raise InputError(f"{table.path}: needs two columns, time_s and surrogate")
    if wanted is None:
        found = table.find(*_SIGNAL_NAMES)
        if found is None and len(others) != 1:
            raise InputError(f"{table.path}: name the column that holds the signal; beside the time it has: {choices}")
        return others[0] if found is None else found
    found = table.find(cells.split_name(str(wanted))[0])
    if found is None and str(wanted).isdecimal() and int(wanted) in others:
        return int(wanted)
    if found is None:
        raise InputError(f"{table.path}: has no signal column {wanted!r}; beside the time it has: {choices}")
    return found


def safe_text(label: str) -> str:
    """The label with an apostrophe before it, where a spreadsheet would otherwise run it as a formula."""
    return f"'{label}" if re.match(r"['\s]*[-=+@\t\r]", label) else label


def csv_cell(label: str) -> str:
    """The label as :func:`safe_text`, quoted where any spreadsheet's separator would split it."""
    text = safe_text(label)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
