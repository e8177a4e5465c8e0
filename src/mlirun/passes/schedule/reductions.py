"""Reductions to one element, as a tree over many threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.builders.launches import BLOCK, launch_each
from mlirun.builders.nests import Range, for_nest
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Value

# A reduction leaves this many partial results after its first and its second launch.
_PARTIALS = (1024 * BLOCK, 4 * BLOCK)
Terms: TypeAlias = Callable[[Value], Sequence[Value]]
Combine: TypeAlias = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]


def reduce_on_device(
    b: Builder, count: Size, types: Sequence[Type], terms: Terms, combine: Combine
) -> tuple[list[Value], Size]:
    """Buffers with a few partial results of a reduction, and how many. The caller frees them.

    The order of combining depends only on `count`, so every device gives the same answer.
    """
    buffers: list[Value] = []
    for most in _PARTIALS:
        if most != _PARTIALS[-1] and isinstance(count, int) and count <= _PARTIALS[-1] * 16:
            continue
        threads = (
            min(count, most) if isinstance(count, int) else emit.arith(b, "minui", count, most)
        )
        size = max(threads, 1) if isinstance(threads, int) else most
        partials = [b("memref.alloc", to=t.MemRefType((size,), type)) for type in types]
        _reduce_strided(b, count, threads, terms, combine, partials)
        free(b, buffers)
        buffers, count, terms = partials, threads, elements_of(b, partials)
    return buffers, count


def _reduce_strided(
    b: Builder, count: Size, threads: Size, terms: Terms, combine: Combine, partials: list[Value]
) -> None:
    def visit(thread: Value) -> None:
        rest = Range(emit.add(b, thread, threads), count, threads or 1)
        totals = for_nest(b, [rest], lambda at, sums: combine(sums, terms(at[0])), terms(thread))
        for total, buffer in zip(totals, partials, strict=True):
            b.op("memref.store", total, buffer, [thread])

    launch_each(b, threads, visit)


def elements_of(b: Builder, buffers: Sequence[Value]) -> Terms:
    return lambda at: [b("memref.load", buffer, [at]) for buffer in buffers]


def fold_partials(
    b: Builder, buffers: Sequence[Value], count: Size, combine: Combine, inits: Sequence[Value]
) -> list[Value]:
    read = elements_of(b, buffers)
    return for_nest(b, [Range(0, count)], lambda at, sums: combine(sums, read(at[0])), inits)


def free(b: Builder, buffers: Sequence[Value]) -> None:
    for buffer in buffers:
        b.op("memref.dealloc", buffer)
