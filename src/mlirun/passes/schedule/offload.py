"""Turning the host's parallel loops and linalg ops into launches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.calls import reached_functions
from mlirun.analysis.effects import effects_within
from mlirun.builders import launches
from mlirun.builders.blocks import copy_body, move_body
from mlirun.builders.emit import Size
from mlirun.builders.launches import Space
from mlirun.builders.nests import Range, as_parallel, for_nest, ranges_of
from mlirun.dialects.scf.trips import trips_between
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value, types_of
from mlirun.ir.effects import only_loads
from mlirun.ir.rewrite import Rewriter
from mlirun.passes.expand import arith
from mlirun.passes.expand.stages import expand_rare_ops
from mlirun.passes.schedule.coalescing import coalescing_order
from mlirun.passes.schedule.eligibility import (
    Eligibility,
    is_block_op,
    is_linalg_nest,
    is_parallel_work,
)
from mlirun.passes.schedule.reductions import fold_partials, free, reduce_on_device
from mlirun.targets.target import Target

_FEWEST_THREADS = 32  # Inner loops that are known to be shorter do not get a block to themselves.


def offload(module: Operation, target: Target, optimizes: bool, is_checked: bool) -> None:
    expand_rare_ops(module, ["affine"])
    Rewriter(module).run(arith.AFFINE)
    for forall in module.find("scf.forall"):
        as_parallel(Builder.before(forall), forall)
        forall.erase()
    eligibility = Eligibility(module)
    # A thread would take an inner loop's iterations in order, and so hide their races. Without gpu
    # ops there is no queue and no device memory, so the host may do the outer loop's work instead.
    keeps_nests = is_checked and not any(op.name.startswith("gpu.") for op in module.walk())
    hosts = []
    for function in reversed(eligibility.graph.callees_first()):
        if function not in eligibility.in_kernels:
            hosts.append(function)
            for op in function.walk("gpu.launch"):
                is_left = op.block and is_parallel_work(op) and not op.enclosing("gpu.launch")
                if is_left and not (keeps_nests and _has_inner_writers(op, eligibility)):
                    _offload(op, eligibility)
    ops = [op for function in hosts for op in function.walk("gpu.launch")]
    copies = [op for op in ops if op.name == "memref.copy" and eligibility.admits(op)]
    if (copies and not is_checked) or any(map(is_linalg_nest, ops)):
        _schedule(module, hosts, [] if is_checked else copies, eligibility, target, optimizes)


def _has_inner_writers(loop: Operation, eligibility: Eligibility) -> bool:
    """Whether, once collapsed, one of its threads would run a parallel loop that writes memory."""
    if loop.name != "scf.parallel" or any(map(is_block_op, loop.walk())):
        return False
    while _collapse(loop):
        pass
    code = [*loop.body.ops(), *reached_functions([loop], eligibility.graph.symbols)]
    inner = {each for op in code for each in op.find("scf.parallel")}
    if any(map(_is_long, shared := _thread_loops(loop))):
        inner.difference_update(shared)
    return any(x is None or x.writes for each in inner for _, x in effects_within(each))


def _schedule(
    module: Operation,
    hosts: list[Operation],
    copies: list[Operation],
    eligibility: Eligibility,
    target: Target,
    optimizes: bool,
) -> None:
    from mlirun.passes.schedule.copies import as_linalg
    from mlirun.passes.schedule.linalg import Scheduler

    aliases = Aliases(module)
    as_linalg(copies, aliases, module, target)
    ops = (op for function in hosts for op in function.walk("gpu.launch"))
    scheduler = Scheduler(aliases, target, optimizes)
    scheduler.run([op for op in ops if is_linalg_nest(op) and _suits_a_kernel(op, eligibility)])
    for op in scheduler.left:
        _one_thread_each_output(op)


def _suits_a_kernel(op: Operation, eligibility: Eligibility) -> bool:
    return eligibility.admits(op) and not _is_ordered(op)


def _offload(op: Operation, eligibility: Eligibility) -> None:
    if op.name != "scf.parallel":
        if _suits_a_kernel(op, eligibility):
            eligibility.note_kernel(op)
        return
    if not eligibility.admits(op, as_block=True):
        return
    needs_blocks = any(map(is_block_op, op.walk()))
    for inner in _block_level(op.body):
        if inner.name.startswith("linalg.") and not _is_ordered(inner):
            _as_loops(inner)
    while not needs_blocks and _collapse(op):
        pass
    inner_loops = _thread_loops(op)
    if needs_blocks and not inner_loops:
        return
    eligibility.note_kernel(op)
    if needs_blocks or any(map(_is_long, inner_loops)):
        _one_block_each(op, inner_loops)
    else:
        _one_thread_each(op)


def _is_ordered(op: Operation) -> bool:
    from mlirun.passes.expand.linalg import is_ordered

    return is_ordered(op)


def _as_loops(op: Operation) -> Operation | None:
    from mlirun.passes.expand.linalg import to_parallel_loops

    loop = to_parallel_loops(Builder.before(op), op)
    op.erase()
    return loop


def _one_thread_each_output(op: Operation) -> None:
    """For a linalg op that writes one element from several points of its outputs' own loops."""
    from mlirun.passes.expand.linalg import Structured

    b = Builder.before(op)
    if not Structured(b, op).parallel:
        body = launches.launch(b, (), ()).body
        body.insert(op, body.first)
    if loop := _as_loops(op):
        _one_thread_each(loop)


