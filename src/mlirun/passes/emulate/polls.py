"""Loops that may wait for another thread: those without a count, if they read memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from mlirun.analysis.atomics import sees_atomically
from mlirun.analysis.calls import CallGraph, reached_functions
from mlirun.builders import emit
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.cfg import Edge, components, edges, reverse_postorder, set_edges
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import effects_of
from mlirun.ir.interfaces import selected
from mlirun.passes.emulate.pauses import ask, give_way, pause
from mlirun.targets.cpu import POLLS_GLOBAL, STUCK
from mlirun.targets.cpu.checking import Awaited


@dataclass(frozen=True)
class Polls:
    checks: bool
    counts_plain_loads: bool  # Else only a loop with an atomic pauses, and others stay fast.

    def add_pauses(self, module: Operation) -> None:
        graph = CallGraph(module)
        # Only a kernel can pause, and these functions cannot become part of one.
        roots = graph.recursive() | graph.taken
        apart = roots.union(reached_functions(roots, graph.symbols))
        for function in module.find("gpu.func", "func.func"):
            for op in () if function in apart else function.walk():
                if op.name == "scf.while" and (flags := self._flags([op], graph)) is not None:
                    end = op.regions[1].blocks[0].terminator
                    b = Builder(op.loc, op.regions[1].blocks[0], end)
                    self._poll(b, flags, op.regions[0].blocks[0].args, end.operands)
                for region in (each for each in op.regions if each.blocks[1:]):
                    for loop in list(_loops(reverse_postorder(region.blocks[:1]))):
                        self._pause_on_back_edges(loop, graph)

    def _flags(self, body: Sequence[Operation], graph: CallGraph) -> int | None:
        """Those for the pauses of a loop. None if it cannot see another thread's work."""
        ops = [x for each in (*body, *reached_functions(body, graph.symbols)) for x in each.walk()]
        if not self.counts_plain_loads and not any(map(sees_atomically, ops)):
            return None
        read = [x for op in ops if (does := effects_of(op)) for x in selected(op, does.reads)]
        if not read and all(op.name != "nvgpu.mbarrier.test.wait" for op in ops):
            return None
        return 0 if all(is_workgroup(each.type) for each in read) else POLLS_GLOBAL

    def _pause_on_back_edges(self, loop: list[Block], graph: CallGraph) -> None:
        head, flags = loop[0], self._flags([op for block in loop for op in block.ops()], graph)
        if flags is None:
            return

        def detour(branch: Operation, values: list[Value]) -> Edge:
            assert head.region is not None
            b = Builder(branch.loc, Block())
            head.region.insert([b.block])
            self._poll(b, flags, head.args, values)
            b.op("cf.br", values, successors=[head])
            return b.block, []

        for end in (block.terminator for block in loop if head in block.terminator.successors):
            set_edges(end, [detour(end, x[1]) if x[0] is head else x for x in edges(end)])

    def _poll(self, b: Builder, flags: int, old: list[Value], new: list[Value]) -> None:
        """Only the checker sees whether memory changes, so only it can tell a stuck loop."""
        if not self.checks:
            give_way(b, self.checks)
            return
        tests = (_is_same(b, *pair) for pair in zip(old, new, strict=True))
        repeats = reduce(partial(emit.arith, b, "andi"), tests, emit.constant(b, 1, t.i1))
        verdict = ask(b, "poll", repeats)
        both = emit.arith(b, "ori", emit.arith(b, "andi", verdict, STUCK), flags)
        emit.if_(b, emit.compare(b, "ne", verdict, 0), lambda: pause(b, True, both, Awaited.LOOP))


def _loops(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    for head, *rest in components(blocks):
        if rest or head in head.terminator.successors:
            yield [head, *rest]
            yield from _loops(rest)


def _is_same(b: Builder, old: Value, new: Value) -> Value:
    if old is new or old.type not in (t.i1, t.i8, t.i16, t.i32, t.i64, t.index, t.f32, t.f64):
        return emit.constant(b, old is new, t.i1)
    return emit.compare(b, "eq", emit.bits_of(b, old), emit.bits_of(b, new))
