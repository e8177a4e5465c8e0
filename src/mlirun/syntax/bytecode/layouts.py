"""Reading an op's stored properties, which bytecode lists without their names.

Their order differs between releases. `tools/generate_bytecode_layouts.py` makes `layouts.txt`, in
which a line has an op, the producers that agree on it, and its fields:

    name     an attribute              name#    a native integer
    name?    one that may be absent    name!    a native boolean
    name:3   the sizes of three groups, which move to the end in version 6

The lines of `RENUMBERED` list that enumeration's cases instead.

A name such as "24.0.0git" stands for half a year of commits. So a layout is taken only if the
stored bytes fit it exactly, and no other layout of that name gives them another meaning.
"""

from __future__ import annotations

import os
import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, TypeAlias

from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import Attribute
from mlirun.syntax.bytecode.container import PACKED_SEGMENTS, Container
from mlirun.syntax.bytecode.cursor import Cursor, Unreadable

if TYPE_CHECKING:
    from mlirun.syntax.bytecode.entries import Fields

RENUMBERED = "AtomicRMWKind"  # LLVM 22 sorted its cases.
_RENUMBERED_IN = {"memref.atomic_rmw": "kind", "affine.parallel": "reductions"}
_PRODUCER = re.compile(r"MLIR(\d+)\.(?:[1-9]\.\d+|0\.0(git))")
_FIELD = re.compile(r"(\w+)([?#!:]?)(\d*)")
_WIDEST_INDEX = 8

_Field: TypeAlias = tuple[str, str, int]  # A name, its mark, and a number of groups.
_Stored: TypeAlias = dict[str, int | Attribute]  # The number of an attribute, or a native value.


@lru_cache(16)
def release_of(producer: str) -> str | None:
    """Such as "22" or "24git". The patches of a release change no op."""
    found = _PRODUCER.fullmatch(producer)
    return found and found[1] + (found[2] or "")


@cache
def _table() -> str:
    with open(os.path.join(os.path.dirname(__file__), "layouts.txt"), "rb") as file:
        return "\n" + file.read().decode()


@cache
def _rows(op: str) -> dict[str, list[list[_Field]]]:
    """An op's layouts by release. Several packages may have built one."""
    rows: dict[str, list[list[_Field]]] = {}
    table, start = _table(), -1
    while (start := table.find(f"\n{op} ", start + 1)) >= 0:
        _, producers, text = table[start + 1 : table.index("\n", start + 1)].split(" ", 2)
        fields = [(name, mark, int(size or 0)) for name, mark, size in _FIELD.findall(text)]
        for release in {each.partition("/")[0] for each in producers.split(",")}:
            rows.setdefault(release, []).append(fields)
    return rows


def property_names(op: str, producer: str) -> set[str]:
    """For a producer that is not known, those of any other."""
    rows = _rows(op)
    layouts = rows.get(release_of(producer) or "") or [x for each in rows.values() for x in each]
    return {name for layout in layouts for name, _, _ in layout}


def read_properties(op: str, f: Fields) -> dict[str, Attribute]:
    container, start = f.entries.container, f.at
    layouts = _rows(op).get(release_of(container.producer) or "")
    if not layouts:
        raise _unknown(container, op)
    readings: list[_Stored] = []
    for layout in layouts:
        f.at = start
        try:
            readings.append(_read(layout, f))
        except Unreadable:
            if not container.producer.endswith("git"):
                raise
    if not readings or readings.count(readings[0]) < len(readings):
        raise _unknown(container, op)
    return {name: f.attribute_at(x) if isinstance(x, int) else x for name, x in readings[0].items()}


def renumbered(
    op: str, properties: dict[str, Attribute], container: Container
) -> dict[str, Attribute]:
    """With the producer's numbers for kinds of reduction changed to those of LLVM 22."""

    def ours(value: Attribute) -> Attribute:
        if isinstance(value, a.ArrayAttr):
            return a.ArrayAttr(tuple(map(ours, value.items)))
        numberings = _rows(RENUMBERED)
        theirs, *others = numberings.get(release_of(container.producer) or "", [[]])
        number = value.value if isinstance(value, a.IntegerAttr) else -1
        if others or not 0 <= number < len(theirs) or theirs[number] not in numberings["22"][0]:
            raise container.refusal(f"what kind {value} of '{op}' means there is not known")
        return a.IntegerAttr(numberings["22"][0].index(theirs[number]))

    name = _RENUMBERED_IN.get(op)
    return properties | {name: ours(properties[name])} if name in properties else properties


def _unknown(container: Container, op: str) -> Unreadable:
    releases = _rows("builtin.module")
    if release_of(container.producer) in releases:
        return container.refusal(f"how that build stores the properties of '{op}' is not known")
    known = ", ".join(sorted(releases))
    return container.refusal(f"how it stores properties is known only of MLIR {known}")


def _read(layout: list[_Field], cursor: Fields) -> _Stored:
    stored: _Stored = {}
    count, packed = cursor.entries.attribute_count, []
    for name, mark, groups in layout:
        if mark == "?":
            index, is_present = cursor.flagged()
            cursor.checked(index, count if is_present else 1, "attribute")
            if is_present:
                stored[name] = index
        elif mark == "#":
            stored[name] = a.IntegerAttr(cursor.below(1 << 31, "flag"), t.i32)
        elif mark == "!":
            stored |= {name: a.UNIT} if cursor.checked(cursor.byte(), 2, "boolean") else {}
        elif groups and cursor.entries.container.version >= PACKED_SEGMENTS:
            packed.append((name, groups))
        else:
            stored[name] = cursor.below(count, "attribute")
    for name, groups in packed:
        stored[name] = a.DenseArrayAttr(t.i32, _group_sizes(cursor, groups))
    cursor.finish()
    return stored


def _group_sizes(cursor: Cursor, groups: int) -> tuple[int, ...]:
    """All of them, or else each that is not zero with its place in its low bits."""
    count, is_sparse = cursor.flagged()
    if count > groups or (not is_sparse and count not in (0, groups)):
        raise cursor.damaged("an op has other groups")
    if count and not is_sparse:
        return tuple([cursor.number() for _ in range(count)])
    sizes, width = [0] * groups, cursor.below(_WIDEST_INDEX + 1, "width") if count else 0
    for _ in range(count):
        size, place = divmod(cursor.number(), 1 << width)
        sizes[cursor.checked(place, groups, "group")] = size
    return tuple(sizes)
