"""DMA as plain copies, and hints about memory as nothing."""

from __future__ import annotations

from typing import NamedTuple

from mlirun.builders import emit
from mlirun.builders.memrefs import size_of
from mlirun.dialects.memref.transfers import Place, dma_operands
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim, Expr, Symbol, combine
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter

PATTERNS = Patterns()


@PATTERNS("memref.prefetch", "memref.dma_wait")
def _nothing_to_do(rw: Rewriter, op: Operation) -> None:
    """A prefetch is only a hint, and a DMA is over by the time that it has started."""


@PATTERNS("memref.distinct_objects")
def _distinct_objects(rw: Rewriter, op: Operation) -> list[Value]:
    return op.operands


class Transfer(NamedTuple):
    """A DMA. Its maps give the indices of the element with each number below `length`."""

    source: Value
    target: Value
    length: Value
    reads: AffineMap
    writes: AffineMap
    symbols: list[Value]

    @staticmethod
    def of(b: Builder, op: Operation) -> Transfer:
        (source, target, _), (count, *strided) = dma_operands(op)
        spaces = [t.as_memref(place.memref.type).space for place in (source, target)]
        speeds = [x.value if isinstance(x, IntegerAttr) else int(x is not None) for x in spaces]
        symbols: list[Value] = []

        def symbol(value: Value) -> Expr:
            symbols.append(value)
            return Symbol(len(symbols) - 1)

        def further(place: Place, distance: Expr) -> tuple[Expr, ...]:
            """In row-major order. The first index does not wrap, so an excess is out of bounds."""
            indices = []
            for dim in reversed(range(len(place.indices))):
                total = combine("+", symbol(place.indices[dim]), distance)
                size = symbol(size_of(b, place.memref, dim))
                indices.append(combine("mod", total, size) if dim else total)
                distance = combine("floordiv", total, size)
            return tuple(indices[::-1])

        distances: list[Expr] = [Dim(0), Dim(0)]
        if strided:  # The gaps are in the slower memory.
            stride, run = map(symbol, strided)
            start = combine("*", combine("floordiv", Dim(0), run), stride)
            distances[speeds[0] > speeds[1]] = combine("+", start, combine("mod", Dim(0), run))
        indices = list(map(further, (source, target), distances))
        reads, writes = (AffineMap(1, len(symbols), each) for each in indices)
        return Transfer(source.memref, target.memref, count, reads, writes, symbols)


@PATTERNS("memref.dma_start")
def _dma(rw: Rewriter, op: Operation) -> None:
    dma = Transfer.of(rw, op)

    def move(at: Value) -> None:
        read, written = (
            [emit.evaluate(rw, expr, [at], dma.symbols) for expr in each.results]
            for each in (dma.reads, dma.writes)
        )
        rw.op("memref.store", rw("memref.load", dma.source, read), dma.target, written)

    emit.for_(rw, 0, dma.length, move)
