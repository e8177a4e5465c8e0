"""A few words for what a linalg op computes, by which a profile names its kernel."""

from __future__ import annotations

from collections.abc import Iterable

from mlirun.dialects.linalg.model import nest_of
from mlirun.dialects.mlirun import OPS
from mlirun.ir.attributes import StringAttr
from mlirun.ir.core import Operation

_MINOR = ("ext", "trunc", "index", "cmp", "constant", "yield", "assert", "load_inside", "is_inside")


def words_for(op: Operation) -> list[str]:
    if isinstance(given := op.attrs.get(OPS), StringAttr):
        return given.value.split()
    if op.name not in ("linalg.generic", "linalg.map", "linalg.reduce", "linalg.elementwise"):
        return [op.name.partition(".")[2]]
    names = (each.name.rpartition(".")[2] for each in op.walk()[1:])
    words = [name for name in names if not name.startswith(_MINOR)]
    return words if all(nest_of(op).is_parallel) else ["reduce", *words]


def described(words: Iterable[str]) -> StringAttr:
    return StringAttr(" ".join(dict.fromkeys(words)))
