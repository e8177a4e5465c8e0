"""Keeping the host's stack from overflowing."""

from __future__ import annotations

from collections import defaultdict

from mlirun.analysis.lifetimes import may_outlive_iteration, stack_scope
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.interfaces import exits
from mlirun.ir.symbols import function_of
from mlirun.passes.manager.base import Context, Pass

_MOST_FRAME_BYTES = 64 << 10  # The runtime takes that much room for granted.
_DESCRIPTOR_BYTES = 64  # Roughly.


class LargeAllocasToHeap(Pass):
    """Move a function's largest allocas of a fixed size to the heap, until its frame is small."""

    name = "mlirun-large-allocas-to-heap"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        by_function: dict[Operation | None, list[Operation]] = defaultdict(list)
        for each in op.walk("gpu.module"):
            if each.name == "memref.alloca" and not each.operands and _runs_once_at_a_time(each):
                by_function[function_of(each)].append(each)
        for allocas in by_function.values():
            total = 0
            for alloca in sorted(allocas, key=_bytes):
                total += _bytes(alloca)
                if total >= _MOST_FRAME_BYTES:
                    _to_heap(alloca)


def _runs_once_at_a_time(alloca: Operation) -> bool:
    """Whether one buffer can serve each time that it runs in its scope."""
    return alloca.block is stack_scope(alloca).body or not may_outlive_iteration(alloca.result)


def _bytes(alloca: Operation) -> int:
    type = t.as_memref(alloca.result.type)
    is_known = t.is_number(t.scalar_of(type.element)) or isinstance(type.element, t.ComplexType)
    return (type.count or 0) * (t.byte_size(type.element) if is_known else _DESCRIPTOR_BYTES)


def _to_heap(alloca: Operation) -> None:
    scope = stack_scope(alloca)
    b = Builder.at_start(scope.body, alloca.loc)
    buffer = b("memref.alloc", to=alloca.result.type, **alloca.props)
    alloca.replace_with([buffer])
    for exit in exits(scope):
        Builder.before(exit).op("memref.dealloc", buffer)
