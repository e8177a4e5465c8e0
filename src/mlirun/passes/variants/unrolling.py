"""Unrolling the loops that read memory, so that the loads of several passes start together."""

from __future__ import annotations

from collections.abc import Collection

from mlirun.analysis.bounds import Bounds
from mlirun.builders import emit
from mlirun.builders.blocks import copy_body
from mlirun.dialects.scf.trips import trip_count
from mlirun.ir import types as t
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.effects import is_passive, meets_others
from mlirun.passes.variants.costs import Weigher, is_write, loads_from
from mlirun.passes.variants.early_loads import load_early
from mlirun.targets import UNROLL

_MOST_COPIES, _MOST_WEIGHT, _MOST_LOADS = 4, 400, 16
_MOST_HINTED, _MOST_HINTED_WEIGHT = 16, 800
_SHORT = 32  # A code generator unrolls a loop of so many passes wholly.


def unroll_loops(
    kernel: Operation, constant_buffers: Collection[Value], bounds: Bounds, weigh: Weigher
) -> None:
    """Nothing may write the `constant_buffers` while the kernel runs."""
    for loop in reversed(kernel.find("scf.for")):
        ops, passes = loop.walk()[1:], trip_count(loop)
        if (passes is not None and passes <= _SHORT) or not all(map(_may_be_passed, ops)):
            continue
        loads, weight = loads_from(ops, constant_buffers), _weight_of_pass(loop, weigh)
        if loads and all(load.enclosing("scf.for") is loop for load in loads):
            room = min(_MOST_COPIES, _MOST_WEIGHT // weight, _MOST_LOADS // weigh(loads))
            if room > 1 and _can_take_long_steps(loop, bounds):
                _Unroller(loop, _power_of_two(room), constant_buffers).run()
        elif passes and not any(op.has("loop") or meets_others(op) for op in ops):
            # Left to itself, LLVM unrolls this too little and then keeps ptxas from doing more.
            room = min(_MOST_HINTED, _MOST_HINTED_WEIGHT // weight, passes & -passes)
            if room > 2:
                loop.attrs[UNROLL] = IntegerAttr(_power_of_two(room))


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() - 1


def _may_be_passed(op: Operation) -> bool:
    """Whether a load may start before it. An assertion, for one, may be that load's guard."""
    return is_passive(op) or is_write(op) or meets_others(op)


def _weight_of_pass(loop: Operation, weigh: Weigher) -> int:
    """Counts inner loops as unrolled, as they may be. One without a known length is too much."""
    total = 1 + weigh(loop.walk()[1:])
    for inner in loop.find("scf.for")[1:]:
        passes = trip_count(inner)
        total += _MOST_WEIGHT if passes is None else passes * weigh(inner.walk()[1:])
    return total


def _can_take_long_steps(loop: Operation, bounds: Bounds) -> bool:
    """Whether its end and its step are so small that arithmetic on them cannot overflow."""
    if loop["unsignedCmp"] or loop.operands[0].type is not t.index:
        return False
    return bounds.rely_on([bounds.of(x) for x in loop.operands[1:3] if not _is_widened_word(x)])


def _is_widened_word(value: Value) -> bool:
    cast = value.made_by("arith.index_cast", "arith.index_castui")
    return cast is not None and t.bit_width(cast.operands[0].type) <= 32


class _Unroller:
    def __init__(self, loop: Operation, copies: int, buffers: Collection[Value]) -> None:
        self.b, self.loop, self.copies, self.buffers = Builder.before(loop), loop, copies, buffers
        self.lower, self.upper, step, *self.inits = loop.operands
        self.distances = [emit.arith(self.b, "muli", step, at) for at in range(copies + 1)]

    def run(self) -> None:
        if any(map(meets_others, self.loop.walk())):
            # Threads that are to meet must stay in one loop, so each pass checks the end.
            main = self._long_loop(self.upper, sure=1)
            main.attrs[UNROLL] = IntegerAttr(1)
            self.loop.replace_with(main.results[1:])
            return
        last_start = emit.arith(self.b, "subi", self.upper, self.distances[-2])
        start, *carried = self._long_loop(last_start, sure=self.copies).results
        rest = Block()
        exit = self._fill(rest, start, carried, self.copies - 1, sure=0)
        for op in rest.ops():
            self.b.insert(op)
        self.loop.replace_with(exit.operands[1:])
        exit.erase()

    def _long_loop(self, upper: Value, sure: int) -> Operation:
        """Its first result is the counter at which it stopped."""
        starts = [self.lower, *self.inits]
        block = Block(types_of([self.lower, *starts]))
        self._fill(block, block.args[0], block.args[2:], self.copies, sure)
        operands = self.lower, upper, self.distances[-1], starts
        return self.b.op("scf.for", *operands, to=types_of(starts), regions=[Region([block])])

    def _fill(
        self, block: Block, start: Value, carried: list[Value], count: int, sure: int
    ) -> Operation:
        """Up to `count` passes from `start`, of which the first `sure` are before the end."""
        with self.b.at(block):
            counters = [emit.arith(self.b, "addi", start, x) for x in self.distances[: count + 1]]
            exit = self.b.op("scf.yield", [counters.pop(), *self._copy(counters, carried, sure)])
        ops = [inner for op in block.ops() for inner in op.walk()]
        load_early(block, loads_from(ops, self.buffers))
        return exit

    def _copy(self, counters: list[Value], carried: list[Value], sure: int) -> list[Value]:
        if not counters:
            return carried
        if not sure:
            goes_on = emit.compare(self.b, "slt", counters[0], self.upper)
            return emit.if_(
                self.b, goes_on, lambda: self._copy(counters, carried, 1), lambda: carried
            )
        following = copy_body(self.b, self.loop.body, [counters[0], *carried])
        return self._copy(counters[1:], following, sure - 1)
