"""Computing the values of a nest's body at points. Each is computed once, where first asked for."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from mlirun.ir.core import Operation, Value
from mlirun.passes.schedule.emitter import vectors
from mlirun.passes.schedule.emitter.code import Code
from mlirun.passes.schedule.emitter.memory import Place
from mlirun.passes.schedule.emitter.spaces import Point
from mlirun.passes.schedule.nests.model import Access, Axes, Nest


class Evaluator:
    """It serves one kernel. A value that does not change along a point's vector stays a scalar."""

    def __init__(self, code: Code, nest: Nest) -> None:
        self.code, self.nest, self.body = code, nest, nest.body
        self._places: dict[tuple[int, Axes], tuple[Point, object]] = {}
        self._tokens: dict[Hashable, object] = {}

    def _key(self, value: Value, point: Point) -> Hashable:
        axes = self.body.axes(value)
        if (id(point), axes) not in self._places:  # Formulas are slow to compare.
            counters = frozenset(x for x in point.counters.items() if x[0] in axes)
            bounds = frozenset(each for each in point.bounds if each.concerns(axes))
            vector = (point.axis, point.width, point.room) if point.axis in axes else None
            token = self._tokens.setdefault((counters, bounds, vector), object())
            self._places[id(point), axes] = point, token
        return value, self._places[id(point), axes][1]

    def known(self, value: Value, point: Point) -> Value | None:
        found: Value | None = self.code.recall(self._key(value, point))
        return found if self.body.owns(value) else value

    def bind(self, values: Iterable[Value], point: Point, results: Iterable[Value]) -> None:
        for value, result in zip(values, results, strict=True):
            self.code.remember(self._key(value, point), result)

    def _missing(self, values: Iterable[Value], point: Point) -> list[Value]:
        return self.body.behind(values, until=lambda value: self.known(value, point))

    def at(self, value: Value, point: Point) -> Value:
        for each in self._missing([value], point):
            if each in self.body.reads:
                place = Place(self.code, self.body.reads[each], point)
                self.bind([each], point, [place.load() if place.access.memref else place.number()])
            elif not self.known(each, point):
                assert each.op is not None, "a total or a carried value is not bound"
                self.run(each.op, point)
        result = self.known(value, point)
        assert result is not None
        return result

    def wide(self, value: Value, point: Point) -> Value:
        return vectors.spread(self.code, self.at(value, point), point.width)

    def run(self, op: Operation, point: Point) -> None:
        code, inputs = self.code, {x: self.at(x, point) for x in self.body.inputs(op)}
        width = max(map(vectors.width_of, inputs.values()), default=1) if self.nest.has_lanes else 1
        if width > 1:
            inputs = {x: vectors.spread(code, inputs.get(x, x), width) for x in op.operands}
        copy = code.copy(op, inputs)
        for result in copy.results:
            result.type = vectors.of(result.type, width)
        self.bind(op.results, point, copy.results)

    def run_effects(self, point: Point) -> None:
        for op in self.nest.effects:
            self.run(op, point)

    def preload(self, values: Sequence[Value], points: Sequence[Point]) -> None:
        """Start all the loads before any is waited for."""
        for point in points if self.nest.has_lanes else ():
            for each in self._missing(values, point):
                if each in self.body.reads:
                    self.at(each, point)

    def hoist(self, values: Sequence[Value], point: Point, moving: Iterable[int]) -> None:
        """Compute ahead of a loop what stays the same in it."""
        axes = frozenset(moving)
        for each in self._missing(values, point):
            if not self.body.axes(each) & axes:
                self.at(each, point)

    def store(self, writes: Sequence[tuple[Access, Value]], point: Point) -> None:
        values = [self.at(value, point) for _, value in writes]
        for (access, _), value in zip(writes, values, strict=True):
            Place(self.code, access, point).store(value)

    def turn(self, values: Sequence[Value], rows: Sequence[Point], along: Point) -> None:
        """Load as a square whatever runs along another axis than these points' vectors do.

        `along` is the square's first column, without the counter of the rows' own axis.
        """
        first = rows[0]
        assert along.axis is not None and first.axis is not None
        for each in self._missing(values, first):
            access = self.body.reads.get(each)
            if access and access.memref and access.is_turned(along.axis, first.axis):
                lanes = (self._column(first, lane, along) for lane in range(first.width))
                columns = [Place(self.code, access, point).load() for point in lanes]
                for row, vector in zip(rows, vectors.turned(self.code, columns), strict=True):
                    self.bind([each], row, [vector])

    def _column(self, first: Point, lane: int, along: Point) -> Point:
        point = first.lane(lane)
        others = tuple(each for each in point.bounds if along.axis not in each.axes)
        return Point(point.counters, others) | along
