"""Reading 64-bit, little-endian ELF objects, and writing one that only names others."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from mlirun.support.text import from_bytes

MAGIC = b"\x7fELF"

# Where the sections are listed, the size of an entry, their number, and the one with their names.
_HEADER = struct.Struct("<40xQ10xHHH")
_SECTION = struct.Struct("<II16xQQI")
_SYMBOL = struct.Struct("<IBxHQQ")
_NOTE = struct.Struct("<III")
_SYMBOL_TABLE, _NOTES, _GLOBAL, _GLOBAL_FUNCTION = 2, 7, 0x10, 0x12
_PROCESSORS = {62: "x86_64", 183: "aarch64"}


class Section(NamedTuple):
    name: str
    type: int
    offset: int
    size: int
    link: int


def _string(data: bytes, at: int) -> str:
    return from_bytes(data[at : data.index(0, at)])


def processor(data: bytes) -> str:
    """The kind that an object is for, as `uname` names it."""
    return _PROCESSORS.get(int.from_bytes(data[18:20], "little"), "another processor")


def sections(data: bytes) -> list[Section]:
    start, size, count, of_names = _HEADER.unpack_from(data)
    rows = [_SECTION.unpack_from(data, start + at * size) for at in range(count)]
    return [Section(_string(data, rows[of_names][2] + name), *rest) for name, *rest in rows]


class Symbol(NamedTuple):
    name: str
    kind: int
    section: int  # 0 if it is not defined here.
    offset: int
    size: int


def symbols(data: bytes) -> Iterator[Symbol]:
    """Those that other objects can see."""
    listed = sections(data)
    table = next(each for each in listed if each.type == _SYMBOL_TABLE)
    for at, kind, *rest in _SYMBOL.iter_unpack(data[table.offset :][: table.size]):
        if kind >= _GLOBAL:
            yield Symbol(_string(data, listed[table.link].offset + at), kind, *rest)


def undefined(data: bytes) -> list[str]:
    return [each.name for each in symbols(data) if not each.section]


def code_sections(data: bytes) -> list[tuple[str, int, int]]:
    """For each section with a global function: its name, its offset, and the section's size."""
    listed = sections(data)
    functions = (
        x for x in symbols(data) if x.kind == _GLOBAL_FUNCTION and 0 < x.section < len(listed)
    )
    return list({x.section: (x.name, x.offset, listed[x.section].size) for x in functions}.values())


def notes(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and contents of each note."""
    for section in sections(data):
        at = section.offset
        while section.type == _NOTES and at < section.offset + section.size:
            name_size, size, type = _NOTE.unpack_from(data, at)
            at += _NOTE.size + name_size + -name_size % 4
            yield type, data[at : at + size]
            at += size + -size % 4


def needing(paths: Iterable[str], machine: bytes) -> bytes:
    """A shared library with nothing in it but these dependencies. `machine` is its `e_machine`."""
    names = [os.fsencode(path) + b"\0" for path in paths]
    strings = b"\0" + b"".join(names)
    dynamic = 64 + 3 * 56  # Behind the header and three segments. Then come the symbols.
    symbols = dynamic + 16 * (len(names) + 5)
    size = symbols + _SYMBOL.size + len(strings)
    entries = [(1, at) for at in accumulate(map(len, names[:-1]), initial=1)]  # DT_NEEDED
    # DT_SYMTAB, DT_SYMENT, DT_STRTAB, DT_STRSZ, and the end.
    entries += [
        (6, symbols),
        (11, _SYMBOL.size),
        (5, size - len(strings)),
        (10, len(strings)),
        (0, 0),
    ]
    # PT_LOAD, PT_DYNAMIC, and PT_GNU_STACK, without which the stack would become executable.
    segments = (1, 0, size, 1 << 16), (2, dynamic, symbols - dynamic, 8), (0x6474E551, 0, 0, 16)
    return b"".join(
        [
            struct.pack("<4sBBB9xH2sI8xQ12xHHH6x", MAGIC, 2, 1, 1, 3, machine, 1, 64, 64, 56, 3),
            *(struct.pack("<II6Q", x, 6, at, at, at, n, n, align) for x, at, n, align in segments),
            *(struct.pack("<QQ", *entry) for entry in entries),
            bytes(_SYMBOL.size),
            strings,
        ]
    )
