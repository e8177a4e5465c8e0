"""The ops that widening understands, and the values that it must hold once for each thread."""

from __future__ import annotations

from collections.abc import Iterable

from mlirun.analysis import uniformity
from mlirun.analysis.flow import affected_by
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import only_loads

STRUCTURED = ("scf.if", "scf.for", "scf.while")
THREAD_IDS = ("gpu.thread_id", "mlirun.thread_number", "gpu.lane_id", "gpu.subgroup_id")
SUBGROUP_OPS = ("gpu.shuffle", "mlirun.read_lane", "mlirun.active_lanes")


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


def is_opaque(op: Operation) -> bool:
    """Whether each thread runs it by itself, and so has results of its own."""
    is_plain = op.has("pure") or only_loads(op) or op.name in STRUCTURED
    return not is_plain and not uniformity.is_workgroup_buffer(op)


def varying_in_block(kernel: Operation) -> set[Value]:
    own = (value for op in kernel.walk() if is_opaque(op) for value in op.results)
    return uniformity.varying_in_block(kernel, own)


def varying_in_gang(phase: Operation, ids: Iterable[Value]) -> set[Value]:
    """`ids` are those that differ within a gang."""
    shared = ("mlirun.read_lane", "mlirun.active_lanes")
    sources = (op for op in phase.walk() if is_opaque(op) and op.name not in shared)
    return affected_by(phase, [*ids, *(value for op in sources for value in op.results)])
