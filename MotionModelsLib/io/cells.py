"""Numbers, times and column names as people and spreadsheets spell them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

_UNITS = {
    "s": ("s", "sec", "secs", "second", "seconds"),
    "ms": ("ms", "msec", "millisecond", "milliseconds"),
    "us": ("us", "µs", "μs", "microseconds"),
    "min": ("min", "minutes"),
    "mm": ("mm",),
    "cm": ("cm",),
    "m": ("m",),
}
_UNIT_OF = {spelling: unit for unit, spellings in _UNITS.items() for spelling in spellings}
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "min": 60.0}
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0}

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(r"(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?)")
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "’": "'"})


def split_name(cell: str) -> tuple[str, str | None]:
    """A column's name in lower case without punctuation, and its unit: ``Time (ms)`` gives ``("time", "ms")``."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", cell).lower())
    if len(words) > 1 and words[-1] in _UNIT_OF:
        return "".join(word for word in words[:-1] if word != "in"), _UNIT_OF[words[-1]]
    return "".join(words), None


def unit_named(cell: str) -> str | None:
    """The unit of time or length that is all the cell says, with or without brackets."""
    return _UNIT_OF.get(cell.strip("()[] ").lower())


def split_value(cell: str) -> tuple[str, str | None]:
    """A cell without the unit after its number, and that unit: ``0.5 s`` gives ``("0.5", "s")``."""
    match = re.fullmatch(r"(.*\d)\s*([^\W\d]+)", cell)
    unit = unit_named(match[2]) if match and is_number(match[1]) else None
    return (match[1], unit) if match and unit else (cell, None)


def tidy(cell: str) -> str:
    """A numeric cell without typographic signs, or the apostrophe that makes a spreadsheet keep it as text."""
    return (cell if cell.isascii() else cell.translate(_TYPOGRAPHY)).lstrip("'")


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return any(pattern.fullmatch(tidy(cell)) for pattern in _NUMBER.values())


def could_be_thousands(cell: str) -> bool:
    """Whether the one mark in the cell could as well group thousands as start decimals, as in ``1,234``."""
    return _GROUPED.fullmatch(cell) is not None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell shows beyond doubt."""
    marks = set()
    for cell in cells:
        fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(fitting) == 1:
            marks.add(fitting[0])
    return marks


def to_number(cell: str, mark: str) -> float:
    """The value of a tidy cell under a decimal mark, or NaN."""
    if not _NUMBER[mark].fullmatch(cell):
        return float("nan")
    return float(re.sub("[,' ]" if mark == "." else "[.' ]", "", cell).replace(",", "."))


def clock_seconds(cell: str) -> float | None:
    """Seconds from a time of day or an ISO date and time, or None for anything else."""
    if clock := _CLOCK.fullmatch(cell):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    if ":" not in cell:
        return None
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return None
    return (moment - datetime(2000, 1, 1, tzinfo=moment.tzinfo and UTC)).total_seconds()
