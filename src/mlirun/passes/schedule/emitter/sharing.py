"""Combining the states of the threads, or of the blocks, that share a reduction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter import memory, vectors
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.folds import Folds
from mlirun.passes.schedule.emitter.memory import Place
from mlirun.passes.schedule.emitter.spaces import Point
from mlirun.passes.schedule.nests.model import (
    Access,
    Choosing,
    Combining,
    Nest,
    Reduction,
    dense_strides,
)
from mlirun.passes.schedule.nests.sizes import Size, clamped, highest, most
from mlirun.passes.schedule.plans.model import Sweep


def across_threads(folds: Folds, state: Values, plan: Sweep, thread: Size) -> Values:
    """All threads of a reduction get the same result."""
    code, lanes = folds.code, plan.lanes
    if not plan.along_inner:
        side = plan.threads // lanes
        return _through_memory(folds, state, plan.threads, thread, thread % side, lanes, side)
    size = code.target.subgroup_size if code.target.kind != "opencl" else 1
    size = min(size, plan.threads)
    state = across_neighbours(folds, state, lanes, size)
    if highest(lanes) <= size:
        return state
    group, groups = thread // size, most(lanes // size, 1)
    first, slots = group - group % groups, plan.threads // size
    is_writer = code.equal(thread % size, 0)

    def exchange() -> Values:
        return _through_memory(folds, state, slots, group, first, groups, 1, is_writer)

    # PoCL mistakes barriers under a condition, and all threads of OpenCL go this way.
    return code.when(size == 1 or code.less(size, lanes), exchange, lambda: state)


def across_neighbours(folds: Folds, state: Values, lanes: Size, size: int) -> Values:
    """Among so many threads, as far as they are in one subgroup of this size."""
    code = folds.code
    for distance in (1 << at for at in range(min(size, highest(lanes)).bit_length() - 1)):
        words = code.constant(distance, t.i32), code.constant(size, t.i32)
        both = folds.combine(state, [_shuffled(code, each, *words) for each in state])
        counts = code.less(distance, lanes)
        pairs = zip(both, state, strict=True)
        state = (
            [emit.select(code, counts, *x) for x in pairs] if isinstance(counts, Value) else both
        )
    return state


def _shuffled(code: Code, value: Value, distance: Value, width: Value) -> Value:
    word = value if t.is_float_like(value.type) else emit.resize(code, value, _word(value))
    moved = code("gpu.shuffle", word, distance, width, mode="xor")
    return moved if word is value else emit.resize(code, moved, value.type)


def _word(value: Value) -> t.IntegerType:
    return t.i32 if t.bit_width(value.type) <= 32 else t.i64


def _through_memory(
    folds: Folds,
    state: Values,
    slots: int,
    mine: Size,
    first: Size,
    count: Size,
    step: Size,
    is_writer: Value | bool = True,
) -> Values:
    """Write to one slot, and combine `count` of them."""
    code, width = folds.code, vectors.width_of(state[0])
    buffers = [code.shared(slots * width, t.scalar_of(each.type)) for each in state]

    def offer() -> None:
        for value, buffer in zip(state, buffers, strict=True):
            memory.write(code, value, buffer, mine * width)

    def read(at: Size) -> Values:
        return [memory.read(code, each, (first + at * step) * width, width) for each in buffers]

    code.when(is_writer, offer)
    code.barrier()
    return code.loop(1, count, lambda at, sums: folds.combine(sums, read(at)), read(0))


class Partials:
    """The states of the blocks that share reductions, which a second launch combines.

    The number of parts may turn out to be 1. Then the first launch does it all.
    """

    def __init__(self, code: Code, nest: Nest, parts: Size) -> None:
        self.code, self.nest, self.parts = code, nest, parts
        self.axis, self.sizes = len(nest.sizes), [*nest.sizes, parts]
        self.states: dict[Reduction, list[Access]] = {}
        strides = dense_strides([self.axis, *nest.parallel], self.sizes)
        count = nest.count(nest.parallel) * parts * clamped(parts - 1, 0, 1)
        for reduction in nest.reductions if parts != 1 else ():
            kept = [reduction.term] if isinstance(reduction, Combining) else reduction.terms
            buffers = (code.scratch(count, value.type) for value in kept)
            self.states[reduction] = [Access(x, 0, strides, is_aligned=True) for x in buffers]

    @property
    def _accesses(self) -> Sequence[Access]:
        return [access for each in self.states.values() for access in each]

    def finish(self, folds: Folds, states: Sequence[tuple[Values, Point]], part: Size) -> None:
        def finish() -> None:
            starts = [x for fold in folds.each for x in fold.reduction.starts]
            wanted = [*starts, *(value for _, value in self.nest.writes)]
            folds.values.preload(wanted, [point for _, point in states])
            for state, point in states:
                folds.finish(state, point)
                folds.values.store(self.nest.writes, point)

        def hand_on() -> None:
            for state, point in states:
                for access, value in zip(self._accesses, state, strict=True):
                    Place(self.code, access, point | Point({self.axis: part})).store(value)

        self.code.when(self.code.equal(self.parts, 1), finish, hand_on)

    def gather(self, schedule: Callable[[Nest], None]) -> None:
        if not self.states:
            return
        replaced: dict[Reduction, Reduction] = {}
        for reduction, accesses in self.states.items():
            first, *rest = map(self.nest.body.read, accesses)
            if isinstance(reduction, Combining):
                replaced[reduction] = replace(reduction, term=first, factors=None)
            elif isinstance(reduction, Choosing):
                replaced[reduction] = replace(reduction, key=first, position=rest[0])
        second = replace(
            self.nest, sizes=self.sizes, inner=[self.axis], replaced=replaced, role="combine"
        )
        self.code.when(self.code.less(1, self.parts), lambda: schedule(second))
        for access in self._accesses:
            assert access.memref is not None
            self.code.free(access.memref)
