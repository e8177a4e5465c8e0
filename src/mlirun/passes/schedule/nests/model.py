"""What a nest is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import gcd
from typing import NamedTuple, TypeAlias

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value
from mlirun.passes.schedule.nests.sizes import Size, guess, highest, total
from mlirun.support.location import Location

Axes: TypeAlias = frozenset[int]


class Dimension(NamedTuple):
    """One of a memref. Its index is `start`, plus a multiple of the counter of some axes."""

    size: Size
    stride: Size
    start: int
    factors: tuple[tuple[int, int], ...]  # An axis, and what its counter is multiplied by.
    is_window: bool = False  # Whether several points have the same index, as in a convolution.


def overlaps(
    factors: Iterable[tuple[int, int]], sizes: Mapping[int, Size] | Sequence[Size]
) -> bool:
    """Whether a sum of counters may be the same at two points."""
    reach = 0
    for axis, factor in sorted(factors, key=lambda each: abs(each[1])):
        if abs(factor) <= reach:
            return True
        reach += abs(factor) * (highest(sizes[axis]) - 1)
    return False


class Guard(NamedTuple):
    """It holds where a number lies from 0 up to `limit`."""

    number: Access
    limit: int


@dataclass(frozen=True, eq=False)
class Access:
    """The element `offset + Σ stride * counter` of a memref's buffer; with none, that number."""

    memref: Value | None
    offset: Size
    strides: Mapping[int, Size]  # For the axes along which it moves.
    dimensions: Sequence[Dimension] = ()
    is_aligned: bool = False  # Whether its buffer is known to start on 16 bytes.
    # Where one does not hold, the element is 0. Without a memref, the access says whether all do.
    guards: Sequence[Guard] = ()

    @property
    def element(self) -> Type:
        if self.memref is None:
            return t.i1 if self.guards else t.index
        return t.as_memref(self.memref.type).element

    @property
    def axes(self) -> Axes:
        return frozenset(self.strides).union(*(each.number.strides for each in self.guards))

    def distance(self, axis: int) -> int:
        """Roughly how far a step along an axis goes."""
        return abs(guess(self.strides.get(axis, 0)))

    def is_turned(self, along: int, across: int) -> bool:
        """Whether its neighbours lie along one axis, and it moves further along another."""
        return self.strides.get(along) == 1 and self.strides.get(across, 1) != 1

    def aligned_width(self, run: Run, width: int) -> int:
        """The widest vector along a run, up to this, that is not known to be misaligned."""
        stride = self.strides.get(run.axis)
        if self.memref is None or stride is None:
            return width
        steps = [self.offset, *(x for axis, x in self.strides.items() if axis not in run.axes)]
        is_dense = stride == 1 or not isinstance(stride, int)
        return gcd(width, *(step for step in steps if isinstance(step, int))) if is_dense else 1

    @property
    def is_window(self) -> bool:
        return any(each.is_window for each in self.dimensions)


def indexed(
    memref: Value, offset: Size, dimensions: Sequence[Dimension], is_aligned: bool
) -> Access:
    strides: dict[int, Size] = {}
    for dimension in dimensions:
        offset += dimension.start * dimension.stride
        for axis, factor in dimension.factors:
            strides[axis] = strides.get(axis, 0) + dimension.stride * factor
    moving = {axis: stride for axis, stride in strides.items() if stride != 0}
    return Access(memref, offset, moving, dimensions, is_aligned)


def dense_strides(axes: Sequence[int], sizes: Sequence[Size]) -> dict[int, Size]:
    return {axis: total(sizes[x] for x in axes[at + 1 :]) for at, axis in enumerate(axes)}


@dataclass(frozen=True, eq=False)
class Reduction:
    """Values that are carried along `axes`, in order, from `starts` to `totals`."""

    axes: Sequence[int]
    starts: Sequence[Value]
    carried: Sequence[Value]
    steps: Sequence[Value]  # What `carried` becomes.
    totals: Sequence[Value]

    @property
    def terms(self) -> Sequence[Value]:
        """What each step reads."""
        return self.steps


@dataclass(frozen=True, eq=False)
class Combining(Reduction):
    """It only combines a term with its total, so it has no order."""

    mnemonic: str
    term: Value  # Its type is that in which the terms are combined, and may be wider.
    factors: tuple[Value, Value] | None  # Of the term, if this is a sum of products.
    scales: Sequence[Value] = ()  # Constants that were taken out of the factors.

    @property
    def terms(self) -> Sequence[Value]:
        return self.factors or [self.term]


@dataclass(frozen=True, eq=False)
class Choosing(Reduction):
    """It keeps what belongs to the best key. Only the step with that key counts."""

    key: Value
    position: Value  # The number of the step.
    predicate: str  # Holds between a better key and a worse one.
    takes_last: bool  # Among equal keys.

    @property
    def terms(self) -> Sequence[Value]:
        return self.key, self.position


