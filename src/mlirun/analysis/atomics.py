"""Which atomics of a kernel must order its other accesses.

A thread learns something from an atomic only through its result. So one whose result is ignored
needs no order, unless another on the same buffer has a result that is used.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal, TypeAlias

from mlirun.ir.core import Operation
from mlirun.ir.effects import allocation_kind, behind_views, effects_of
from mlirun.ir.symbols import own_references

Ordering: TypeAlias = Literal["monotonic", "release", "acq_rel"]  # As LLVM names them.

RELAXED = "mlirun.relaxed"  # On an atomic of the compiler's own, which hands no data over.


def orderings(root: Operation) -> dict[Operation, Ordering]:
    """The ordering that each atomic on a memref needs, in a kernel or module."""
    atomics = [x for x in root.walk() if (effects := effects_of(x)) and effects.is_atomic]
    buffers = {op: _buffer(op) for op in atomics if "memref" in op.definition.positions}
    acquiring = {x for x in buffers if RELAXED not in x.attrs and any(r.users for r in x.results)}
    watched = {buffers[op] for op in acquiring}

    def ordering(op: Operation) -> Ordering:
        if op in acquiring:
            return "acq_rel"
        is_watched = not watched.isdisjoint((buffers[op], None)) if buffers[op] else bool(watched)
        return "release" if is_watched and RELAXED not in op.attrs else "monotonic"

    return {op: ordering(op) for op in buffers}


def _buffer(atomic: Operation) -> Hashable:
    """None if it may be any."""
    memref = behind_views(atomic.operand("memref"))
    if memref.op is None:
        owner = memref.owner
        is_parameter = owner and owner.name == "gpu.func" and memref.block is owner.body
        return memref if is_parameter else None
    if allocation_kind(memref) == "static":
        return memref.op.name, *own_references(memref.op)
    return memref if allocation_kind(memref) else None


def sees_atomically(op: Operation) -> bool:
    """Whether it is an atomic whose result is used."""
    effects = effects_of(op)
    return bool(effects and effects.is_atomic and any(each.users for each in op.results))
