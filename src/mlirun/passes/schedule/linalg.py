"""Turning the host's linalg ops into launches, by way of nests and plans."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.constants import ConstantWork, written_within
from mlirun.builders import launches
from mlirun.dialects.linalg.descriptions import described, words_for
from mlirun.dialects.linalg.watched import WATCHED
from mlirun.dialects.memref.patterns import MAY_FAIL
from mlirun.dialects.mlirun import OPS
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import behind_views
from mlirun.ir.structure import Structure
from mlirun.passes.expand.maths.for_lanes import write_out_functions
from mlirun.passes.schedule.emitter.code import Code
from mlirun.passes.schedule.emitter.emit import Planner, emit_nest
from mlirun.passes.schedule.nests.attention import attention_of
from mlirun.passes.schedule.nests.groups import Work, alone, find_work
from mlirun.passes.schedule.nests.jobs import Job, attentions, in_order, side_by_side
from mlirun.passes.schedule.nests.model import Body
from mlirun.passes.schedule.nests.operands import Loops
from mlirun.passes.schedule.nests.overlap import Sharing, are_harmless
from mlirun.passes.schedule.plans import attention, choice
from mlirun.passes.schedule.templates import Templates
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
        self.optimizes = optimizes
        self._constants: set[Value] = set()
        self._bodies: list[Body] = []
        self.left: list[Operation] = []  # The ops that are no nests. Their operands lie apart.

    def run(self, ops: Sequence[Operation]) -> None:
        """The ops that every device could run."""
        for op in ops:
            op.attrs[OPS] = described(words_for(op))
            if self.optimizes and self.target.kind == "cpu":
                write_out_functions(op, self.target)
        loops = {op: Loops(op) for op in ops}
        nests = {op: each for op, each in loops.items() if each.is_nest}
        jobs = [Job([alone(each, self.sharing)]) for each in loops.values() if not each.is_nest]
        for block in filter(None, dict.fromkeys(op.block for op in nests)):
            jobs += self._jobs_in(block, nests)
        structures = [job.structure(self._constants) if self.optimizes else None for job in jobs]
        templates = Templates(filter(None, structures))
        for job, structure in zip(jobs, structures, strict=True):
            self._replace(job, structure, templates)

    def _jobs_in(self, block: Block, nests: Mapping[Operation, Loops]) -> list[Job]:
        jobs = in_order(block, find_work(block, nests.get, self.sharing, self.strategy.fuses))
        if not self.strategy.fuses:
            return jobs

        def written_by(op: Operation) -> list[Value] | None:
            return written_within(op) if op in nests or OPS in op.attrs else None

        constant = ConstantWork(block, written_by)
        self._constants |= constant.buffers
        if self.target.kind == "cuda":
            jobs = attentions(jobs, self.sharing, partial(attention.plan, target=self.target))
        return jobs if self.target.kind == "cpu" else side_by_side(jobs, self.sharing, constant.ops)

    def _replace(self, job: Job, structure: Structure | None, templates: Templates) -> None:
        ops, code = job.ops, Code(job.ops[-1], self.target, self._constants)

        def emit() -> None:
            if job.kind == "attention":
                self._emit_attention(code, job)
                return
            with code.side_by_side() if len(job.works) > 1 else nullcontext():
                for work in job.works:
                    self._emit(code, work, self.strategy.planner)
            while self._bodies:
                self._bodies.pop().discard()

        templates.emit(structure, ops[-1], emit)
        if any(WATCHED in op.attrs for op in ops):
            from mlirun.passes.schedule.watching import watch_job

            watch_job(code, job)
        for free in job.frees:
            code.insert(free)
        for op in ops:
            op.erase()
        for buffer in (x for work in job.works if not work.pairs for x in work.unread):
            alloc = behind_views(buffer).op
            assert alloc is not None
            alloc.attrs.pop(MAY_FAIL, None)

    def _emit_attention(self, code: Code, job: Job) -> None:
        from mlirun.passes.schedule.emitter.attention import launch_attention

        found = attention_of(job.works)
        plan = found and attention.plan(found, self.target)
        assert found and plan
        launch_attention(code, found, plan)
        found.discard()

    def _emit(self, code: Code, work: Work, planner: Planner) -> None:
        group, last = work.group, work.group.ops[-1]

        def planned() -> None:
            if not group.members[0].loops.is_nest:
                self.left.append(code.copy(last, {}))
                return
            nest = group.nest(work.unread)
            code.loc = nest.loc
            emit_nest(code, planner, nest)
            self._bodies.append(nest.body)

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
