"""The kernel of `Panels`: a product on one core of the CPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter import memory, vectors
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.folds import Folds
from mlirun.passes.schedule.emitter.sharing import Partials
from mlirun.passes.schedule.emitter.spaces import Point, Space
from mlirun.passes.schedule.emitter.tiles import Grid, Tile, factor_at, is_zero_beyond, spaces_of
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.model import Access
from mlirun.passes.schedule.nests.products import Factor, Product
from mlirun.passes.schedule.nests.sizes import (
    Size,
    clamped,
    highest,
    most,
    parts,
    rounded_up,
)
from mlirun.passes.schedule.plans.model import Panels

MOST_WASTE = 0.2


@dataclass(frozen=True)
class _Span:
    """The positions of a space that a block takes at a time."""

    space: Space
    start: Size
    count: Size

    @staticmethod
    def numbered(space: Space, number: Size, length: Size) -> _Span:
        return _Span(space, number * length, clamped(space.count - number * length, 0, length))

    def walk(self, code: Code, width: int, visit: Callable[[Size, Point], None]) -> None:
        """`visit` is given positions from 0 on."""
        end = self.start + self.count
        self.space.walk(code, self.start, end, width, lambda at, x, _: visit(at - self.start, x))

    def seen_by(self, accesses: Sequence[Access]) -> _Span:
        return replace(self, space=self.space.seen_by(accesses))


class _Core:
    def __init__(
        self, code: Code, product: Product, plan: Panels, spaces: Sequence[Space], tile: Tile
    ) -> None:
        self.code, self.product, self.plan, self.tile = code, product, plan, tile
        self.values, width = Evaluator(code, product.nest), plan.width
        self.rows = _Span.numbered(spaces[0], tile.row, plan.rows)
        self.columns = _Span.numbered(spaces[1], tile.column, plan.columns)
        rows, columns, self.deepest = map(highest, (plan.rows, plan.columns, plan.depth))
        # The first factor is only ever broadcast, so it keeps its direction.
        self.along_depth = product.runs_along_depth(product.rows)
        self.pitch = (self.deepest if self.along_depth else rows + -rows % width) + width
        count = self.pitch * (rows if self.along_depth else self.deepest)
        self.first = code.shared(count, product.type)
        self.panel = (self.deepest + 1) * plan.share[1]
        self.second = code.shared(self.panel * columns // plan.share[1], product.type)
        self.sum_pitch = columns + plan.share[1]
        self.sums = code.shared(rows * self.sum_pitch, product.type)

    def _in_first(self, row: Size, deep: Size) -> Size:
        return row * self.pitch + deep if self.along_depth else deep * self.pitch + row

    def _in_second(self, column: Size, deep: Size) -> Size:
        share = self.plan.share[1]
        return column // share * self.panel + deep * share + column % share

    def _put(self, factor: Factor, own: Point, depth: Point, buffer: Value, index: Size) -> None:
        point = self.tile.batch | own | depth
        vector = factor_at(self.values, factor.value, point, depth, is_zero_beyond(factor, depth))
        memory.write(self.code, vector, buffer, index)

    def pack_first(self, depth: _Span) -> None:
        code, factor = self.code, self.product.rows
        rows, depth = self.rows.seen_by(factor.accesses), depth.seen_by(factor.accesses)
        outer, inner = (rows, depth) if self.along_depth else (depth, rows)

        def line(number: Size, fixed: Point) -> None:
            def put(at: Size, point: Point) -> None:
                own, deep = (fixed, point) if self.along_depth else (point, fixed)
                self._put(factor, own, deep, self.first, number * self.pitch + at)

            inner.walk(code, inner.space.widest(self.plan.width), put)

        outer.walk(code, 1, line)
        self._clear(rows.count, self.plan.share[0], depth.count, self.first, self._in_first)

    def pack_second(self, depth: _Span) -> None:
        code, factor, width = self.code, self.product.columns, self.plan.width
        columns, depth = self.columns.seen_by(factor.accesses), depth.seen_by(factor.accesses)
        widths = columns.space.widest(width), depth.space.widest(width)
        is_turned = self.product.runs_along_depth(factor) and widths == (width, width)

        def line(deep: Size, fixed: Point) -> None:
            def put(at: Size, point: Point) -> None:
                self._put(factor, point, fixed, self.second, self._in_second(at, deep))

            columns.walk(code, widths[0], put)

        def strip(at: Size, point: Point) -> None:
            def square(deep: Size, along: Point) -> None:
                lanes = [along.lane(lane) for lane in range(width)]
                rows = [self.tile.batch | point | lane for lane in lanes]
                self.values.turn([factor.value], rows, along)
                is_zero = is_zero_beyond(factor, along)
                for number, (lane, row) in enumerate(zip(lanes, rows, strict=True)):
                    vector = factor_at(self.values, factor.value, row, lane, is_zero)
                    memory.write(code, vector, self.second, self._in_second(at, deep + number))

            depth.walk(code, width, square)

        def down(at: Size, point: Point) -> None:
            def put(deep: Size, fixed: Point) -> None:
                self._put(factor, point, fixed, self.second, self._in_second(at, deep))

            depth.walk(code, 1, put)

        if is_turned:
            columns.walk(code, width, strip)
        elif len(columns.space.runs) > 1 and any(each.is_window for each in factor.accesses):
            columns.walk(code, widths[0], down)  # Its rows are short, and cost more to find.
        else:
            depth.walk(code, 1, line)
        self._clear(columns.count, self.plan.share[1], depth.count, self.second, self._in_second)

    def _clear(
        self,
        count: Size,
        share: int,
        depth: Size,
        buffer: Value,
        index: Callable[[Size, Size], Size],
    ) -> None:
        """The rest of the last share. Its sums are never used, but subnormal leftovers are slow."""
        code, zero = self.code, vectors.zero(self.code, self.product.type)

        def line(own: Size, _: Values) -> None:
            code.loop(0, depth, lambda deep, _: memory.write(code, zero, buffer, index(own, deep)))

        code.loop(count, rounded_up(count, share), line, unroll=1)

    def multiply(self, depth: Size, is_first: Value | bool) -> None:
        code, (height, width) = self.code, self.plan.share

        def share(top: Size, left: Size) -> None:
            places = [(top + row) * self.sum_pitch + left for row in range(height)]

            def step(deep: Size, sums: Values) -> Values:
                second = memory.read(code, self.second, self._in_second(left, deep), width)
                indices = (self._in_first(top + row, deep) for row in range(height))
                firsts = (
                    vectors.spread(code, memory.read(code, self.first, x), width) for x in indices
                )
                pairs = zip(firsts, sums, strict=True)
                return [vectors.multiply_add(code, first, second, sum) for first, sum in pairs]

            starts = code.when(
                is_first,
                lambda: [vectors.zero(code, vectors.of(self.product.type, width))] * height,
                lambda: [memory.read(code, self.sums, place, width) for place in places],
            )
            for place, sum in zip(places, code.loop(0, depth, step, starts, unroll=4), strict=True):
                memory.write(code, sum, self.sums, place)

        def panel(number: Size, _: Values) -> None:
            rows = parts(self.rows.count, height)
            code.loop(0, rows, lambda at, _: share(at * height, number * width), unroll=1)

        code.loop(0, parts(self.columns.count, width), panel, unroll=1)

    def finish(self, partials: Partials) -> None:
        nest = self.product.nest
        rows, columns = (each.seen_by(nest.outer_accesses) for each in (self.rows, self.columns))
        folds, width = Folds(self.values, nest.reductions), columns.space.widest(self.plan.width)

        def line(row: Size, fixed: Point) -> None:
            def take(at: Size, point: Point) -> None:
                sums = memory.read(self.code, self.sums, row * self.sum_pitch + at, width)
                place = self.tile.batch | fixed | point
                partials.finish(folds, [([sums], place)], self.tile.part)

            columns.walk(self.code, width, take)

        rows.walk(self.code, 1, line)


def launch_panels(code: Code, product: Product, plan: Panels, partials: Partials) -> None:
    spaces = spaces_of(product, plan.width, MOST_WASTE)
    if product.runs_along_depth(product.rows):
        spaces[0] = replace(spaces[0], granule=1)
    rows, columns, depth = spaces
    counts = parts(rows.count, plan.rows), parts(columns.count, plan.columns)
    grid = Grid(product, *counts, plan.parts)
    steps = most(parts(parts(depth.count, plan.depth), plan.parts), 1)

    def kernel(block: Size, _: Size) -> None:
        core = _Core(code, product, plan, spaces, grid.tile(block))

        def step(number: Size, _: Values) -> None:
            span = _Span.numbered(depth, core.tile.part * steps + number, plan.depth)
            core.pack_first(span)
            core.pack_second(span)
            core.multiply(span.count, code.equal(number, 0))

        code.loop(0, steps, step, unroll=1)
        core.finish(partials)

    code.launch(grid.blocks, 1, plan, kernel)
