"""Testing, as the program runs, that a group's operands lie so that it may run in any order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.effects import effects_within
from mlirun.builders import emit
from mlirun.builders.memrefs import metadata
from mlirun.builders.spans import Span, are_apart, span_of
from mlirun.dialects.linalg.model import ins_and_outs
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import memrefs
from mlirun.passes.schedule.nests.fusion import Touch
from mlirun.passes.schedule.nests.operands import Loops
from mlirun.passes.schedule.nests.sizes import HIGHEST


class Pair(NamedTuple):
    """A memref that is written, and another that may show some of its memory.

    Without another, the question is whether two of its own elements are one.
    """

    written: Value
    other: Value | None
    may_be_same: bool = False  # No harm is done if they are the very same view.


class Sharing:
    def __init__(self, aliases: Aliases) -> None:
        self._origins = cache(lambda value: aliases.origins([value]))

    def may_overlap(self, first: Value, second: Value) -> bool:
        return not self._origins(first).isdisjoint(self._origins(second))

    def within(self, loops: Loops) -> Iterator[Pair]:
        """The pairs among one op's operands, and the memrefs that its body loads from."""
        op, same = loops.op, {loop: loop for loop in loops.sizes}
        known = {at: (x.buffer, x.place(same)) for at, x in enumerate(loops.operands) if x}
        loaded = (x for inner, _ in effects_within(op) for x in memrefs(inner.operands))
        outside = [x for x in loaded if x.home and not op.defines(x) and _is_visible(x, op)]
        for at, written in enumerate(ins_and_outs(op)[1], loops.inputs):
            for other, value in enumerate(op.operands[:at]):
                is_used = other >= loops.inputs or op.body.args[other].users
                if is_used and memrefs([value]) and self.may_overlap(written, value):
                    is_alike = at in known and other in known and known[at][1] == known[other][1]
                    is_in_step = is_alike and loops.is_nest and not loops.reduced
                    is_in_step &= other < loops.inputs
                    if not (is_in_step and known[at][0] is known[other][0]):
                        yield Pair(written, value, is_in_step)
            yield from [Pair(written, None)] if _may_fold(written) else ()
            yield from (Pair(written, x) for x in outside if self.may_overlap(written, x))

    def across(self, earlier: Sequence[Touch], later: Sequence[Touch]) -> Iterator[Pair]:
        """The pairs between two ops, on buffers that are not plainly the same."""
        for old in earlier:
            for new in later:
                first, second = old.operand, new.operand
                is_other = (old.is_write or new.is_write) and first.buffer is not second.buffer
                if is_other and self.may_overlap(first.memref, second.memref):
                    if old.is_write:
                        yield Pair(first.memref, second.memref)
                    else:
                        yield Pair(second.memref, first.memref, old.place == new.place)


def _may_fold(memref: Value) -> bool:
    """Whether its strides may lead to one element from several indices."""
    while view := memref.made_by("memref.subview", "memref.transpose", "memref.expand_shape"):
        if not all(view.props.get("static_strides", ())):
            return True
        memref = view.operands[0]
    type = t.as_memref(memref.type)
    assert type.strided is not None
    steps = [(x, n) for x, n in zip(type.strided.strides, type.shape, strict=True) if n != 1]
    known = sorted((abs(x), n or HIGHEST) for x, n in steps if x is not None)
    reaches = accumulate((stride * (size - 1) for stride, size in known), initial=0)
    is_apart = all(stride > reach for (stride, _), reach in zip(known, reaches, strict=False))
    return type.layout is not None and (len(known) < len(steps) or not is_apart)


def _is_visible(value: Value, op: Operation) -> bool:
    """False for the values of a function that the op calls."""
    return any(outer.block is value.home for outer in (op, *op.ancestors()))


def are_harmless(b: Builder, user: Operation, pairs: Sequence[Pair]) -> Value:
    spans = cache(partial(span_of, b, user))

    def is_harmless(pair: Pair) -> Value:
        if pair.other is None:
            return _Layout(b, user, pair.written).has_distinct_elements()
        if not isinstance(pair.other.type, t.MemRefType):
            return emit.constant(b, 0, t.i1)
        first, second = _Layout(b, user, pair.written), _Layout(b, user, pair.other)
        ends = spans(pair.written), spans(pair.other)
        ways = [are_apart(b, *ends)]
        if pair.may_be_same and first.size == second.size:
            ways.append(first.equals(second, ends))
        periods = next((each.strides for each in (first, second) if each.has_gaps), [])
        ways += [first.misses(second, ends, period) for period in periods]
        return emit.any_of(b, ways)

    return emit.all_of(b, map(is_harmless, pairs))


class _Layout:
    """A memref's dimensions that may have several elements, with strides in bytes."""

    def __init__(self, b: Builder, user: Operation, memref: Value) -> None:
        type, parts = t.as_memref(memref.type), metadata(b, user, memref)
        self.b, self.size, self.has_gaps = b, t.byte_size(type.element), not type.is_contiguous
        kept = [dim for dim, size in enumerate(type.shape) if size != 1]
        self.sizes = [parts.sizes[dim] for dim in kept]
        self.strides = [emit.multiply(b, parts.strides[dim], self.size) for dim in kept]

    def has_distinct_elements(self) -> Value:
        """Whether each stride passes all that the shorter ones reach."""
        b, holds = self.b, emit.constant(self.b, 1, t.i1)
        steps = [b("math.absi", emit.constant(b, stride)) for stride in self.strides]
        for at, (step, size) in enumerate(zip(steps, self.sizes, strict=True)):
            reach: emit.Size = 0
            for other in (x for x in range(len(steps)) if x != at):
                own = emit.multiply(b, steps[other], emit.add(b, self.sizes[other], -1))
                is_shorter = emit.compare(b, "ule", steps[other], step)
                reach = emit.add(b, reach, emit.select(b, is_shorter, own, 0))
            ways = emit.compare(b, "sgt", step, reach), emit.compare(b, "sle", size, 1)
            holds = emit.arith(b, "andi", holds, emit.arith(b, "ori", *ways))
        return holds

    def equals(self, other: _Layout, spans: tuple[Span, Span]) -> Value:
        pairs = [*zip(*spans, strict=True), *zip(self.strides, other.strides, strict=True)]
        tests = (emit.compare(self.b, "eq", *pair) for pair in pairs)
        return emit.all_of(self.b, tests)

    def misses(self, other: _Layout, spans: tuple[Span, Span], stride: emit.Size) -> Value:
        """Whether the two take different parts of each period, as blocks of columns do."""
        b = self.b
        period = emit.arith(b, "maxsi", b("math.absi", emit.constant(b, stride)), 1)
        first, second = (emit.arith(b, "remui", span.start, period) for span in spans)
        turn = emit.arith(b, "addi", emit.arith(b, "subi", second, first), period)
        gap = emit.arith(b, "remui", turn, period)
        end = emit.arith(b, "addi", gap, other._reach(period))
        is_before = emit.compare(b, "ule", self._reach(period), gap)
        return emit.arith(b, "andi", is_before, emit.compare(b, "ule", end, period))

    def _reach(self, period: Value) -> emit.Size:
        """How many bytes it takes of a period, from its lowest element on."""
        b, reach = self.b, emit.constant(self.b, self.size)
        for size, stride in zip(self.sizes, self.strides, strict=True):
            rest = emit.arith(b, "remui", b("math.absi", emit.constant(b, stride)), period)
            reach = emit.arith(b, "addi", reach, emit.multiply(b, emit.add(b, size, -1), rest))
        return reach
