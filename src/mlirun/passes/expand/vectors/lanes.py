"""The rewriter that sees every vector as one row of lanes, in row-major order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import TypeAlias

from mlirun.builders import emit
from mlirun.dialects.vector.shapes import shape_of
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Rewriter

Position: TypeAlias = tuple[int, ...]


def positions(shape: Sequence[int]) -> Iterable[Position]:
    return product(*map(range, shape))


def lane_of(position: Iterable[int], shape: Sequence[int]) -> int:
    lane = 0
    for at, size in zip(position, shape, strict=True):
        lane = lane * size + at
    return lane


def count_of(value: Value) -> int:
    return t.lane_count(value.type)


class Lanes(Rewriter):
    def __init__(self, root: Operation) -> None:
        super().__init__(root)
        self.masks: dict[Operation, Value] = {}  # From the `vector.mask` that stood around an op.

    def flat(self, value: Value) -> Value:
        """A scalar or vector as a vector of rank 1."""
        if not isinstance(value.type, t.VectorType):
            return self.splat(value, 1)
        return self.shaped(value, t.VectorType((value.type.count,), value.type.element))

    def shaped(self, value: Value, type: Type) -> Value:
        """The inverse of `flat`."""
        if not isinstance(type, t.VectorType):
            return self.lane(value, 0)
        if cast := value.made_by("vector.shape_cast"):
            value = cast.operands[0]
        return value if value.type is type else self("vector.shape_cast", value, to=type)

    def splat(self, scalar: Value, count: int) -> Value:
        return self("vector.broadcast", scalar, to=t.VectorType((count,), scalar.type))

    def numbers(self, values: Iterable[int], element: Type = t.index) -> Value:
        values = list(values)
        return self(
            "arith.constant", value=DenseAttr.of(t.VectorType((len(values),), element), values)
        )

    def lane(self, vector: Value, at: Value | int) -> Value:
        return emit.lane(self, self.flat(vector), at)

    def pick(self, lanes: Iterable[int], first: Value, second: Value | None = None) -> Value:
        """Some lanes of one vector, or of two that are numbered as one."""
        mask, first = tuple(lanes), self.flat(first)
        if mask == tuple(range(count_of(first))):
            return first
        return self("vector.shuffle", first, self.flat(second) if second else first, mask=mask)

    def part(self, vector: Value, start: int, length: int) -> Value:
        return self.pick(range(start, start + length), vector)

    def arrange(
        self, source: Value, shape: Sequence[int], origin: Callable[[Position], Iterable[int]]
    ) -> Value:
        """A flat vector of `shape` whose every element comes from its `origin` in `source`."""
        old = shape_of(source.type)
        return self.pick((lane_of(origin(at), old) for at in positions(shape)), source)

    def join(self, parts: Sequence[Value]) -> Value:
        while len(parts) > 1:
            pairs = list(zip(parts[::2], parts[1::2], strict=False))
            joined = [self.pick(range(count_of(a) + count_of(b)), a, b) for a, b in pairs]
            parts = [*joined, *parts[2 * len(pairs) :]]
        return self.flat(parts[0])

    def overwrite(self, dest: Value, lanes: Sequence[int], value: Value) -> Value:
        mask = list(range(count_of(dest)))
        for at, lane in enumerate(lanes):
            mask[lane] = len(mask) + at
        return self.shaped(self.pick(mask, dest, value), dest.type)
