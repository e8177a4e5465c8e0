"""The ops of a block as fusion sees them: computations, views and paddings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from mlirun.analysis.lanes import works_on_lanes
from mlirun.dialects.linalg.model import NESTS, ins_and_outs, loop_sources, nest_of, shape_of
from mlirun.dialects.mlirun import IS_INSIDE, LOAD_INSIDE
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Binary, Dim
from mlirun.ir.core import Operation, Value, tensors
from mlirun.ir.effects import is_passive
from mlirun.ir.folding import constant_of
from mlirun.ir.indexing import Index

_FREE = ("arith.extf", "arith.extsi", "arith.extui", "arith.constant", "linalg.yield")
_COSTLY = 10


class Line(NamedTuple):
    """An index that is linear in the loops. Those of size 1 are left out."""

    start: int
    factors: tuple[tuple[int, int], ...]

    def at(self, counters: Sequence[Index]) -> Index:
        return sum((counters[loop] * by for loop, by in self.factors), Index(self.start))


class Computation:
    """A linalg op on tensors."""

    def __init__(self, op: Operation) -> None:
        self.op, nest = op, nest_of(op)
        self.maps, self.is_parallel = nest
        self.inputs = len(ins_and_outs(op)[0])
        self.outputs = range(self.inputs, len(op.operands))
        self.sources = loop_sources(op, nest)
        self.shape = [shape_of(value)[dim] for value, dim in self.sources]
        self.lines = [self._lines(map) for map in self.maps]
        self.loops = {loop for loop, size in enumerate(self.shape) if size != 1}
        self.reduced = self.loops - self.loops_of(self.inputs)
        self.has_windows = any(isinstance(x, Binary) for map in self.maps for x in map.results)

    def _lines(self, map: AffineMap) -> list[Line]:
        lines = []
        for expr in map.results:
            strides, start = AffineMap(map.dims, 0, (expr,)).as_strides() or ([], None)
            if start is not None and None not in strides:
                moving = ((x, by) for x, by in enumerate(strides) if by and self.shape[x] != 1)
                lines.append(Line(start, tuple(moving)))
        return lines

    def loops_of(self, operand: int) -> set[int]:
        return {loop for line in self.lines[operand] for loop, _ in line.factors}

    @property
    def is_plain(self) -> bool:
        """Whether it can be written anew with other loops and operands."""
        op = self.op
        return (
            all(each.is_linear for each in self.maps)
            and all(map(self._fills_output, self.outputs))
            and all(0 not in shape_of(x) and not x.type.holds_memory for x in op.operands)
            and all(map(_is_plain_inside, op.walk()[1:]))
        )

    def _fills_output(self, at: int) -> bool:
        results, shape = self.maps[at].results, shape_of(self.op.operands[at])
        pairs = zip(results, shape, strict=True)
        is_whole = all(isinstance(x, Dim) or (x, size) == (0, 1) for x, size in pairs)
        dims = [each for each in results if isinstance(each, Dim)]
        is_alike = self.loops_of(at) == self.loops_of(self.inputs)
        return is_whole and is_alike and len(set(dims)) == len(dims)

    @property
    def is_exact(self) -> bool:
        """Whether each dynamic loop is known to be as long as the dimensions that it indexes."""
        return not self.has_windows or None not in self.shape

    @cached_property
    def can_be_inlined(self) -> bool:
        body = self.op.body
        return (
            not self.reduced
            and len(self.op.results) == 1
            and self.is_exact
            and all(t.is_signless_number(argument.type) for argument in body.args)
            and all(x.name == "linalg.index" or works_on_lanes(x) for x in body.ops()[:-1])
        )

    @cached_property
    def cost(self) -> int:
        """Roughly, the instructions for one element. Widening and scaling count as none."""
        return sum(map(_cost, self.op.body.ops()))

    @property
    def read(self) -> list[int]:
        """The operands whose elements it needs."""
        arguments = enumerate(self.op.body.args)
        return [at for at, x in arguments if x.users or (at >= self.inputs and self.reduced)]

    def repeats(self, operand: int) -> bool:
        """Whether it comes to an operand's elements several times."""
        is_window = any(len(line.factors) > 1 for line in self.lines[operand])
        return is_window or self.loops_of(operand) != self.loops

    def walk(self, operand: int) -> tuple[Line, ...]:
        pairs = zip(self.lines[operand], shape_of(self.op.operands[operand]), strict=True)
        return tuple(line for line, size in pairs if size != 1)

    @property
    def is_product(self) -> bool:
        return bool(self.reduced) and all(map(self.repeats, self.read))


def _is_plain_inside(op: Operation) -> bool:
    is_nested = op.name.startswith("linalg.") and op.name not in ("linalg.index", "linalg.yield")
    is_nested |= op.name in (LOAD_INSIDE, IS_INSIDE)
    is_harmless = is_passive(op) or op.has("terminator") or op.name == "cf.assert"
    return is_harmless and not is_nested and not tensors(op.own_values())


def _cost(op: Operation) -> int:
    is_scaling = op.name == "arith.mulf" and any(map(constant_of, op.operands))
    if op.name in _FREE or is_scaling:
        return 0
    return _COSTLY if op.name.startswith(("math.", "arith.div", "arith.rem")) else 1


def computation_of(op: Operation) -> Computation | None:
    computation = Computation(op) if op.name in NESTS and op.results else None
    return computation if computation and computation.is_plain else None


def used_by(op: Operation) -> list[Value]:
    """The tensors that an op, or its regions, take."""
    return tensors(x for each in (op.walk() if op.regions else [op]) for x in each.operands)


def captured_by(op: Operation) -> list[Value]:
    return tensors(x for each in op.walk()[1:] for x in each.operands)
