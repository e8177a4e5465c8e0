"""Shorthand for the parts of a memref, and for visiting its elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.dialects.memref.views import layout_of
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import SymbolTable
from mlirun.support.location import Location


class Metadata(NamedTuple):
    base: Value
    offset: Size
    sizes: list[Size]
    strides: list[Size]


def metadata(b: Builder, user: Operation, memref: Value) -> Metadata:
    """A memref's parts, as Python numbers where its type gives them."""
    type = t.as_memref(memref.type)
    layout = layout_of(user, type)
    types = [t.MemRefType((), type.element, None, type.space), *[t.index] * (1 + 2 * type.rank)]
    base, *values = b.op("memref.extract_strided_metadata", memref, to=types).results
    static = (layout.offset, *type.shape, *layout.strides)
    parts: list[Size] = [
        value if known is None else known for known, value in zip(static, values, strict=True)
    ]
    return Metadata(base, parts[0], parts[1 : 1 + type.rank], parts[1 + type.rank :])


def dense_strides(b: Builder, sizes: Sequence[Size], innermost: Size = 1) -> list[Size]:
    strides = [innermost]
    for size in sizes[:0:-1]:
        strides.append(emit.multiply(b, strides[-1], size))
    return strides[::-1][: len(sizes)]


def size_of(b: Builder, memref: Value, dim: int) -> Value:
    size = t.as_memref(memref.type).shape[dim]
    return (
        b("memref.dim", memref, emit.constant(b, dim)) if size is None else emit.constant(b, size)
    )


def sizes_of(b: Builder, memref: Value) -> list[Value]:
    return [size_of(b, memref, dim) for dim in range(len(t.as_memref(memref.type).shape))]


def for_each_index(
    b: Builder, sizes: Sequence[Value], body: Callable[[list[Value]], object], *outer: Value
) -> None:
    if len(outer) == len(sizes):
        body(list(outer))
    else:
        emit.for_(b, 0, sizes[len(outer)], lambda at: for_each_index(b, sizes, body, *outer, at))


def copy_elements(b: Builder, source: Value, target: Value, sizes: Sequence[Value]) -> None:
    for_each_index(
        b, sizes, lambda at: b.op("memref.store", b("memref.load", source, at), target, at)
    )


def define_global(table: SymbolTable, loc: Location, name: str, **properties: Any) -> None:
    """A private one, at the start of the table's module."""
    b = Builder.at_start(table.module.body, loc)
    table.record(b.op("memref.global", sym_name=name, sym_visibility="private", **properties))
