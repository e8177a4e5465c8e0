"""Letting ops without tokens queue instead of block, and waiting only where the host could tell."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.analysis.calls import may_leave_program
from mlirun.dialects.gpu.attributes import TOKEN
from mlirun.dialects.gpu.host import queued_effects, token_of
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import is_device_only
from mlirun.ir.symbols import Symbols
from mlirun.passes.kernels.lowered import CONVENTION, WITH_SIZES
from mlirun.passes.manager.base import Context, Pass


@dataclass(frozen=True)
class QueueOps(Pass):
    """Queue blocking gpu ops, and wait only where the host could tell."""

    name = "mlirun-queue-ops"
    anchor = "builtin.module"

    waits_for_each: bool = False

    def run(self, op: Operation, context: Context) -> None:
        ops, symbols = op.walk("gpu.module"), Symbols()
        uses_device = any(map(_is_device_work, ops))
        has_output = any(each.name == "mlirun.output_buffer" for each in ops)
        is_immediate = context.target.shares_memory
        for each in ops:
            if _is_device_work(each):
                self._queue(each, is_immediate)
            elif each.name == "gpu.wait" and not each.operands and not each.results:
                Builder.before(each).op("mlirun.wait")
                each.erase()
            elif uses_device and not is_immediate:
                is_print = each.name == "vector.print"
                if (is_print and has_output) or may_leave_program(each, symbols):
                    Builder.before(each).op("mlirun.wait")

    def _queue(self, op: Operation, is_immediate: bool) -> None:
        is_blocking = token_of(op) is None
        if op.name == "gpu.launch_func" and op.optional("stream"):
            return
        if is_blocking and op.attrs.get(CONVENTION) == WITH_SIZES:
            Builder.after(op).op("mlirun.wait")
        if is_blocking:
            op.set_group("after", [Builder.before(op)("mlirun.main_queue")])
            op.results.append(Value(TOKEN, op))
        if is_immediate:
            must_wait = any(value.made_by("mlirun.output_buffer") for value in op.operands)
        else:
            is_copy = is_blocking and op.name == "gpu.memcpy"
            must_wait = is_copy and not all(map(is_device_only, op.operands[-2:]))
        if must_wait or self.waits_for_each:
            Builder.after(op).op("mlirun.wait")


def _is_device_work(op: Operation) -> bool:
    effects = queued_effects(op)
    return effects is not None and not effects.allocates