class Body:
    """Scalar ops on values that stand for elements. Values from outside are used as they are."""

    def __init__(self, loc: Location, words: Sequence[str] = ()) -> None:
        self.b = Builder(loc, Block())
        self.words = words  # For the ops that it is made of.
        self.reads: dict[Value, Access] = {}
        self.reductions: dict[Value, Reduction] = {}  # By each of their totals.
        self._axes: dict[Value, Axes] = {}

    def unknown(self, type: Type, axes: Iterable[int]) -> Value:
        value = self.b.block.add_argument(type)
        self._axes[value] = frozenset(axes)
        return value

    def read(self, access: Access) -> Value:
        value = self.unknown(access.element, access.axes)
        self.reads[value] = access
        return value

    def pin(self, op: Operation, axes: Iterable[int]) -> None:
        """Let an op run once at each point of these axes, whatever its operands are."""
        self._axes.update(dict.fromkeys(op.results, frozenset(axes)))

    def owns(self, value: Value) -> bool:
        return value.home is self.b.block

    def inputs(self, op: Operation) -> list[Value]:
        """The body's values that an op or its regions use."""
        used = (x for each in op.walk() for x in each.operands) if op.regions else op.operands
        return [value for value in used if self.owns(value)]

    def axes(self, value: Value) -> Axes:
        """Those along which a value may change."""
        if value not in self._axes:
            for each in self.behind([value]):
                if each.op and each not in self._axes:
                    inputs = (self._axes[x] for x in self.inputs(each.op))
                    self._axes[each] = frozenset().union(*inputs)
        return self._axes.get(value, frozenset())

    def behind(
        self, values: Iterable[Value], until: Callable[[Value], object] | None = None
    ) -> list[Value]:
        """These values and all that they are computed from, inputs first.

        `until` may be a test for values that need not be followed.
        """
        found: dict[Value, None] = {}
        seen: set[Value] = set()
        pending = [(value, False) for value in list(values)[::-1] if self.owns(value)]
        while pending:
            value, is_ready = pending.pop()
            if is_ready:
                found[value] = None
            elif value not in seen and not (until and until(value)):
                seen.add(value)
                pending.append((value, True))
                pending += [(x, False) for x in self.inputs(value.op)[::-1]] if value.op else []
        return list(found)

    def accesses(self, values: Iterable[Value]) -> list[Access]:
        return [self.reads[value] for value in self.behind(values) if value in self.reads]

    def discard(self) -> None:
        for op in self.b.block.ops():
            op.erase()


@dataclass(frozen=True, eq=False)
class Nest:
    """For each point of the `parallel` axes: reductions along the `inner` ones, then writes.

    A write may move along the inner axes too, as that of a softmax does. Every read sees memory
    as it was before the nest. Both lists of axes end with the one that should change fastest.
    """

    body: Body
    sizes: Sequence[Size]
    parallel: Sequence[int]
    inner: Sequence[int]
    writes: Sequence[tuple[Access, Value]]
    effects: Sequence[Operation] = ()  # Ops that must run at each point, in this order.
    has_lanes: bool = True  # Whether all its ops work on lanes.
    # Reductions that stand in for the body's own.
    replaced: Mapping[Reduction, Reduction] = field(default_factory=dict)
    role: str = ""  # What it does for the body's ops, if it only helps.

    @property
    def loc(self) -> Location:
        return self.body.b.loc

    def count(self, axes: Iterable[int]) -> Size:
        return total(self.sizes[axis] for axis in axes)

    def is_inner(self, access: Access) -> bool:
        return not set(self.inner).isdisjoint(access.axes)

    def _reductions_behind(self, values: Iterable[Value]) -> list[Reduction]:
        found = (self.body.reductions.get(value) for value in self.body.behind(values))
        return list(dict.fromkeys(self.replaced.get(x, x) for x in found if x))

    @cached_property
    def rounds(self) -> list[list[Reduction]]:
        """The reductions that the writes need. Each round uses the totals of earlier ones."""
        levels: dict[Reduction, int] = {}

        def level(reduction: Reduction) -> int:
            if reduction not in levels:
                earlier = self._reductions_behind([*reduction.starts, *reduction.terms])
                levels[reduction] = 1 + max(map(level, earlier), default=-1)
            return levels[reduction]

        needed = self._reductions_behind(value for _, value in self.writes)
        last = max(map(level, needed), default=-1)
        return [[x for x in levels if levels[x] == at] for at in range(last + 1)]

    @property
    def reductions(self) -> list[Reduction]:
        return [each for round in self.rounds for each in round]

    @property
    def is_ordered(self) -> bool:
        return any(type(each) is Reduction for each in self.reductions)

    @property
    def inner_writes(self) -> list[tuple[Access, Value]]:
        return [each for each in self.writes if self.is_inner(each[0])]

    @property
    def outer_writes(self) -> list[tuple[Access, Value]]:
        return [each for each in self.writes if not self.is_inner(each[0])]

    @property
    def sweeps(self) -> int:
        """How many times it goes along the inner axes."""
        return len(self.rounds) + bool(self.inner_writes)

    @cached_property
    def outer_accesses(self) -> list[Access]:
        """Those beside the reductions' steps."""
        starts = (value for each in self.reductions for value in each.starts)
        used = (value for op in self.effects for value in self.body.inputs(op))
        reads = self.body.accesses([*starts, *used, *(value for _, value in self.writes)])
        return [*(access for access, _ in self.writes), *reads]

    @cached_property
    def accesses(self) -> list[Access]:
        used = [x for each in self.reductions for x in (*each.terms, *each.steps)]
        return list(dict.fromkeys(self.outer_accesses + self.body.accesses(used)))


class Run(NamedTuple):
    """Axes that some accesses walk as one. The last stands for all, and the others stay at 0."""

    axes: tuple[int, ...]
    size: Size

    @property
    def axis(self) -> int:
        return self.axes[-1]


def runs_of(axes: Sequence[int], sizes: Sequence[Size], accesses: Sequence[Access]) -> list[Run]:
    return joined_runs([Run((axis,), sizes[axis]) for axis in axes], accesses)


def joined_runs(runs: Sequence[Run], accesses: Sequence[Access]) -> list[Run]:
    joined: list[Run] = []
    accesses = [*accesses, *(guard.number for each in accesses for guard in each.guards)]
    for run in runs:
        if joined and all(
            x.strides.get(joined[-1].axis, 0) == x.strides.get(run.axis, 0) * run.size
            for x in accesses
        ):
            outer = joined.pop()
            run = Run(outer.axes + run.axes, outer.size * run.size)
        joined.append(run)
    return joined
