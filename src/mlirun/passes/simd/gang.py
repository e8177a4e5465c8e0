"""Building code for threads that run in step, one in each lane of a vector."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value
from mlirun.passes.simd import Unfit
from mlirun.support.location import Location
from mlirun.targets.target import Target

_LONGEST_RECIPE = 12


class Ramp(NamedTuple):
    """Each active lane has `base + lane * stride`, wrapped, provided that `holds` is true."""

    base: Value
    stride: int = 0
    holds: Value | None = None  # None if it always does.


@dataclass(frozen=True, eq=False)
class Lanes:
    """One value of each thread. Its vector is built only where code needs it."""

    type: Type
    ramp: Ramp | None
    recipe: Callable[[], Value] | None = None  # None if the ramp says everything.
    steps: int = 0

    @staticmethod
    def exact(base: Value, stride: int = 0) -> Lanes:
        return Lanes(base.type, Ramp(base, stride))

    @staticmethod
    def of(vector: Value, ramp: Ramp | None = None) -> Lanes:
        return Lanes(t.scalar_of(vector.type), ramp, lambda: vector)

    @property
    def uniform(self) -> Value | None:
        """The scalar that all lanes certainly have."""
        is_uniform = self.ramp and not self.ramp.stride and not self.ramp.holds
        return self.ramp.base if self.ramp and is_uniform else None


class Gang(Builder):
    """Code is built to run only if some lane is active, so scalar ops need no guard."""

    def __init__(self, loc: Location, block: Block, width: int, target: Target) -> None:
        super().__init__(loc, block)
        self.width, self.target = width, target
        self.mask: Value | None = None  # None if all lanes are active.
        self._vectors: ChainMap[Lanes, Value] = ChainMap()
        self._built: list[Operation] = []

    @contextmanager
    def at(self, block: Block, anchor: Operation | None = None) -> Iterator[None]:
        vectors, mask = self._vectors, self.mask
        self._vectors = vectors.new_child()
        with super().at(block, anchor):
            yield
        self._vectors, self.mask = vectors, mask

    def insert(self, op: Operation) -> Operation:
        self._built.append(op)
        return super().insert(op)

    def discard(self) -> None:
        """Erase all that was built, even in blocks that no op holds yet."""
        for op in self._built:
            op.erase()

    def wide(self, type: Type) -> t.VectorType:
        if not t.is_number(type) or t.bit_width(type) > 64:
            raise Unfit
        return t.VectorType((self.width,), type)

    def numbers(self, values: Iterable[int], type: Type) -> Value:
        listed = list(values)
        return self(
            "arith.constant", value=DenseAttr.of(t.VectorType((len(listed),), type), listed)
        )

    def zeros(self, type: Type) -> Value:
        return emit.constant(self, 0, self.wide(type))

    def splat(self, scalar: Value) -> Value:
        return self("vector.broadcast", scalar, to=self.wide(scalar.type))

    def spread(self, ramp: Ramp) -> Value:
        start = self.splat(ramp.base)
        if not ramp.stride:
            return start
        steps = self.numbers((lane * ramp.stride for lane in range(self.width)), ramp.base.type)
        return emit.arith(self, "addi", start, steps)

    def vector(self, lanes: Lanes) -> Value:
        if lanes not in self._vectors:
            if lanes.recipe:
                self._vectors[lanes] = lanes.recipe()
            else:
                assert lanes.ramp is not None
                self._vectors[lanes] = self.spread(lanes.ramp)
        return self._vectors[lanes]

    def derived(self, ramp: Ramp, recipe: Callable[[], Value], sources: Sequence[Lanes]) -> Lanes:
        """Lanes that mostly follow a ramp, so that only the rare paths need their vector."""
        if ramp.holds is None:
            return Lanes.exact(ramp.base, ramp.stride)
        steps = 1 + sum(each.steps for each in sources)
        if steps > _LONGEST_RECIPE:
            return Lanes.of(recipe(), ramp)
        return Lanes(ramp.base.type, ramp, recipe, steps)

    def all_of(self, *conditions: Value | None) -> Value | None:
        given = list(dict.fromkeys(filter(None, conditions)))
        return emit.all_of(self, given) if given else None

    def permuted(self, vector: Value, sources: Iterable[int], other: Value | None = None) -> Value:
        mask = tuple(sources)
        type = t.VectorType((len(mask),), t.scalar_of(vector.type))
        return self("vector.shuffle", vector, other or vector, to=type, mask=mask)

    def reader(self, lanes: Lanes) -> Callable[[Value], Value]:
        """A function from a lane's number to its value.

        Vectors go through memory: AMD's Zen 4 mistakes an address that comes straight from a vector
        register for the one before, which makes a histogram six times slower.
        """
        ramp = lanes.ramp
        if lanes.recipe or ramp is None:
            vector = self.vector(lanes)
            copy = self("memref.alloca", to=t.MemRefType((self.width,), lanes.type), alignment=64)
            self.op("mlirun.store_lanes", vector, copy, emit.constant(self, 0))
            return lambda lane: self("mlirun.load_again", copy, [lane])

        def on_ramp(lane: Value) -> Value:
            distance = emit.resize(self, emit.arith(self, "muli", lane, ramp.stride), lanes.type)
            return emit.arith(self, "addi", ramp.base, distance)

        return on_ramp if ramp.stride else lambda _: ramp.base

    # Masks

    def within(self, condition: Value) -> Value:
        """The active lanes where a vector is true. Inactive ones may hold poison."""
        return emit.select(self, self.mask, condition, 0) if self.mask else condition

    def bits(self, mask: Value | None) -> Value:
        type = t.IntegerType(self.width)
        if mask is None:
            return emit.constant(self, -1, type)
        return emit.lane(self, self("vector.bitcast", mask, to=t.VectorType((1,), type)), 0)

    def any(self, mask: Value) -> Value:
        return emit.compare(self, "ne", self.bits(mask), 0)

    def last_lane(self) -> Value | int:
        if self.mask is None:
            return self.width - 1
        after = emit.resize(self, self("math.ctlz", self.bits(self.mask)), t.index)
        return emit.arith(self, "subi", self.width - 1, after)

    def each_lane(
        self, body: Callable[..., Sequence[Value]], inits: Sequence[Value] = ()
    ) -> list[Value]:
        """`body(lane, *carried)` for the active lanes, in order."""
        if self.mask is None:
            return emit.for_(self, 0, self.width, body, inits)

        def lowest(left: Value, *carried: Value) -> list[Value]:
            results = body(emit.resize(self, self("math.cttz", left), t.index), *carried)
            return [emit.arith(self, "andi", left, emit.arith(self, "subi", left, 1)), *results]

        def remains(left: Value, *carried: Value) -> Value:
            return emit.compare(self, "ne", left, 0)

        return emit.while_(self, [self.bits(self.mask), *inits], remains, lowest)[1:]
