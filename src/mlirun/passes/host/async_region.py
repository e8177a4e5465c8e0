"""Turning blocking gpu ops into chains of asynchronous ones."""

from __future__ import annotations

from mlirun.dialects.gpu.attributes import TOKEN
from mlirun.dialects.gpu.host import queued_effects, token_of
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value
from mlirun.passes.manager.base import Context, Pass


class AsyncRegion(Pass):
    """Chain blocking gpu ops with tokens, and wait only before the host's next effect."""

    name = "gpu-async-region"

    def run(self, op: Operation, context: Context) -> None:
        for holder in op.walk("gpu.module"):
            for region in holder.regions:
                for block in region.blocks:
                    _chain(block)


def _can_be_queued(op: Operation) -> bool:
    if queued_effects(op) is None or token_of(op):
        return False
    has_stream = op.name == "gpu.launch_func" and op.group("stream")
    # Upstream's lowering has no asynchronous form of a shared allocation.
    return not has_stream and not op.props.get("hostShared")


def _chain(block: Block) -> None:
    last: list[Value] = []  # The token of the work that nothing has waited for yet.
    for op in block.ops():
        if _can_be_queued(op):
            # Upstream's lowering wants exactly one dependency on each op.
            if op.group("after") or not last:
                last = [Builder.before(op)("gpu.wait", op.group("after") + last, to=TOKEN)]
            op.set_group("after", last)
            op.results.append(Value(TOKEN, op))
            last = op.results[-1:]
        elif last and op.name == "gpu.wait" and op.operands and not op.results:
            op.set_group("after", op.operands + last)
            last = []
        elif last and (op.has("terminator") or not op.has("pure")):
            Builder.before(op).op("gpu.wait", last, to=())
            last = []
