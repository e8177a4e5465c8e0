"""How long a buffer on the stack is needed."""

from __future__ import annotations

from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import effects_of, memory_holders
from mlirun.ir.interfaces import selected


def stack_scope(op: Operation) -> Operation:
    """The op at whose end that which `op` puts on the stack is freed."""
    return next(x for x in op.ancestors() if x.has("allocation_scope") or x.has("function"))


def may_outlive_iteration(memref: Value) -> bool:
    """Whether it may be in use when its op runs again. A callee must not keep a stack buffer."""
    pending = [memref]
    while pending:
        value = pending.pop()
        for user in value.users:
            effects, results = effects_of(user), memory_holders(user.results)
            if effects and value in selected(user, effects.views):
                pending += results
            elif (
                user.has("terminator")
                or results
                or (effects and (effects.runs_tasks or value in selected(user, effects.keeps)))
            ):
                return True
    return False
