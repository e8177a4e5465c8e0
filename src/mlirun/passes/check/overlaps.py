"""linalg ops and DMAs that read an element at one index, and write it at another.

They are marked before they become loops. The runtime itself tests a `memref.copy`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from mlirun.analysis.aliases import Aliases
from mlirun.builders import emit
from mlirun.builders.memrefs import for_each_index, size_of
from mlirun.dialects.linalg.model import NESTS, ins_and_outs, loop_sources, nest_of
from mlirun.dialects.mlirun import CHECK_APART
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, dims_in
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import memrefs
from mlirun.ir.rewrite import Rewriter
from mlirun.passes.check.instrumenter import Instrumenter, Sites, Word
from mlirun.passes.expand import affine, transfers
from mlirun.passes.schedule.nests.overlap import Sharing
from mlirun.passes.to_llvm.descriptor import Descriptor
from mlirun.targets.cpu import checking


def mark(module: Operation) -> None:
    Rewriter(module).run({"affine.dma_start": affine.PATTERNS["affine.dma_start"]})
    ops = [op for op in module.find("memref.dma_start", *NESTS) if memrefs(op.operands)]
    if ops:
        sharing = Sharing(Aliases(module))
        for op in ops:
            (_mark_nest if op.name in NESTS else _mark_dma)(Builder.before(op), op, sharing)


def _mark_nest(b: Builder, op: Operation, sharing: Sharing) -> None:
    nest, inputs = nest_of(op), len(ins_and_outs(op)[0])
    for written in range(inputs, len(op.operands)):
        target, writes = op.operands[written], nest.maps[written]
        for read, (source, reads) in enumerate(zip(op.operands, nest.maps, strict=True)):
            is_read = memrefs([source]) and op.body.args[read].users
            is_in_place = source is target and reads == writes
            if is_read and not is_in_place and sharing.may_overlap(source, target):
                extents = [size_of(b, *each) for each in loop_sources(op, nest)]
                what = f"load of operand {read}"
                b.op(
                    CHECK_APART, source, target, extents, (), reads=reads, writes=writes, what=what
                )


def _mark_dma(b: Builder, op: Operation, sharing: Sharing) -> None:
    dma = transfers.Transfer.of(b, op)
    if sharing.may_overlap(dma.source, dma.target):
        operands = dma.source, dma.target, [dma.length], dma.symbols
        b.op(CHECK_APART, *operands, reads=dma.reads, writes=dma.writes, what="DMA's load")


def instrument(module: Operation, sites: Sites) -> None:
    rw = Instrumenter(module, sites)
    for op in rw.ops():
        if op.name == CHECK_APART:
            rw.move_before(op)
            arguments = [
                word
                for memref in op.operands[:2]
                for word in (rw.element_of(memref.type).size, *rw.rank_and_descriptor(memref))
            ]
            may_overlap = rw.call_checker("may_overlap", *arguments, to=t.i1)
            emit.if_(rw, may_overlap, partial(_compare_points, rw, op))
            op.erase()


def _loops_in(map: AffineMap) -> set[int]:
    return {loop for expr in map.results for loop in dims_in(expr)}


def _compare_points(rw: Instrumenter, op: Operation) -> None:
    source, target = op.operands[:2]
    extents, symbols = (
        [rw.cast(rw("llvm.freeze", rw.word(x)), t.index) for x in op.group(name)]
        for name in ("extents", "symbols")
    )
    source_size, target_size = (rw.element_of(each.type).size for each in (source, target))

    # A reduction writes its own element again and again, so it may read that at one index only.
    own_size: Word = target_size
    for loop in _loops_in(op["reads"]) - _loops_in(op["writes"]):
        repeats = emit.compare(rw, "sgt", extents[loop], 1)
        own_size = emit.select(rw, repeats, rw.constant(0), own_size)

    def address(memref: Value, map: AffineMap, point: Sequence[Value]) -> Value:
        """Its indices go to `place`."""
        parts = Descriptor(rw, memref)
        indices = [rw.word(emit.evaluate(rw, expr, point, symbols)) for expr in map.results]
        rw.put([x for pair in zip(indices, parts.sizes, strict=True) for x in pair])
        return rw.address(parts, indices, rw.element_of(memref.type).size)

    def mark_written(point: list[Value]) -> None:
        rw.call_checker("mark", address(target, op["writes"], point), target_size)

    def look_up(point: list[Value]) -> None:
        access = rw.site(op["what"]) | len(op["reads"].results) << checking.RANK_SHIFT
        own, read = address(target, op["writes"], point), address(source, op["reads"], point)
        rw.call_checker("look_up", access, rw.buffer_of(source), read, source_size, own, own_size)

    for_each_index(rw, extents, mark_written)
    for_each_index(rw, extents, look_up)
    rw.call_checker("drop_marks")
