"""Telling the checker where the iterations of the host's parallel loops begin."""

from __future__ import annotations

from mlirun.analysis.calls import reached_functions
from mlirun.builders.nests import ranges_of
from mlirun.dialects.mlirun import ITERATION
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, types_of
from mlirun.passes.check.accesses import ATOMICS
from mlirun.passes.check.instrumenter import Instrumenter
from mlirun.passes.expand.large_vectors import FOR_LLVM
from mlirun.passes.manager.base import Context, Pass
from mlirun.targets.cpu.checking import HANDS_OVER, PREFIX, Event


class CheckIterations(Pass):
    """Leave iterations unordered. By now, the loops that are left are all `scf.parallel`."""

    name = "mlirun-check-iterations"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        rw = Instrumenter(op)
        for loop in rw.ops():
            # A large vector would pass from one iteration to the next through memory.
            if loop.name == "scf.parallel" and not any(
                map(FOR_LLVM.is_large, types_of(loop.results))
            ):
                _instrument(rw, loop)


def _may_tell(op: Operation) -> bool:
    if op.name == "llvm.call":
        return op["callee"] in (None, PREFIX + "tell")
    return op.name in ("scf.parallel", "func.call_indirect") or op.name.startswith("mpi.")


def _instrument(rw: Instrumenter, loop: Operation) -> None:
    code = [*loop.body.ops(), *reached_functions([loop], rw.symbols)]
    has_events = any(_may_tell(op) for each in code for op in each.walk())
    hands_over = any(op.result.users for each in code for op in each.find(*ATOMICS))
    _give_own_stack(loop)
    rw.move_before(loop)
    ticket = rw.tell(Event.ENTER, *(bound for each in ranges_of(loop) for bound in each))
    with rw.at(loop.body, loop.body.first):
        if has_events:
            rw.tell(Event.ITERATE, ticket, *loop.body.args)
        else:
            rw.call_checker("start", 0, HANDS_OVER * hands_over, to=t.i64)
    rw.move_after(loop)
    rw.tell(Event.LEAVE, ticket)


def _give_own_stack(loop: Operation) -> None:
    """Else the next iteration would free what one has put on the stack."""
    *ops, end = loop.body.ops()
    body, b = Block(), Builder.before(end)
    for op in ops:
        body.insert(op)
    with b.at(body):
        b.op("memref.alloca_scope.return", end.operands)
    types, regions = types_of(end.operands), [Region([body])]
    scope = b.op("memref.alloca_scope", to=types, regions=regions, attrs={ITERATION: UNIT})
    end.set_operands(scope.results)
