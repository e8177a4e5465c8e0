"""Linalg ops that follow each other over the same axes, as one nest."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from mlirun.analysis.lanes import works_on_lanes
from mlirun.builders import emit
from mlirun.dialects.linalg.descriptions import words_for
from mlirun.dialects.mlirun import IS_INSIDE, LOAD_INSIDE
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import is_wholly_passive
from mlirun.passes.schedule.nests.model import (
    Access,
    Body,
    Nest,
    Reduction,
    dense_strides,
    overlaps,
)
from mlirun.passes.schedule.nests.operands import Linear, Loops, Operand, guards_along
from mlirun.passes.schedule.nests.reductions import without_order
from mlirun.passes.schedule.nests.sizes import Size, guess, highest, total

_MOST_OPS = 32
# Several sweeps along a row cannot be spread over blocks, so long rows must be many.
_LONG_ROW, _MANY_ROWS, _MANY_COLUMNS = 1 << 15, 16, 1 << 10


class Member(NamedTuple):
    loops: Loops
    axes: Mapping[int, int]  # For each loop.
    fills: Mapping[Value, Loops]  # The ops that have just filled its outputs, by buffer.


class Touch(NamedTuple):
    member: int
    operand: Operand
    place: Hashable
    is_write: bool


class Group:
    """Each op runs over all the axes, or over all but the reduced ones."""

    def __init__(self) -> None:
        self.members: list[Member] = []
        self.sizes: list[Size] = []
        self.inner: list[int] = []
        self.touches: list[Touch] = []
        self.has_rows = True  # Whether each reduction has an input with an element for each step.

    @property
    def ops(self) -> list[Operation]:
        return [x.op for member in self.members for x in (*member.fills.values(), member.loops)]

    def add(self, member: Member) -> None:
        loops, axes = member.loops, member.axes
        self.sizes += [size for loop, size in loops.sizes.items() if axes[loop] >= len(self.sizes)]
        if loops.reduced:
            self.inner = [axes[loop] for loop in loops.reduced]
            self.has_rows &= _has_rows(loops)
        self.touches += touches_of(member, len(self.members))
        self.members.append(member)

    def axes_for(self, loops: Loops) -> Mapping[int, int] | None:
        """The axis for each of an op's loops, if it can join."""
        if not self.members:
            return {loop: axis for axis, loop in enumerate(loops.sizes)}
        if len(self.members) == _MOST_OPS or not (
            loops.has_lanes and self.members[0].loops.has_lanes
        ):
            return None
        axes = self._matched(loops)
        if axes is None:
            return None
        old, covered = set(range(len(self.sizes))), set(axes.values())
        new = [loop for loop in loops.sizes if loop not in axes]
        axes.update((loop, axis) for axis, loop in enumerate(new, len(old)))
        reduced = [axes[loop] for loop in loops.reduced]
        if new:
            fits = new == loops.reduced and not self.inner and covered == old
        elif covered != old:
            fits = not reduced and bool(self.inner) and covered == old - set(self.inner)
        elif self.inner:
            is_alike = not reduced or (reduced == self.inner and _has_rows(loops))
            fits = is_alike and self._can_sweep_again()
        else:
            fits = not reduced or _has_rows(loops)
        return axes if fits and self._stays_in_step(Member(loops, axes, {})) else None

    def _matched(self, loops: Loops) -> dict[int, int] | None:
        """The loops and axes that index the same dimension of a buffer."""
        axes: dict[int, int] = {}
        pairs = [
            (touch, operand)
            for touch in sorted(self.touches, key=lambda touch: not touch.is_write)
            for operand in loops.used
            if operand.buffer is touch.operand.buffer
        ]
        for touch, operand in pairs:
            known = self.members[touch.member].axes
            for mine, theirs in zip(_spanning(operand), _spanning(touch.operand), strict=True):
                axis = None if theirs is None else known.get(theirs)
                is_free = mine not in axes and axis not in axes.values()
                if mine is not None and axis is not None and is_free and mine in loops.sizes:
                    axes[mine] = axis
        return axes if pairs else None

    def _can_sweep_again(self) -> bool:
        length = total(self.sizes[axis] for axis in self.inner)
        rows = guess(total(size for axis, size in enumerate(self.sizes) if axis not in self.inner))
        is_short = isinstance(length, int) and length <= _LONG_ROW
        is_last = len(self.sizes) - 1 in self.inner or not isinstance(length, int)
        return self.has_rows and (is_short or rows >= (_MANY_ROWS if is_last else _MANY_COLUMNS))

    def _stays_in_step(self, member: Member) -> bool:
        return all(
            old.place == new.place
            for new in touches_of(member, len(self.members))
            for old in self.touches
            if (old.is_write or new.is_write) and old.operand.buffer is new.operand.buffer
        )

    def nest(self, unread: Collection[Value] = ()) -> Nest:
        """The buffers in `unread` need not be written."""
        reader = _Reader(self)
        for member in self.members:
            reader.read(member)
        writes = [
            x for buffer, x in reader.written.items() if reader.effects or buffer not in unread
        ]
        parallel = [axis for axis in range(len(self.sizes)) if axis not in self.inner]
        has_lanes = self.members[0].loops.has_lanes
        nest = Nest(
            reader.body, self.sizes, parallel, self.inner, writes, reader.effects, has_lanes
        )
        return in_memory_order(nest)


def touches_of(member: Member, number: int) -> Iterator[Touch]:
    used = member.loops.used
    for at, operand in enumerate(used):
        is_write = at >= len(used) - len(member.loops.outputs)
        yield Touch(number, operand, operand.place(member.axes), is_write)