def _collapse(outer: Operation) -> bool:
    """Merge a loop with the only one inside it, if that one's bounds are the same each time."""
    inner = outer.body.terminator.previous
    if inner is None or inner.name != "scf.parallel" or outer.results or inner.results:
        return False
    before = outer.body.ops()[:-2]
    if not all(op.has("pure") for op in before):
        return False
    for op in before:
        if not any(map(outer.defines, op.operands)):
            Builder.before(outer).insert(op)
    if any(map(outer.defines, inner.operands)):
        return False
    for group in ("lower", "upper", "step"):
        outer.set_group(group, outer.group(group) + inner.group(group))
    counters = [outer.body.add_argument(value.type) for value in inner.body.args]
    move_body(Builder.before(inner), inner.body, counters)
    inner.erase()
    return True


def _block_level(block: Block) -> list[Operation]:
    """The ops of a loop's body, and of the sequential control flow in it."""
    ops = block.ops()
    for op in ops:
        if op.name in ("scf.for", "scf.if"):
            ops += [x for region in op.regions for inner in region.blocks for x in inner.ops()]
    return ops


def _thread_loops(outer: Operation) -> list[Operation]:
    """The inner parallel loops, if all threads of a block may run whatever is around them."""
    loops = []
    for op in _block_level(outer.body):
        if op.name == "scf.parallel" and not op.results:
            if any(map(is_block_op, op.walk())):
                return []
            loops.append(op)
        elif not (
            op.name in ("scf.for", "scf.if", "scf.yield", "scf.reduce")
            or op.has("pure")
            or only_loads(op)
            or is_block_op(op)
        ):
            return []
    return [] if outer.results else loops


def _is_long(loop: Operation) -> bool:
    trips = [trips_between(*each) for each in ranges_of(loop)]
    return None in trips or prod(each or 0 for each in trips) >= _FEWEST_THREADS


def _space(b: Builder, loop: Operation) -> Space:
    return Space(b, ranges_of(loop), coalescing_order(loop))


def _launch_each(
    b: Builder, count: Size, visit: Callable[[Value], object], per_block: int = launches.BLOCK
) -> None:
    launches.describe(launches.launch_each(b, count, visit, per_block), ["parallel"])


def _one_block_each(outer: Operation, inner_loops: list[Operation]) -> None:
    for op in _block_level(outer.body):
        is_last = op.next is outer.body.terminator
        if (op.name == "scf.parallel" or only_loads(op)) and not is_last:
            Builder.after(op).op("gpu.barrier")
    for loop in inner_loops:
        _share_among_threads(loop)
    b = Builder.before(outer)
    space = _space(b, outer)
    _launch_each(b, space.count, lambda at: move_body(b, outer.body, space.counters(at)), 1)
    outer.erase()


def _share_among_threads(loop: Operation) -> None:
    b = Builder.before(loop)
    space = _space(b, loop)
    mine = Range(b("gpu.thread_id", dimension="x"), space.count, launches.BLOCK)
    for_nest(b, [mine], lambda at, _: move_body(b, loop.body, space.counters(at[0])))
    loop.erase()


def _one_thread_each(loop: Operation) -> None:
    b = Builder.before(loop)
    if not loop.results:
        space = _space(b, loop)
        _launch_each(b, space.count, lambda at: move_body(b, loop.body, space.counters(at)))
        loop.erase()
        return
    space = Space(b, ranges_of(loop), range(len(loop.body.args)))
    combiners = [region.blocks[0] for region in loop.body.terminator.regions]

    def terms(number: Value) -> list[Value]:
        return copy_body(b, loop.body, space.counters(number))

    def combine(totals: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        triples = zip(combiners, totals, values, strict=True)
        return [copy_body(b, block, pair)[0] for block, *pair in triples]

    buffers, count = reduce_on_device(b, space.count, types_of(loop.results), terms, combine)
    totals = fold_partials(b, buffers, count, combine, loop.group("inits"))
    free(b, buffers)
    loop.replace_with(totals)
