"""Loops that may wait for another thread: those without a count, if they read memory."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from mlirun.analysis.atomics import sees_atomically
from mlirun.analysis.calls import CallGraph, defined_callee, reached_functions
from mlirun.builders import emit
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.cfg import Edge, components, edges, reverse_postorder, set_edges
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import effects_of
from mlirun.ir.folding import known_integer
from mlirun.ir.interfaces import selected
from mlirun.passes.emulate.pauses import ask, pause
from mlirun.targets.cpu import MAY_SPIN, POLLS_GLOBAL, STUCK
from mlirun.targets.cpu.checking import Awaited


class _Loop(NamedTuple):
    flags: int  # For its pauses.
    is_all_seen: bool  # Nothing in it has a state that the checker cannot see.


class Polls:
    """Without `counts_plain_loads`, only a loop with an atomic pauses, and others stay fast."""

    def __init__(self, module: Operation, checks: bool, counts_plain_loads: bool) -> None:
        self.module, self.graph = module, CallGraph(module)
        self.checks, self.counts_plain_loads = checks, counts_plain_loads

    def add_pauses(self) -> None:
        apart = self._cannot_pause()
        for function in self.module.find("gpu.func", "func.func"):
            for op in () if function in apart else function.walk():
                if op.name == "scf.while" and (loop := self._polling([op])):
                    end = op.regions[1].blocks[0].terminator
                    b = Builder(op.loc, op.regions[1].blocks[0], end)
                    self._poll(b, loop, op.regions[0].blocks[0].args, end.operands)
                for region in (each for each in op.regions if each.blocks[1:]):
                    for blocks in list(_loops(reverse_postorder(region.blocks[:1]))):
                        self._pause_on_back_edges(blocks)

    def _within(self, roots: Collection[Operation]) -> list[Operation]:
        """With all that they hold or call."""
        code = *roots, *reached_functions(roots, self.graph.symbols)
        return [op for each in code for op in each.walk()]

    def _cannot_pause(self) -> set[Operation]:
        """A pause must become part of its kernel, whose stack must have a fixed size."""
        roots = self.graph.recursive() | self.graph.taken
        for kernel in self.module.find("gpu.func"):
            if any(map(self._is_dynamic_alloca, self._within([kernel]))):
                roots.add(kernel)
        return roots.union(reached_functions(roots, self.graph.symbols))

    def _is_dynamic_alloca(self, op: Operation) -> bool:
        if op.name == "memref.alloca":  # The checker has its own memory for those.
            return bool(op.operands) and not self.checks
        return op.name == "llvm.alloca" and known_integer(op.operands[0]) is None

    def _polling(self, body: Collection[Operation]) -> _Loop | None:
        """None for a loop that cannot see another thread's work."""
        ops = self._within(body)
        if not self.counts_plain_loads and not any(map(sees_atomically, ops)):
            return None
        read = [x for op in ops if (does := effects_of(op)) for x in selected(op, does.reads)]
        if not read and all(op.name != "nvgpu.mbarrier.test.wait" for op in ops):
            return None
        flags = 0 if all(is_workgroup(each.type) for each in read) else POLLS_GLOBAL
        return _Loop(flags, not any(map(self._is_unchecked, ops)))

    def _is_unchecked(self, op: Operation) -> bool:
        if op.name.startswith("func.call"):
            return defined_callee(op, self.graph.symbols) is None
        return op.name.startswith("llvm.") and not op.has("pure")

    def _pause_on_back_edges(self, blocks: list[Block]) -> None:
        head, loop = blocks[0], self._polling([op for block in blocks for op in block.ops()])
        if loop is None:
            return

        def detour(branch: Operation, values: list[Value]) -> Edge:
            assert head.region is not None
            b = Builder(branch.loc, Block())
            head.region.insert([b.block])
            self._poll(b, loop, head.args, values)
            b.op("cf.br", values, successors=[head])
            return b.block, []

        for end in (block.terminator for block in blocks if head in block.terminator.successors):
            set_edges(end, [detour(end, x[1]) if x[0] is head else x for x in edges(end)])

    def _poll(self, b: Builder, loop: _Loop, old: list[Value], new: list[Value]) -> None:
        """Only the checker sees whether memory changes, so only it can tell a stuck loop."""
        if not self.checks:
            b.op("mlirun.pause", emit.constant(b, loop.flags), attrs={MAY_SPIN: UNIT})
            return
        tests = (_is_same(b, *pair) for pair in zip(old, new, strict=True))
        may_repeat = emit.constant(b, loop.is_all_seen, t.i1)
        verdict = ask(b, "poll", emit.all_of(b, chain([may_repeat], tests)))
        flags = emit.arith(b, "ori", emit.arith(b, "andi", verdict, STUCK), loop.flags)
        emit.if_(b, emit.compare(b, "ne", verdict, 0), lambda: pause(b, True, flags, Awaited.LOOP))


def _loops(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    for head, *rest in components(blocks):
        if rest or head in head.terminator.successors:
            yield [head, *rest]
            yield from _loops(rest)


def _is_same(b: Builder, old: Value, new: Value) -> Value:
    if old is new or old.type not in (t.i1, t.i8, t.i16, t.i32, t.i64, t.index, t.f32, t.f64):
        return emit.constant(b, old is new, t.i1)
    return emit.compare(b, "eq", emit.bits_of(b, old), emit.bits_of(b, new))