def _spanning(operand: Operand) -> list[int | None]:
    shape = t.as_memref(operand.memref.type).shape
    return [loop for loop, size in zip(operand.spans, shape, strict=True) if size != 1]


def _has_rows(loops: Loops) -> bool:
    def is_alone(index: Linear) -> bool:
        return not overlaps(index.factors, loops.sizes)

    return any(x.loops == set(loops.sizes) and all(map(is_alone, x.indices)) for x in loops.used)


def in_memory_order(nest: Nest) -> Nest:
    """With the axes in the order in which the largest access walks through memory."""
    accesses = [each for each in nest.accesses if each.memref]
    leader = max(accesses, key=lambda each: len(each.strides), default=None)
    if leader is None:
        return nest
    outputs = [access for access, _ in nest.writes]
    first = outputs[0] if outputs and not _has_every_axis(nest, leader) else leader

    def ordered(axes: list[int], access: Access) -> list[int]:
        def distance(axis: int) -> tuple[int, int]:
            stride = access.strides.get(axis, 0)
            if isinstance(stride, int):
                return (2, -abs(stride)) if stride else (0, 0)
            return 1, list(access.strides).index(axis)  # As the memref's dimensions come.

        return sorted(axes, key=distance)

    inner = list(nest.inner) if nest.is_ordered else ordered(list(nest.inner), leader)
    parallel = ordered(list(nest.parallel), first)
    return replace(nest, parallel=parallel, inner=inner)


def _has_every_axis(nest: Nest, access: Access) -> bool:
    return not access.is_window and len(access.strides) == len(nest.parallel) + len(nest.inner)


class _Reader:
    """Copies the ops' bodies into one. What an op has written, the next takes without a load."""

    def __init__(self, group: Group) -> None:
        self.sizes = group.sizes
        main = next((x for x in group.members if x.loops.reduced), group.members[-1])
        self.body = Body(
            main.loops.op.loc, [x for each in group.members for x in words_for(each.loops.op)]
        )
        self.written: dict[Value, tuple[Access, Value]] = {}
        self.effects: list[Operation] = []
        self._loaded: dict[Hashable, Value] = {}

    def _element(self, member: Member, operand: Operand) -> Value:
        if operand.buffer in self.written:
            return self.written[operand.buffer][1]
        key = operand.buffer, operand.place(member.axes)
        if key not in self._loaded:
            self._loaded[key] = self.body.read(operand.access(member.axes, self.sizes))
        return self._loaded[key]

    def _counter(self, member: Member, loop: int) -> Value:
        if loop not in member.axes:
            return emit.constant(self.body.b, 0)
        return self.body.read(Access(None, 0, {member.axes[loop]: 1}))

    def _input(self, member: Member, at: int) -> Value:
        value, b = member.loops.op.operands[at], self.body.b
        if operand := member.loops.operands[at]:
            return self._element(member, operand)
        if not isinstance(value.type, t.MemRefType):
            return value
        map = member.loops.maps[at]
        counters = [self._counter(member, loop) for loop in range(map.dims)]
        load = b.op("memref.load", value, [emit.evaluate(b, x, counters, ()) for x in map.results])
        self.body.pin(load, member.axes.values())
        return load.result

    def _start(self, member: Member, output: Operand) -> Value:
        fill = member.fills.get(output.buffer)
        return (fill and fill.filler) or self._element(member, output)

    def read(self, member: Member) -> None:
        loops, body, every = member.loops, self.body, list(member.axes.values())
        arguments = loops.op.body.args
        starts = [self._start(member, output) for output in loops.outputs]
        carried = [body.unknown(x.type, every) for x in starts] if loops.reduced else starts
        mapping = {
            x: self._input(member, at) for at, x in enumerate(arguments[: loops.inputs]) if x.users
        }
        mapping.update(zip(arguments[loops.inputs :], carried, strict=True))
        *ops, exit = loops.op.body.ops()
        for op in ops:
            if op.name == "linalg.index":
                mapping[op.result] = self._counter(member, op["dim"])
            elif op.name == LOAD_INSIDE:
                mapping[op.result] = self._element(member, loops.padded[op])
            elif op.name == IS_INSIDE:
                guards = guards_along(loops.guards(op), member.axes)
                mapping[op.result] = body.read(Access(None, 0, {}, guards=guards))
            elif not works_on_lanes(copy := body.b.copy(op, mapping)):
                body.pin(copy, every)
                self.effects += [] if op.has("pure") and not op.regions else [copy]
        if all(map(is_wholly_passive, self.effects)):
            self.effects = []  # Their results are computed where they are needed.
        results = [mapping.get(value, value) for value in exit.operands]
        if loops.reduced:
            results = self._reduce(member, starts, carried, results)
        for output, value in zip(loops.outputs, results, strict=True):
            self.written[output.buffer] = output.access(member.axes, self.sizes), value

    def _reduce(
        self, member: Member, starts: list[Value], carried: list[Value], steps: list[Value]
    ) -> list[Value]:
        body, axes = self.body, [member.axes[loop] for loop in member.loops.reduced]
        kept = [member.axes[loop] for loop in member.loops.parallel]
        totals = [body.unknown(start.type, kept) for start in starts]
        whole = Reduction(axes, starts, carried, steps, totals)
        found = None if self.effects else without_order(body, whole, self._position(axes))
        reductions, totals = found or ([whole], totals)
        body.reductions.update((total, each) for each in reductions for total in each.totals)
        return totals

    def _position(self, axes: list[int]) -> Callable[[], Value]:
        def make() -> Value:
            number = self.body.read(Access(None, 0, dense_strides(axes, self.sizes)))
            is_short = highest(total(self.sizes[axis] for axis in axes)) < 1 << 30
            return emit.resize(self.body.b, number, t.i32 if is_short else t.i64)

        return make
