"""Numbering the points of some axes, and walking through them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeAlias

from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.formulas import Condition
from mlirun.passes.schedule.nests.model import Access, Axes, Run, joined_runs
from mlirun.passes.schedule.nests.sizes import (
    Size,
    clamped,
    divides,
    highest,
    least,
    lowest,
    most,
    parts,
    rounded_up,
    total,
)


class Bound(NamedTuple):
    """Along these axes, a point exists only if `value` is below `limit`."""

    axes: Axes
    value: Size
    limit: Size

    def concerns(self, axes: Axes) -> bool:
        return not self.axes or not self.axes.isdisjoint(axes)


@dataclass(frozen=True)
class Point:
    """A place in a nest, or `width` neighbours along one axis. An axis that it lacks is at 0."""

    counters: Mapping[int, Size] = field(default_factory=dict)
    bounds: tuple[Bound, ...] = ()
    axis: int | None = None
    width: int = 1
    room: Size | None = None  # How many of the neighbours exist, if that may be fewer than all.

    def __or__(self, other: Point) -> Point:
        wide = other if other.width > 1 else self
        counters, bounds = {**self.counters, **other.counters}, self.bounds + other.bounds
        return Point(counters, bounds, wide.axis, wide.width, wide.room)

    def moved(self, axis: int, distance: Size) -> Point:
        return replace(self, counters={**self.counters, axis: self.counters[axis] + distance})

    def lane(self, number: int) -> Point:
        assert self.axis is not None
        edge = () if self.room is None else (Bound(frozenset([self.axis]), number, self.room),)
        return Point(self.moved(self.axis, number).counters, self.bounds + edge)

    def exists(self, code: Code, axes: Axes | None = None) -> Condition:
        """Its bounds, or those that concern some axes. They say nothing of `room`."""
        bounds = (x for x in self.bounds if axes is None or x.concerns(axes))
        return code.all(code.less(each.value, each.limit) for each in bounds)


Visit: TypeAlias = Callable[[Size, Point, Values], "Values | None"]


def _counters(runs: Sequence[Run], number: Size) -> dict[int, Size]:
    counters: dict[int, Size] = {}
    for run in runs[:0:-1]:
        number, counters[run.axis] = number // run.size, number % run.size
    return counters | {run.axis: number for run in runs[:1]}


def _edge(run: Run, counter: Size, width: int) -> tuple[tuple[Bound, ...], Size | None]:
    """The bound or the room of a vector that starts at a multiple of its width."""
    if lowest(run.size - counter) >= width:
        return (), None
    if divides(width, run.size):
        return (Bound(frozenset(run.axes), counter, run.size),), None
    return (), run.size - counter


@dataclass(frozen=True)
class Space:
    """Positions count through the runs, the last fastest. That is padded to whole granules."""

    runs: Sequence[Run]
    granule: int = 1

    @property
    def length(self) -> Size:
        """Of the last run, with its padding."""
        return rounded_up(self.runs[-1].size, self.granule) if self.runs else 1

    @property
    def count(self) -> Size:
        return total(run.size for run in self.runs[:-1]) * self.length

    @property
    def axes(self) -> Axes:
        return frozenset(axis for run in self.runs for axis in run.axes)

    def seen_by(self, accesses: Sequence[Access]) -> Space:
        """The same numbering, with as few runs as these accesses need."""
        if self.runs and divides(self.granule, self.runs[-1].size):
            return replace(self, runs=joined_runs(self.runs, accesses))
        return replace(self, runs=[*joined_runs(self.runs[:-1], accesses), *self.runs[-1:]])

    def in_whole_vectors(self, width: int) -> Space:
        """With the knowledge that a width divides the last run."""
        *others, last = self.runs
        return replace(self, runs=[*others, last._replace(size=last.size // width * width)])

    def widest(self, width: int) -> int:
        """The widest vector, up to this, that never reaches from one row into the next."""
        while len(self.runs) > 1 and not divides(width, self.length):
            width //= 2
        return width if self.runs else 1

    def point(self, position: Size, width: int = 1, is_inside: bool = False) -> Point:
        """With `is_inside`, the position is known to be below the count."""
        is_inside |= highest(position - self.count) < 0
        beyond = () if is_inside else (Bound(self.axes, position, self.count),)
        if not self.runs:
            return Point({}, beyond)
        last, is_row = self.runs[-1], len(self.runs) == 1
        counter = position if is_row else position % self.length
        bounds, room = _edge(last, counter, width)
        if (is_inside or not is_row) and divides(max(width, self.granule), last.size):
            bounds = ()
        counters = _counters(self.runs[:-1], position // self.length) | {last.axis: counter}
        axis = last.axis if width > 1 else None
        return Point(counters, bounds + (() if is_row else beyond), axis, width, room)

    def walk(
        self, code: Code, start: Size, end: Size, width: int, visit: Visit, carried: Values = ()
    ) -> Values:
        """Visit in order the vectors from one position to another, which lie within the count.

        The width must be one that `widest` gives. Only the end of a row is masked.
        """
        if not self.runs:
            return visit(0, Point(), carried) or ()
        lengths = [*(run.size for run in self.runs[:-1]), self.length]
        # The runs from this one on are visited whole, as plain loops.
        first_whole = next(
            at
            for at in range(len(lengths) + 1)
            if (start, end) == (0, self.count)
            or at == len(lengths)
            or (at and all(divides(total(lengths[at:]), each) for each in (start, end)))
        )
        is_cut = first_whole == len(lengths)

        def nested(number: Size, counters: dict[int, Size], carried: Values) -> Values:
            if len(counters) == len(lengths) - 1:
                first = number * self.length
                ends = (start - first, end - first) if is_cut else (0, self.length)
                return self._walk_row(code, first, counters, ends, width, visit, carried)
            run = self.runs[len(counters)]

            def step(at: Size, carried: Values) -> Values:
                return nested(number * run.size + at, {**counters, run.axis: at}, carried)

            return code.loop(0, run.size, step, carried)

        outer = self.runs[: first_whole - is_cut]
        if not outer:
            return nested(0, {}, carried)
        each = total(lengths[len(outer) :])
        numbers = start // each, parts(end, each)
        return code.loop(*numbers, lambda at, x: nested(at, _counters(outer, at), x), carried)

    def _walk_row(
        self,
        code: Code,
        first: Size,
        counters: Mapping[int, Size],
        ends: tuple[Size, Size],
        width: int,
        visit: Visit,
        carried: Values,
    ) -> Values:
        (low, high), last = ends, self.runs[-1]
        if len(self.runs) > 1:
            low, high = most(low, 0), least(high, self.length)
        low, high = low // width, parts(high, width)

        def vector(is_last: bool, at: Size, carried: Values) -> Values | None:
            bounds, room = _edge(last, at * width, width) if is_last else ((), None)
            axis = last.axis if width > 1 else None
            point = Point({**counters, last.axis: at * width}, bounds, axis, width, room)
            return visit(first + at * width, point, carried)

        if last.size == self.length and divides(width, last.size):
            return code.loop(low, high, partial(vector, False), carried)
        full = last.size // width
        full = full if ends == (0, self.length) else clamped(full, low, high)
        carried = code.loop(low, full, partial(vector, False), carried)
        return code.loop(full, high, partial(vector, True), carried, unroll=1)


@dataclass(frozen=True)
class Boxes:
    """Positions count through boxes of the given sides, and within each with the last fastest."""

    runs: Sequence[Run]
    sides: Sequence[int]

    @property
    def count(self) -> Size:
        pairs = zip(self.runs, self.sides, strict=True)
        return total(rounded_up(run.size, side) for run, side in pairs)

    def counters(self, box: Size, place: Size) -> list[Size]:
        """For each run, that of a place in a box."""
        counters: list[Size] = []
        for run, side in zip(self.runs[::-1], self.sides[::-1], strict=True):
            is_first, boxes = len(counters) == len(self.runs) - 1, parts(run.size, side)
            counters.append((box if is_first else box % boxes) * side + place % side)
            box, place = box // boxes, place // side
        return counters[::-1]

    def point(self, box: Size, place: Size, width: int = 1) -> Point:
        point = Point()
        for run, side, counter in zip(
            self.runs, self.sides, self.counters(box, place), strict=True
        ):
            own = width if run is self.runs[-1] else 1
            bounds, room = ((), None) if divides(side, run.size) else _edge(run, counter, own)
            point |= Point({run.axis: counter}, bounds, run.axis if own > 1 else None, own, room)
        return point
