"""The llvm dialect's own encodings, of debug information and loop annotations, as their text.

`tools/generate_bytecode_layouts.py` makes the table. Each field has a name, how it is stored, the
enumeration of its values if there is one, and whether the text gives it even when it is zero.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from mlirun.ir.attributes import DialectAttr
from mlirun.ir.base import quoted
from mlirun.support.text import joined
from mlirun.syntax.bytecode.builtin import as_attribute
from mlirun.syntax.bytecode.layouts import release_of

if TYPE_CHECKING:
    from mlirun.syntax.bytecode.entries import Entry, Fields

_BIT_SETS = ("DIFlags", "DISubprogramFlags")
_OPERATION = "di_expression_elem"  # It is written without its name.


@cache
def _table() -> Any:
    with open(os.path.join(os.path.dirname(__file__), "llvm.json"), "rb") as file:
        return json.load(file)


def decoder(producer: str, code: int) -> Callable[[Fields], Entry] | None:
    """Upstream changes these encodings freely, so only one release's are known."""
    attributes = _table()["attributes"] if release_of(producer) == _table()["release"] else []
    return partial(_decode, *attributes[code]) if code < len(attributes) else None


def _decode(name: str, fields: list[tuple[str, str, str, bool]], f: Fields) -> Entry:
    texts = {field[0]: _field(f, *field[1:]) for field in fields}
    if name == _OPERATION:
        body = texts["opcode"] + (texts["arguments"] and f"({texts['arguments']})")
    elif name == "di_expression":
        body = texts["operations"] and f"[{texts['operations']}]"
    elif name == "di_file":
        body = f"{texts['name']} in {texts['directory']}"
    else:
        body = joined(f"{field} = {text}" for field, text in texts.items() if text)
    return DialectAttr(f"llvm.{name}", body)


def _field(f: Fields, kind: str, enum: str, is_required: bool) -> str:
    """Its text, or nothing if it is left out."""
    match kind:
        case "String":
            return quoted(f.string())
        case "Attr":
            return _spelt(f, f.number())
        case "OptionalAttribute":
            index, is_present = f.flagged()
            return _spelt(f, index) if is_present else ""
        case "OptionalInt":
            number, is_present = f.flagged()
            return str(number) if is_present else ""
        case "Numbers" | "OptionalArrayRef":
            item = "VarInt" if kind == "Numbers" else "OptionalAttribute"
            return joined([_field(f, item, "", True) for _ in f.items()]) if f.byte() else ""
    number = f.byte() if kind == "Bool" else f.number()
    if not number and not is_required:
        return ""
    if kind == "Bool":
        return "true" if number else "false"
    return _enumerated(enum, number) if enum else str(number)


def _spelt(f: Fields, index: int) -> str:
    before, entry = f.length, f.entry(index)
    f.entries.spend(f.length - before)
    if isinstance(entry, DialectAttr) and entry.name == f"llvm.{_OPERATION}":
        return entry.body or ""
    return str(as_attribute(entry))


def _enumerated(enum: str, number: int) -> str:
    names = {value: name for name, value in _table()["enums"][enum].items()}
    if enum not in _BIT_SETS or number in names:
        return str(names.get(number, number))
    chosen = []
    for value in sorted(filter(None, names), reverse=True):
        if number & value == value:
            chosen.append(names[value])
            number -= value
    return quoted("|".join(reversed(chosen)))
