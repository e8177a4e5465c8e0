"""The rewriter that keeps vectors in buffers on the stack, in row-major order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.builders.memrefs import define_global
from mlirun.builders.nests import Range, for_nest
from mlirun.dialects.mlirun import ITERATION
from mlirun.dialects.vector.shapes import shape_of
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, from_pattern
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.rewrite import Rewriter

Position: TypeAlias = Sequence[Size]


def buffer_type(vector: Type) -> t.MemRefType:
    """A vector packs the bits of odd integers, which a buffer does not. So those are widened."""
    element = t.scalar_of(vector)
    if isinstance(element, t.IntegerType):
        element = t.IntegerType(max(8, 1 << (element.width - 1).bit_length()))
    return t.MemRefType((t.as_vector(vector).count,), element)


def _frame(op: Operation) -> Operation:
    """The nearest op around whose runs may be at once, and so must not share a buffer."""
    around = (op, *op.ancestors())
    return next(
        x for x in around if x.has("function") or x.name == "async.execute" or ITERATION in x.attrs
    )


class Buffers(Rewriter):
    """An op that has no loop gets its vectors from whole loads, which are dropped if unused."""

    def __init__(self, root: Operation) -> None:
        super().__init__(root)
        self.masks: dict[Operation, Value] = {}  # From the `vector.mask` that stood around an op.
        self._buffers: dict[tuple[Value, Operation], Value] = {}
        self._here = root  # The function or task whose stack has the buffers.

    def go_to(self, block: Block, anchor: Operation | None) -> None:
        assert block.parent is not None
        self.block, self.anchor, self._here = block, anchor, _frame(block.parent)

    def new(self, vector: Type) -> Value:
        return Builder.at_start(self._here.body, self.loc)("memref.alloca", to=buffer_type(vector))

    def table(self, type: t.VectorType, patterns: Iterable[int]) -> Value:
        """A constant buffer."""
        symbols, memref = self.symbols.around(self._here), buffer_type(type)
        name = symbols.fresh_name("__vector")
        values = DenseAttr.of(t.TensorType(memref.shape, memref.element), patterns)
        define_global(symbols, self.loc, name, type=memref, initial_value=values, constant=True)
        return self("memref.get_global", to=memref, name=name)

    def value_in(self, buffer: Value, type: Type) -> Value:
        memref = t.as_memref(buffer.type)
        flat = t.VectorType((memref.count or 0,), memref.element)
        vector = self._as(self("vector.load", buffer, [emit.constant(self, 0)], to=flat), type)
        vector = vector if vector.type is type else self("vector.shape_cast", vector, to=type)
        self._buffers[vector, self._here] = buffer
        return vector

    def buffer_of(self, vector: Value) -> Value:
        """One that must not be changed."""
        if (vector, self._here) not in self._buffers:
            home = vector.home
            assert home is not None and home.parent is not None
            buffer = self.new(vector.type)
            last = vector.op if _frame(home.parent) is self._here else None
            if last is None and (home is self._here.body or _frame(home.parent) is not self._here):
                home, last = self._here.body, buffer.op
            with self.at(home, last.next if last else home.first):
                self._spill(vector, buffer)
            self._buffers[vector, self._here] = buffer
        return self._buffers[vector, self._here]

    def _spill(self, vector: Value, buffer: Value) -> None:
        count = t.as_vector(vector.type).count
        if self._is_made_anywhere(vector):
            self.each((count,), lambda at: self.write(buffer, at[0], self.lane(vector, at[0])))
            return
        flat = t.VectorType((count,), t.scalar_of(vector.type))
        vector = vector if vector.type is flat else self("vector.shape_cast", vector, to=flat)
        stored = self._as(vector, t.as_memref(buffer.type).element)
        self.op("vector.store", stored, buffer, [emit.constant(self, 0)])

    def _is_made_anywhere(self, vector: Value) -> bool:
        spread = vector.made_by("vector.broadcast")
        is_splat = spread is not None and not isinstance(spread.operands[0].type, t.VectorType)
        return is_splat or vector.made_by("arith.constant") is not None

    def spare(self, vector: Value) -> Value | None:
        """Its buffer, if the op that is being rewritten is the last to need it."""
        is_last = len(vector.users) == 1 and vector.home is self.block
        return self._buffers.get((vector, self._here)) if is_last else None

    def _as(self, value: Value, like: Type) -> Value:
        return emit.resize(self, value, t.scalar_of(like))

    def number(self, position: Position, shape: Sequence[int]) -> Value:
        return emit.constant(self, emit.row_major(self, position, shape))

    def lane(self, value: Value, lane: Size) -> Value:
        """A scalar is the same in each."""
        if not isinstance(value.type, t.VectorType):
            return value
        if value.op is None or not self._is_made_anywhere(value):
            return self.read(self.buffer_of(value), lane, value.type)
        if value.op.operands:
            return value.op.operands[0]
        stored = value.op["value"].stored()
        if len(stored) == 1:
            return self("arith.constant", value=from_pattern(stored[0], value.type.element))
        return self.read(self.table(value.type, stored), lane, value.type)

    def element(self, value: Value, position: Position) -> Value:
        return self.lane(value, self.number(position, shape_of(value.type)))

    def read(self, buffer: Value, lane: Size, vector: Type) -> Value:
        return self._as(self("memref.load", buffer, [emit.constant(self, lane)]), vector)

    def write(self, buffer: Value, lane: Size, scalar: Value) -> None:
        stored = self._as(scalar, t.as_memref(buffer.type).element)
        self.op("memref.store", stored, buffer, [emit.constant(self, lane)])

    def each(self, shape: Sequence[int], visit: Callable[[list[Value]], object]) -> None:
        def step(position: list[Value], _: list[Value]) -> Sequence[Value]:
            visit(position)
            return ()

        for_nest(self, [Range(0, size) for size in shape], step)

    def fold(
        self, shape: Sequence[int], start: Value, step: Callable[[list[Value], Value], Value]
    ) -> Value:
        ranges = [Range(0, size) for size in shape]
        return for_nest(self, ranges, lambda at, total: [step(at, total[0])], [start])[0]

    def made(self, type: Type, element: Callable[[list[Value]], Value]) -> Value:
        """The vector or scalar that has `element` of each position."""
        if not isinstance(type, t.VectorType):
            return element([])
        buffer, shape = self.new(type), type.shape
        self.each(shape, lambda at: self.write(buffer, self.number(at, shape), element(at)))
        return self.value_in(buffer, type)
