"""Which ops may still read a tensor, and of which tensor another is an updated form.

The control flow must be structured.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from mlirun.ir.core import Block, Operation, Value, tensors
from mlirun.ir.effects import effects_of
from mlirun.ir.interfaces import YIELDS, exits, selected
from mlirun.ir.types import is_tensor

COUNTED_LOOPS = ("scf.for", "affine.for")
LOOPS = (*COUNTED_LOOPS, "scf.while")

# For some of the results of a function, the parameter of which each is an updated form.
Updated: TypeAlias = Mapping[int, int]


def is_branch(op: Operation) -> bool:
    """Whether at most one of its regions runs, once, and yields its results."""
    return op.definition.flow is YIELDS


def is_sequential(op: Operation) -> bool:
    """Whether the ops in its regions run one after the other, in the thread that runs it."""
    return is_branch(op) or op.name in LOOPS or op.has("function") or op.has("symbol_table")


def reads(op: Operation, at: int) -> bool:
    """Whether it matters what the elements of an operand are."""
    updates, effects = op.definition.updates, effects_of(op)
    if updates and at in updates.destinations(op):
        return not updates.overwrites(op, at)
    return effects is None or op.operands[at] not in selected(op, effects.inspects)


class Reads:
    """It numbers the ops as they stand. New ones may be added, but none moved or erased."""

    def __init__(self, function: Operation) -> None:
        self.start: dict[Operation, int] = {}
        self._end: dict[Operation | Block, int] = {}
        self._readers: dict[Value, list[Operation]] = {}
        self._horizons: dict[Value, int] = {}
        self._number(function)

    def _number(self, op: Operation) -> None:
        self.start[op] = len(self.start)
        for at, value in enumerate(op.operands):
            if is_tensor(value.type) and reads(op, at):
                self._readers.setdefault(value, []).append(op)
        for block in (block for region in op.regions for block in region.blocks):
            for inner in block.ops():
                self._number(inner)
            self._end[block] = len(self.start)
        self._end[op] = len(self.start)

    def _repeating(self, op: Operation, value: Value) -> Operation:
        """The outermost loop that repeats an op but not the making of a value, or else the op."""
        found, home = op, value.home
        while op.block is not home and op.parent is not None:
            op = op.parent
            found = op if op.has("loop") else found
        return found

    def is_past(self, value: Value, op: Operation) -> bool:
        """Whether neither this op nor any that stands after it can be followed by a read."""
        if value not in self._horizons:
            ends = (self._end[self._repeating(x, value)] for x in self._readers.get(value, ()))
            self._horizons[value] = max(ends, default=0)
        return self._horizons[value] <= self.start[op]

    def after(self, value: Value, op: Operation) -> Iterator[Operation]:
        """Those that may read a value once an op has begun, the last first.

        The op itself is among them only if a loop runs it again.
        """
        first = self.start[self._repeating(op, value)]
        for reader in reversed(self._readers.get(value, ())):
            if self.start[reader] <= first:
                return
            if not self._excludes(op, reader, first):
                yield reader

    def _excludes(self, op: Operation, later: Operation, first: int) -> bool:
        """Whether they are in different regions of a branch that no loop from `first` repeats."""
        at = self.start[later]
        while (parent := op.parent) and op.block and self._end[parent] <= at:
            op = parent
        if parent is None or op.block is None or self.start[parent] >= first:
            return False
        return is_branch(parent) and self._end[op.block] <= at


def find_origins(
    function: Operation, updated_by: Callable[[Operation], Updated]
) -> dict[Value, Value]:
    """For each tensor that is an updated form of another on every path, the first of the chain.

    A chain ends at the arguments of a block. `updated_by` explains calls.
    """
    origins: dict[Value, Value] = {}

    def first(value: Value) -> Value:
        return origins.get(value, value)

    def visit(op: Operation) -> None:
        for inner in (x for region in op.regions for block in region.blocks for x in block.ops()):
            visit(inner)
        for at, result in enumerate(op.results if tensors(op.results) else ()):
            if updates := op.definition.updates:
                origins[result] = first(op.operands[updates.destinations(op)[at]])
            elif op.name in COUNTED_LOOPS:
                if first(op.body.terminator.operands[at]) is op.body.args[1 + at]:
                    origins[result] = first(op.group("inits")[at])
            elif is_branch(op):
                if len(found := {first(exit.operands[at]) for exit in exits(op)}) == 1:
                    origins[result] = found.pop()
            elif op.definition.call and at in updated_by(op):
                origins[result] = first(op.operands[updated_by(op)[at]])

    visit(function)
    return origins
