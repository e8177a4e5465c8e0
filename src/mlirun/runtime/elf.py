"""Finding the code in a 64-bit ELF object of this machine."""

from __future__ import annotations

import struct
from typing import NamedTuple

from mlirun.ir.base import from_bytes

_HEADER = struct.Struct("=40xQ12xH")  # Where the sections are listed, and how many there are.
_SECTION = struct.Struct("=4xI16xQQI20x")
_SYMBOL = struct.Struct("=IBxHQ8x")
_SYMBOL_TABLE, _GLOBAL_FUNCTION = 2, 0x12


class _Section(NamedTuple):
    type: int
    offset: int
    size: int
    link: int


def code_sections(data: bytes) -> list[tuple[str, int, int]]:
    """For each section with a global function: its name, its offset, and the section's size."""
    start, count = _HEADER.unpack_from(data)
    listing = data[start : start + count * _SECTION.size]
    sections = list(map(_Section._make, _SECTION.iter_unpack(listing)))
    table = next(each for each in sections if each.type == _SYMBOL_TABLE)
    found = {}
    for at, kind, section, offset in _SYMBOL.iter_unpack(data[table.offset :][: table.size]):
        if kind == _GLOBAL_FUNCTION and 0 < section < count:
            at += sections[table.link].offset
            name = from_bytes(data[at : data.index(0, at)])
            found[section] = name, offset, sections[section].size
    return list(found.values())
