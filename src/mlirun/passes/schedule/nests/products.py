"""Recognising a matrix product in a nest. A convolution is one too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Value
from mlirun.passes.schedule.nests.model import Access, Combining, Nest, Run, runs_of
from mlirun.passes.schedule.nests.reductions import unwidened
from mlirun.passes.schedule.nests.sizes import Size, guess


@dataclass(frozen=True, eq=False)
class Factor:
    nest: Nest
    value: Value  # In the type of the sum.
    axes: Sequence[int]  # The parallel ones that only it has.

    @cached_property
    def narrow(self) -> Value:
        """As tensor cores take it. An 8-bit float is exact in f16, whose sums keep more bits."""
        body = self.nest.body
        value = unwidened(body, self.value)
        return emit.widen(body.b, value, t.f16) if value.type in t.FLOAT8 else value

    @cached_property
    def accesses(self) -> list[Access]:
        return self.nest.body.accesses([self.value])

    @property
    def load(self) -> Access | None:
        """Its only access, if it computes nothing."""
        access = self.nest.body.reads.get(self.narrow)
        return access if access and access.memref else None

    @property
    def count(self) -> Size:
        return self.nest.count(self.axes)

    @cached_property
    def runs(self) -> list[Run]:
        return runs_of(self.axes, self.nest.sizes, self.accesses + self.nest.outer_accesses)

    def distance(self, axis: int) -> int:
        """Roughly how far its largest access goes with a step along an axis."""
        leader = max(self.accesses, key=lambda each: (bool(each.memref), len(each.strides)))
        return leader.distance(axis) or 1 << 62


@dataclass(frozen=True, eq=False)
class Product:
    """Each of a batch of sums is `rows` times `columns`. The output runs along the columns."""

    nest: Nest
    sum: Combining
    rows: Factor
    columns: Factor
    batch: Sequence[int]
    depth: Sequence[int]

    @property
    def factors(self) -> tuple[Factor, Factor]:
        return self.rows, self.columns

    @property
    def type(self) -> Type:
        return self.sum.term.type

    @property
    def narrow_type(self) -> Type:
        """The narrowest type that holds both factors."""
        first, second = (factor.narrow.type for factor in self.factors)
        return first if first is second else self.type

    @cached_property
    def depth_runs(self) -> list[Run]:
        return runs_of(self.depth, self.nest.sizes, self.rows.accesses + self.columns.accesses)

    @cached_property
    def batch_runs(self) -> list[Run]:
        return runs_of(self.batch, self.nest.sizes, self.nest.accesses)

    def runs_along_depth(self, factor: Factor) -> bool:
        """Whether its neighbours in memory lie along the depth, and not along its own axes."""
        along_depth, across = factor.distance(self.depth[-1]), factor.distance(factor.axes[-1])
        is_window = along_depth == 1 and any(
            {self.depth[-1], factor.axes[-1]} <= dict(each.factors).keys()
            for access in factor.accesses
            for each in access.dimensions
            if each.is_window
        )
        return along_depth < across and not is_window

    @property
    def operations(self) -> int:
        return guess(self.nest.count([*self.nest.parallel, *self.depth]), 1 << 36)


def product_of(nest: Nest) -> Product | None:
    sum = nest.reductions[0] if len(nest.reductions) == 1 else None
    if not isinstance(sum, Combining) or not sum.factors or nest.inner_writes or not nest.has_lanes:
        return None
    first, second = map(nest.body.axes, sum.factors)
    if not first & second >= set(nest.inner) or not first | second >= set(nest.parallel):
        return None
    batch = [axis for axis in nest.parallel if axis in first & second]
    sides = [
        (value, [axis for axis in nest.parallel if axis not in others])
        for value, others in zip(sum.factors, (second, first), strict=True)
    ]
    if not all(axes for _, axes in sides):
        return None
    sides.sort(key=lambda side: nest.parallel.index(side[1][-1]))
    ordered = replace(nest, parallel=[*batch, *sides[0][1], *sides[1][1]])
    rows, columns = (Factor(ordered, *side) for side in sides)
    return Product(ordered, sum, rows, columns, batch, nest.inner)
