"""Building and taking apart nests of loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from mlirun.builders import emit
from mlirun.builders.blocks import move_body
from mlirun.builders.emit import Size
from mlirun.dialects.scf.parallel import RANGE
from mlirun.dialects.scf.trips import trips_between
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.folding import known_integer
from mlirun.syntax.directives import mixed

# Given the counters and the carried values, it gives the next carried values.
Step: TypeAlias = Callable[[list[Value], list[Value]], Sequence[Value]]


class Range(NamedTuple):
    lower: Size
    upper: Size
    step: Size = 1

    def trips(self, b: Builder) -> Size:
        lower, upper, step = map(settled, self)
        if (known := trips_between(lower, upper, step)) is not None:
            return known
        span = emit.arith(b, "maxsi", emit.arith(b, "subi", upper, lower), 0)
        return span if step == 1 else emit.arith(b, "ceildivui", span, step)

    def counter(self, b: Builder, trip: Size) -> Value:
        distance = emit.multiply(b, trip, settled(self.step))
        return emit.constant(b, emit.add(b, settled(self.lower), distance))


def settled(size: Size) -> Size:
    """A Python number, if the value is known."""
    known = known_integer(size) if isinstance(size, Value) else None
    return size if known is None else known


def ranges_of(loop: Operation) -> list[Range]:
    """Those of an `scf.parallel` or `scf.forall`."""
    is_mixed = loop.name == "scf.forall"
    columns = [mixed(loop, *pair) if is_mixed else loop.group(pair[0]) for pair in RANGE.items()]
    return [Range(*row) for row in zip(*columns, strict=True)]


def for_nest(
    b: Builder, ranges: Sequence[Range], step: Step, inits: Sequence[Value] = ()
) -> list[Value]:
    loops: list[Operation] = []
    carried = list(inits)
    with b.at(b.block, b.anchor):
        for each in ranges:
            body = Block([t.index, *types_of(inits)])
            bounds = [emit.constant(b, bound) for bound in each]
            loops.append(
                b.op("scf.for", *bounds, carried, to=types_of(inits), regions=[Region([body])])
            )
            b.block, b.anchor, carried = body, None, body.args[1:]
        carried = list(step([loop.body.args[0] for loop in loops], carried))
    for loop in reversed(loops):
        with b.at(loop.body):
            b.op("scf.yield", carried)
        carried = loop.results
    return carried


def parallel(
    b: Builder,
    ranges: Sequence[Range],
    terms: Callable[[list[Value]], Sequence[Value]],
    inits: Sequence[Value] = (),
    combiners: Sequence[Region] = (),
) -> Operation:
    """An `scf.parallel` that reduces what `terms` gives for its counters."""
    bounds = [[emit.constant(b, each[part]) for each in ranges] for part in range(3)]
    body = Block([t.index] * len(ranges))
    with b.at(body):
        b.op("scf.reduce", terms(body.args), regions=combiners)
    return b.op("scf.parallel", *bounds, inits, to=types_of(inits), regions=[Region([body])])


def combiner(b: Builder, type: Type, combine: Callable[[Value, Value], Value]) -> Region:
    block = Block([type, type])
    with b.at(block):
        b.op("scf.reduce.return", combine(*block.args))
    return Region([block])


def as_parallel(b: Builder, forall: Operation) -> Operation:
    def body(counters: list[Value]) -> Sequence[Value]:
        move_body(b, forall.body, counters)
        return ()

    return parallel(
        b, ranges_of(forall) or [Range(0, 1)], lambda at: body(at[: len(forall.body.args)])
    )
