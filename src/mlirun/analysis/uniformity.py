"""Which values may differ from thread to thread."""

from __future__ import annotations

from collections.abc import Iterable

from mlirun.analysis.flow import affected_by
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value

STRUCTURED = ("scf.if", "scf.for", "scf.while")
THREAD_IDS = ("gpu.thread_id", "mlirun.thread_number", "gpu.lane_id", "gpu.subgroup_id")
SUBGROUP_OPS = ("gpu.shuffle", "mlirun.read_lane", "mlirun.active_lanes")

_ALLOCATIONS = ("memref.alloc", "memref.alloca")


def is_workgroup_buffer(op: Operation) -> bool:
    return op.name in _ALLOCATIONS and is_workgroup(op.result.type)


def is_plain_buffer(alloca: Operation) -> bool:
    """Whether a thread's own memory is only ever loaded and stored, so any layout will do."""
    type = t.as_memref(alloca.result.type)
    is_simple = type.count is not None and type.layout is None and t.is_number(type.element)
    return is_simple and all(
        user.name in ("memref.load", "memref.store")
        and user.operand("memref") is alloca.result
        and all(x.name in STRUCTURED for x in user.ancestors() if not x.defines(alloca.result))
        for user in alloca.result.users
    )


def is_unpredictable(op: Operation) -> bool:
    """Whether two threads may get different results from equal operands."""
    return not (
        op.has("pure") or op.has("reads") or op.name in STRUCTURED or is_workgroup_buffer(op)
    )


def varying_in_block(kernel: Operation) -> set[Value]:
    sources = (op for op in kernel.walk() if op.name in THREAD_IDS or is_unpredictable(op))
    return affected_by(kernel, (value for op in sources for value in op.results))


def varying_in_gang(phase: Operation, ids: Iterable[Value]) -> set[Value]:
    """`ids` are those that differ within a gang."""
    shared = ("mlirun.read_lane", "mlirun.active_lanes")
    sources = (op for op in phase.walk() if is_unpredictable(op) and op.name not in shared)
    return affected_by(phase, [*ids, *(value for op in sources for value in op.results)])
