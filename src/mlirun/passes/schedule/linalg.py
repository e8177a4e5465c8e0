"""Turning the host's linalg ops into launches, by way of nests and plans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from mlirun.analysis.aliases import Aliases
from mlirun.builders import launches
from mlirun.dialects.memref.patterns import MAY_FAIL
from mlirun.ir.core import Operation
from mlirun.ir.effects import behind_views
from mlirun.passes.expand.maths.for_lanes import write_out_functions
from mlirun.passes.schedule.emitter.code import Code
from mlirun.passes.schedule.emitter.emit import Planner, emit_nest
from mlirun.passes.schedule.nests.groups import Work, alone, find_work
from mlirun.passes.schedule.nests.operands import Loops
from mlirun.passes.schedule.nests.overlap import Sharing, are_harmless
from mlirun.passes.schedule.plans import choice
from mlirun.targets.target import Target


@dataclass(frozen=True)
class Strategy:
    planner: Planner
    fuses: bool


def strategy_for(optimizes: bool) -> Strategy:
    return Strategy(choice.fastest, True) if optimizes else Strategy(choice.literal, False)


class Scheduler:
    def __init__(self, aliases: Aliases, target: Target, optimizes: bool) -> None:
        self.sharing, self.target = Sharing(aliases), target
        self.strategy = strategy_for(optimizes)
        self.writes_out_functions = optimizes and target.kind == "cpu"
        self.left: list[Operation] = []  # The ops that are no nests. Their operands lie apart.

    def run(self, ops: Sequence[Operation]) -> None:
        """The ops that every device could run."""
        for op in ops if self.writes_out_functions else ():
            write_out_functions(op, self.target)
        loops = {op: Loops(op) for op in ops}
        nests = {op: each for op, each in loops.items() if each.is_nest}
        blocks = filter(None, dict.fromkeys(op.block for op in nests))
        found = [
            x for b in blocks for x in find_work(b, nests.get, self.sharing, self.strategy.fuses)
        ]
        others = [alone(each, self.sharing) for each in loops.values() if not each.is_nest]
        for work in found + others:
            self._replace(work)

    def _replace(self, work: Work) -> None:
        ops, code = work.group.ops, Code(work.group.ops[-1], self.target)
        self._emit(code, work, self.strategy.planner)
        for free in work.frees:
            code.insert(free)
        for op in ops:
            op.erase()
        for buffer in work.unread if not work.pairs else ():
            alloc = behind_views(buffer).op
            assert alloc is not None
            alloc.attrs.pop(MAY_FAIL, None)

    def _emit(self, code: Code, work: Work, planner: Planner) -> None:
        group, last = work.group, work.group.ops[-1]

        def planned() -> None:
            if not group.members[0].loops.is_nest:
                self.left.append(code.copy(last, {}))
                return
            nest = group.nest(work.unread)
            code.loc = nest.loc
            emit_nest(code, planner, nest)
            nest.body.discard()

        def one_by_one() -> None:
            for op in group.ops:
                self._emit(code, alone(Loops(op), self.sharing), choice.literal)

        # A product in one thread would take hours, where each of its ops may be free of overlap.
        is_costly = work.has_crossing_pairs and not group.has_rows
        is_safe = are_harmless(code, last, work.pairs) if work.pairs else True
        code.when(
            is_safe, planned, one_by_one if is_costly else partial(_in_order, code, group.ops)
        )


def _in_order(code: Code, ops: Sequence[Operation]) -> None:
    """They become loops in one thread, which keeps their data where it is."""
    block = code.block if code.is_cpu else launches.launch(code, (), ()).body
    anchor = code.anchor if code.is_cpu else block.first
    for op in ops:
        block.insert(op.clone({}), anchor)
