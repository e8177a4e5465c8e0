"""Loops that may wait for another thread: those without a count, if they read memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce

from mlirun.analysis.calls import CallGraph, reached_functions
from mlirun.builders import emit
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.cfg import components, edges, reverse_postorder, set_edges
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.effects import effects_of
from mlirun.ir.interfaces import selected
from mlirun.passes.emulate.pauses import ask, pause
from mlirun.targets.cpu import POLLS_GLOBAL, STUCK
from mlirun.targets.cpu.checking import Awaited


def pause_in_polling_loops(module: Operation, checks: bool) -> None:
    graph = CallGraph(module)
    # Only a kernel can pause, and these functions cannot become part of one.
    roots = graph.recursive() | graph.taken
    apart = roots.union(reached_functions(roots, graph.symbols))
    for function in module.find("gpu.func", "func.func"):
        for op in () if function in apart else function.walk():
            if op.name == "scf.while" and (flags := _flags(op.walk())) is not None:
                end = op.regions[1].blocks[0].terminator
                b = Builder.before(end)
                b.loc = op.loc
                _poll(b, checks, flags, op.regions[0].blocks[0].args, end.operands)
            for region in op.regions:
                _pause_on_back_edges(region, checks)


def _flags(ops: Sequence[Operation]) -> int | None:
    """Those for the pauses of a loop with these ops. None if it sees no other thread's work."""
    read = [x for op in ops if (does := effects_of(op)) for x in selected(op, does.reads)]
    if any(op.name.startswith("func.call") for op in ops):
        return POLLS_GLOBAL
    if not read and all(op.name != "nvgpu.mbarrier.test.wait" for op in ops):
        return None
    return 0 if all(is_workgroup(each.type) for each in read) else POLLS_GLOBAL


def _loops(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    for head, *rest in components(blocks):
        if rest or head in head.terminator.successors:
            yield [head, *rest]
            yield from _loops(rest)


def _pause_on_back_edges(region: Region, checks: bool) -> None:
    for loop in list(_loops(reverse_postorder(region.blocks[:1]))) if region.blocks[1:] else ():
        flags = _flags([op for block in loop for outer in block.ops() for op in outer.walk()])
        for branch in (block.terminator for block in loop):
            if flags is not None and loop[0] in branch.successors:
                detour = partial(_through_poll, branch, checks, flags)
                set_edges(branch, [detour(*x) if x[0] is loop[0] else x for x in edges(branch)])


def _through_poll(
    branch: Operation, checks: bool, flags: int, head: Block, values: list[Value]
) -> tuple[Block, list[Value]]:
    assert head.region is not None
    b = Builder(branch.loc, Block())
    head.region.insert([b.block])
    _poll(b, checks, flags, head.args, values)
    b.op("cf.br", values, successors=[head])
    return b.block, []


def _poll(b: Builder, checks: bool, flags: int, old: list[Value], new: list[Value]) -> None:
    """Only the checker sees whether memory changes, so only it can tell a loop that is stuck."""
    if not checks:
        pause(b, checks, 0, Awaited.LOOP)
        return
    tests = (_is_same(b, *pair) for pair in zip(old, new, strict=True))
    repeats = reduce(partial(emit.arith, b, "andi"), tests, emit.constant(b, 1, t.i1))
    verdict = ask(b, "poll", repeats)
    all_flags = emit.arith(b, "ori", emit.arith(b, "andi", verdict, STUCK), flags)
    emit.if_(
        b, emit.compare(b, "ne", verdict, 0), lambda: pause(b, checks, all_flags, Awaited.LOOP)
    )


def _is_same(b: Builder, old: Value, new: Value) -> Value:
    if old is new or old.type not in (t.i1, t.i8, t.i16, t.i32, t.i64, t.index, t.f32, t.f64):
        return emit.constant(b, old is new, t.i1)
    return emit.compare(b, "eq", emit.bits_of(b, old), emit.bits_of(b, new))
