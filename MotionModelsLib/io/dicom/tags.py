"""DICOM attributes as text, converted once for all the files of a series that share a value.

pydicom splits the file into elements. Building its objects for each of them would take most of the reading time.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.filereader import data_element_generator
from pydicom.multival import MultiValue
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian
from pydicom.values import convert_SQ

_PIXEL_DATA = 0x7FE00010
_BINARY = {"US": "u2", "SS": "i2", "UL": "u4", "FD": "f8", "FL": "f4"}


@dataclass(frozen=True, slots=True)
class Tags:
    """pydicom's elements by tag, and the offset and declared length of the pixel data if there is any."""

    elements: dict[int, Any]
    pixels: tuple[int, int] | None

    def text(self, keyword: str) -> str:
        """The value, with several joined by backslashes. Empty if absent."""
        tag, representation = _entry(keyword)
        element = self.elements.get(tag)
        if element is None or (value := element.value) is None:
            return ""
        if isinstance(value, bytes):
            return _text(value, representation, getattr(element, "is_little_endian", True))
        return "\\".join(map(str, value)) if isinstance(value, MultiValue) else str(value)

    def private_short(self, tag: int) -> int:
        """The value of a private element that holds one small number, or 0."""
        value = getattr(self.elements.get(tag), "value", None)
        return max(value, default=0) if isinstance(value, bytes) else 0

    def items(self, keyword: str) -> list["Tags"]:
        """The items of a sequence."""
        element = self.elements.get(_entry(keyword)[0])
        if element is None or not element.value:
            return []
        items = element.value
        if isinstance(element, RawDataElement):
            items = convert_SQ(items, element.is_implicit_VR, element.is_little_endian)
        return [Tags({int(tag): element for tag, element in item.items()}, None) for item in items]

    def within(self, groups: Iterable["Tags"], keywords: Iterable[str]) -> "Tags":
        """These attributes overlaid by those of the named functional groups."""
        elements = self.elements
        for item in (item for group in groups for keyword in keywords for item in group.items(keyword)[:1]):
            elements = elements | item.elements
        return Tags(elements, self.pixels)


@cache
def _entry(keyword: str) -> tuple[int, str]:
    tag = tag_for_keyword(keyword)
    assert tag is not None, keyword
    return tag, dictionary_VR(tag)


@lru_cache(maxsize=4096)
def _text(value: bytes, representation: str, little_endian: bool) -> str:
    if representation in _BINARY:
        numbers = np.frombuffer(value, ("<" if little_endian else ">") + _BINARY[representation])
        return "\\".join(map(str, numbers.tolist()))
    return "\\".join(part.strip(" \0") for part in value.decode(errors="replace").split("\\"))


def read_tags(path: Path) -> Tags:
    """Everything before the pixels, the file's meta information included."""
    pixels = None
    with path.open("rb") as file:

        def at_pixels(tag: int, _: str | None, length: int) -> bool:
            nonlocal pixels
            if int(tag) == _PIXEL_DATA:
                pixels = file.tell(), length
            return pixels is not None

        if file.read(132)[128:] != b"DICM":
            file.seek(0)
        meta = data_element_generator(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
        elements: dict[int, Any] = {int(element.tag): element for element in meta}
        syntax = Tags(elements, None).text("TransferSyntaxUID")
        if syntax == DeflatedExplicitVRLittleEndian:
            dataset = pydicom.dcmread(path)
            elements |= {int(tag): element for tag, element in dataset.items()}
            return Tags(elements, (0, 0) if _PIXEL_DATA in elements else None)
        implicit = not file.peek(6)[4:6].isalpha() if len(file.peek(6)) > 5 else syntax == ImplicitVRLittleEndian
        body = data_element_generator(file, implicit, syntax != ExplicitVRBigEndian, stop_when=at_pixels)
        elements |= {int(element.tag): element for element in body}
    return Tags(elements, pixels)
