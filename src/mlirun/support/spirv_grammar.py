"""SPIR-V's opcodes and enumerants, from the table that `tools/generate_spirv_grammar.py` writes.

A cached run reads them too, without loading any dialect.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

Version: TypeAlias = tuple[int, int]

MAGIC = 0x07230203


class Entry(NamedTuple):
    number: int
    version: Version | None  # The first that has it without an extension, if any does.
    capabilities: tuple[str, ...]  # Any one enables it. For a capability: those it implies.
    extensions: tuple[str, ...]
    operands: tuple[str, ...]


@cache
def _tables() -> dict[str, dict[str, Any]]:
    with open(os.path.join(os.path.dirname(__file__), "spirv_grammar.json"), "rb") as file:
        tables: dict[str, dict[str, Any]] = json.load(file)
    return tables


def names(kind: str) -> Iterable[str]:
    """`kind` is an enum such as "Capability", "Op", or an extended set: "GL" or "CL"."""
    return _tables()[kind].keys()


@cache
def entry(kind: str, name: str) -> Entry:
    number, version, *lists = _tables()[kind][name]
    since = version and (int(version[0]), int(version[2]))
    return Entry(number, since, *(tuple(each.split()) for each in lists))


@cache
def by_number(kind: str) -> dict[int, str]:
    return {row[0]: name for name, row in reversed(_tables()[kind].items())}


def main_name(kind: str, name: str) -> str:
    """The name that `name` is an alias of, or else itself."""
    return by_number(kind)[entry(kind, name).number]


def with_implied(capabilities: Iterable[str]) -> set[str]:
    found: set[str] = set()
    pending = list(capabilities)
    while pending:
        name = main_name("Capability", pending.pop())
        if name not in found:
            found.add(name)
            pending += entry("Capability", name).capabilities
    return found
