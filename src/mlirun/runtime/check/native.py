"""The checker's native library."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from string import Template
from typing import Any

from mlirun.runtime.check import records
from mlirun.runtime.check.records import (
    Answer,
    Buffer,
    Call,
    Checker,
    Fault,
    List,
    Reader,
    Sample,
    Thread,
)
from mlirun.runtime.native import abi, bridge, jit
from mlirun.targets.cpu import STUCK, checking

_FILES = (
    "reports.ll", "threads.ll", "races.ll", "buffers.ll", "accesses.ll", "memrefs.ll",
    "overlaps.ll", "readers.ll", "agents.ll", "pauses.ll", "usual.ll",
)  # fmt: skip
_WORD = ctypes.c_int64


@cache
def library() -> jit.Library:
    named = {each.name: each.value for each in (*Fault, *Call, *checking.Agent)}
    numbers = vars(checking) | vars(records) | named | {"STUCK": STUCK}
    text = Template(jit.read_sources(__file__, *_FILES)).substitute(numbers)
    bridge.library()
    return jit.own_library(
        text + abi.accessors((Answer, Buffer, Checker, List, Reader, Sample, Thread))
    )


@cache
def function(name: str, parameter_count: int) -> Any:
    """One that takes and gives words."""
    return ctypes.CFUNCTYPE(_WORD, *[_WORD] * parameter_count)(library()[f"mlirun_check_{name}"])


@cache
def _variable(name: str, count: int) -> Any:
    return (_WORD * count).from_address(library().find(name) or 0)


def place(count: int) -> list[int]:
    found: list[int] = _variable(checking.PREFIX + "place", checking.PLACE_WORDS)[:count]
    return found


def words_of(words: List) -> Sequence[int]:
    """Valid until native code runs again."""
    return bridge.memory(words.first, 8 * words.count).cast("Q") if words.count else ()
