"""Reading the sections of a 64-bit, little-endian ELF object."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from mlirun.support.text import from_bytes

MAGIC = b"\x7fELF"

# Where the sections are listed, the size of an entry, their number, and the one with their names.
_HEADER = struct.Struct("<40xQ10xHHH")
_SECTION = struct.Struct("<II16xQQI")
_SYMBOL = struct.Struct("<IBxHQ8x")
_NOTE = struct.Struct("<III")
_SYMBOL_TABLE, _NOTES, _GLOBAL_FUNCTION = 2, 7, 0x12


class Section(NamedTuple):
    name: str
    type: int
    offset: int
    size: int
    link: int


def _string(data: bytes, at: int) -> str:
    return from_bytes(data[at : data.index(0, at)])


def sections(data: bytes) -> list[Section]:
    start, size, count, of_names = _HEADER.unpack_from(data)
    rows = [_SECTION.unpack_from(data, start + at * size) for at in range(count)]
    return [Section(_string(data, rows[of_names][2] + name), *rest) for name, *rest in rows]


def code_sections(data: bytes) -> list[tuple[str, int, int]]:
    """For each section with a global function: its name, its offset, and the section's size."""
    listed = sections(data)
    table = next(each for each in listed if each.type == _SYMBOL_TABLE)
    found = {}
    for at, kind, section, offset in _SYMBOL.iter_unpack(data[table.offset :][: table.size]):
        if kind == _GLOBAL_FUNCTION and 0 < section < len(listed):
            name = _string(data, listed[table.link].offset + at)
            found[section] = name, offset, listed[section].size
    return list(found.values())


def notes(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and contents of each note."""
    for section in sections(data):
        at = section.offset
        while section.type == _NOTES and at < section.offset + section.size:
            name_size, size, type = _NOTE.unpack_from(data, at)
            at += _NOTE.size + name_size + -name_size % 4
            yield type, data[at : at + size]
            at += size + -size % 4
