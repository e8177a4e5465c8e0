"""Inlining functions on tensors, since nothing fuses across a call."""

from __future__ import annotations

from collections import Counter

from mlirun.ir.core import Operation
from mlirun.ir.symbols import is_private
from mlirun.ir.types import is_tensor
from mlirun.passes.simplify.cleanup import keep_only_reachable
from mlirun.passes.simplify.inline import Inliner, inline_call

_SMALL = 400  # Ops. A larger function is inlined only if it has one call.


def inline_tensor_functions(module: Operation) -> None:
    graph = Inliner(module)
    counts = Counter(callee for calls in graph.calls.values() for _, callee in calls)
    recursive, inlined = graph.recursive(), set[Operation]()
    for function in graph.callees_first():
        for call, callee in graph.calls[function]:
            is_plain = (
                callee not in recursive and not callee["no_inline"] and _is_on_tensors(callee)
            )
            if is_plain and (counts[callee] == 1 or len(callee.walk()) <= _SMALL):
                inline_call(call, callee)
                inlined.add(callee)
    unneeded = {each for each in inlined if is_private(each)}
    if unneeded:
        keep_only_reachable(module, [each for each in module.body.ops() if each not in unneeded])


def _is_on_tensors(function: Operation) -> bool:
    """Its stack would last as long as its caller's."""
    type, ops = function["function_type"], function.walk()
    is_simple = not any(op.successors or op.name.endswith(".alloca") for op in ops)
    return is_simple and any(map(is_tensor, type.results)) and any(map(is_tensor, type.inputs))
