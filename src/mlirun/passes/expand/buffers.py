"""The ops on whole buffers that bufferisation leaves, as memref ops."""

from __future__ import annotations

from functools import partial

from mlirun.builders import buffers, emit
from mlirun.builders.buffers import SameTest
from mlirun.dialects.gpu.attributes import WORKGROUP
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter


def _clone(rw: Rewriter, op: Operation) -> Value:
    return buffers.clone(rw, op.operands[0], op.result.type)


def _dealloc(same: SameTest, rw: Rewriter, op: Operation) -> list[Value]:
    memrefs, conditions, retained = op.groups()
    false = emit.constant(rw, 0, t.i1)
    owns, freed = [false] * len(retained), list[tuple[Value, Value]]()
    for memref, condition in zip(memrefs, conditions, strict=True):
        is_spared = false
        for at, other in enumerate(retained):
            is_it = emit.arith(rw, "andi", same(rw, memref, other), condition)
            owns[at] = emit.arith(rw, "ori", owns[at], is_it)
            is_spared = emit.arith(rw, "ori", is_spared, is_it)
        for other, is_freed in freed:
            is_it = emit.arith(rw, "andi", same(rw, memref, other), is_freed)
            is_spared = emit.arith(rw, "ori", is_spared, is_it)
        freed.append((memref, emit.select(rw, is_spared, false, condition)))
    for memref, is_freed in freed:  # Last, since an unranked memref may not be read afterwards.
        buffers.free_if(rw, is_freed, memref)
    return owns


def patterns(same: SameTest) -> Patterns:
    return Patterns(
        {"bufferization.clone": _clone, "bufferization.dealloc": partial(_dealloc, same)}
    )


PATTERNS = patterns(buffers.same_allocation)
RESHAPES = Patterns()
DYNAMIC_MEMORY = Patterns()


@RESHAPES("memref.reshape")
def _reshape_to_any_rank(rw: Rewriter, op: Operation) -> Value:
    (source, shape), type = op.operands, t.as_any_memref(op.result.type)
    listed = t.as_memref(shape.type)

    def of_rank(rank: int) -> list[Value]:
        fixed = t.MemRefType((rank,), listed.element, listed.layout, listed.space)
        sizes = shape if fixed is listed else rw("memref.cast", shape, to=fixed)
        ranked = t.MemRefType((None,) * rank, type.element, None, type.space)
        return [rw("memref.cast", rw("memref.reshape", source, sizes, to=ranked), to=type)]

    if listed.shape[0] is not None:
        return of_rank(listed.shape[0])[0]
    return buffers.for_each_rank(rw, rw("memref.dim", shape, emit.constant(rw, 0)), of_rank)[0]


@DYNAMIC_MEMORY("memref.get_global")
def _dynamic_memory(rw: Rewriter, op: Operation) -> Value:
    """A workgroup global of no size is the older way to name a launch's dynamic memory."""
    type = t.as_memref(op.result.type)
    memory = rw("gpu.dynamic_shared_memory", to=t.MemRefType((None,), t.i8, None, WORKGROUP))
    empty = t.MemRefType(type.shape, type.element, None, WORKGROUP)
    view = rw("memref.view", memory, emit.constant(rw, 0), to=empty)
    return view if empty is type else rw("memref.memory_space_cast", view, to=type)
