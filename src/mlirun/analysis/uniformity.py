"""Which values may differ from thread to thread."""

from __future__ import annotations

from collections.abc import Iterable

from mlirun.analysis.flow import affected_by
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.gpu.kernels import buffers_of
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import allocation_kind, effects_of


def is_workgroup_buffer(op: Operation) -> bool:
    is_new = bool(op.results) and allocation_kind(op.result) in ("heap", "stack")
    return is_new and is_workgroup(op.result.type)


def may_vary(op: Operation) -> bool:
    """Whether two threads of a block may get different results from equal operands."""
    effects = effects_of(op)
    if effects is None or op.has("per_thread"):
        return True
    if effects.allocates not in ("", "static"):
        return not is_workgroup_buffer(op)
    return effects.changes_memory or effects.meets == "subgroup"


def varying_in_block(kernel: Operation, also: Iterable[Value] = ()) -> set[Value]:
    sources = [value for op in kernel.walk()[1:] if may_vary(op) for value in op.results]
    return affected_by(kernel, [*sources, *buffers_of(kernel)[1], *also])
