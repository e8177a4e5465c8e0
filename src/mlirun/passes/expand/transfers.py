"""DMA as plain copies, and hints about memory as nothing."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.memrefs import sizes_of
from mlirun.dialects.memref.transfers import Place, dma_operands
from mlirun.ir import types as t
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter

PATTERNS = Patterns()


@PATTERNS("memref.prefetch", "memref.dma_wait")
def _nothing_to_do(rw: Rewriter, op: Operation) -> None:
    """A prefetch is only a hint, and a DMA is over by the time that it has started."""


@PATTERNS("memref.distinct_objects")
def _distinct_objects(rw: Rewriter, op: Operation) -> list[Value]:
    return op.operands


def _further(rw: Rewriter, place: Place, distance: Value) -> list[Value]:
    """The indices of the element that comes `distance` after a place, in row-major order."""
    indices = []
    for index, size in zip(place.indices[::-1], sizes_of(rw, place.memref)[::-1], strict=True):
        total = emit.arith(rw, "addi", index, distance)
        indices.append(emit.arith(rw, "remui", total, size))
        distance = emit.arith(rw, "divui", total, size)
    return indices[::-1]


@PATTERNS("memref.dma_start")
def _dma(rw: Rewriter, op: Operation) -> None:
    (source, target, _), (count, *strided) = dma_operands(op)
    spaces = [t.as_memref(place.memref.type).space for place in (source, target)]
    speeds = [x.value if isinstance(x, IntegerAttr) else int(x is not None) for x in spaces]

    def move(at: Value) -> None:
        distances = [at, at]
        if strided:  # The gaps are in the slower memory.
            stride, run = strided
            start = emit.arith(rw, "muli", emit.arith(rw, "divui", at, run), stride)
            spread = emit.arith(rw, "addi", start, emit.arith(rw, "remui", at, run))
            distances[speeds[0] > speeds[1]] = spread
        value = rw("memref.load", source.memref, _further(rw, source, distances[0]))
        rw.op("memref.store", value, target.memref, _further(rw, target, distances[1]))

    emit.for_(rw, 0, count, move)
