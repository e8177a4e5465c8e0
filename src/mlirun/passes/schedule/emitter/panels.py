"""The kernel of `Panels`: a product on one core of the CPU."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from mlirun.ir import types as t
from mlirun.ir.core import Value
from mlirun.ir.effects import behind_views
from mlirun.passes.schedule.emitter import memory, vectors
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.folds import Folds
from mlirun.passes.schedule.emitter.sharing import Partials
from mlirun.passes.schedule.emitter.spaces import Point, Space
from mlirun.passes.schedule.emitter.tiles import Grid, Tile, factor_at, is_zero_beyond, spaces_of
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.amounts import Amount
from mlirun.passes.schedule.nests.model import Access
from mlirun.passes.schedule.nests.products import Factor, Product
from mlirun.passes.schedule.nests.sizes import (
    Size,
    clamped,
    divided,
    guess,
    highest,
    most,
    parts,
    rounded_up,
)
from mlirun.passes.schedule.plans.model import Panels

MOST_WASTE = 0.2
_CACHE_LINE = 64
_MOST_USES = 512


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


class _Layout:
    """How a stage of each factor lies once it is packed."""

    def __init__(self, product: Product, plan: Panels, depth: Space) -> None:
        rows, columns, deepest = map(highest, (plan.rows, plan.columns, plan.depth))
        # The first factor is only ever broadcast, so it keeps its direction.
        self.along_depth = product.runs_along_depth(product.rows)
        self.pitch = (deepest if self.along_depth else rows + -rows % plan.width) + plan.width
        self.panel = (deepest + 1) * plan.share[1]
        self.stages = {
            product.rows: self.pitch * (rows if self.along_depth else deepest),
            product.columns: self.panel * columns // plan.share[1],
        }
        self.steps = most(parts(parts(depth.count, plan.depth), plan.parts), 1)  # In each part.
        self.stage_count = self.steps * plan.parts


class _Core:
    def __init__(
        self,
        code: Code,
        product: Product,
        plan: Panels,
        spaces: Sequence[Space],
        tile: Tile,
        packed: Mapping[Factor, Value],
    ) -> None:
        """A factor in `packed` has all its stages there, one after the other."""
        self.code, self.product, self.plan, self.tile = code, product, plan, tile
        self.values, self.packed = Evaluator(code, product.nest), packed
        self.rows = _Span.numbered(spaces[0], tile.row, plan.rows)
        self.columns = _Span.numbered(spaces[1], tile.column, plan.columns)
        self.depth_space, self.layout = spaces[2], _Layout(product, plan, spaces[2])
        self._starts: dict[Factor, Size] = dict.fromkeys(product.factors, 0)
        self._buffers = dict(packed)

    def prepare(self) -> None:
        """Take the workgroup memory for multiplying."""
        code, product, plan = self.code, self.product, self.plan
        for factor in (each for each in product.factors if each not in self.packed):
            self._buffers[factor] = code.shared(self.layout.stages[factor], product.type)
        self.sum_pitch = highest(plan.columns) + plan.share[1]
        self.sums = code.shared(highest(plan.rows) * self.sum_pitch, product.type)

    @property
    def first(self) -> Value:
        return self._buffers[self.product.rows]

    @property
    def second(self) -> Value:
        return self._buffers[self.product.columns]

    def go_to(self, stage: Size) -> _Span:
        for factor, number in zip(self.product.factors, self.tile[1:3], strict=True):
            if factor in self.packed:
                before = number * self.layout.stage_count + stage
                self._starts[factor] = before * self.layout.stages[factor]
        return _Span.numbered(self.depth_space, stage, self.plan.depth)

    def _in_first(self, row: Size, deep: Size) -> Size:
        line, at = (row, deep) if self.layout.along_depth else (deep, row)
        return self._starts[self.product.rows] + line * self.layout.pitch + at

    def _in_second(self, column: Size, deep: Size) -> Size:
        share, start = self.plan.share[1], self._starts[self.product.columns]
        return start + column // share * self.layout.panel + deep * share + column % share

    def pack(self, factor: Factor, depth: _Span) -> None:
        (self._pack_first if factor is self.product.rows else self._pack_second)(depth)

    def _put(self, factor: Factor, own: Point, depth: Point, buffer: Value, index: Size) -> None:
        point = self.tile.batch | own | depth
        vector = factor_at(self.values, factor.value, point, depth, is_zero_beyond(factor, depth))
        memory.write(self.code, vector, buffer, index)

    def _pack_first(self, depth: _Span) -> None:
        code, factor = self.code, self.product.rows
        rows, depth = self.rows.seen_by(factor.accesses), depth.seen_by(factor.accesses)
        along_depth = self.layout.along_depth
        outer, inner = (rows, depth) if along_depth else (depth, rows)

        def line(number: Size, fixed: Point) -> None:
            def put(at: Size, point: Point) -> None:
                own, deep = (fixed, point) if along_depth else (point, fixed)
                index = self._in_first(number, at) if along_depth else self._in_first(at, number)
                self._put(factor, own, deep, self.first, index)

            inner.walk(code, inner.space.widest(self.plan.width), put)

        outer.walk(code, 1, line)
        self._clear(rows.count, self.plan.share[0], depth.count, self.first, self._in_first)

    def _pack_second(self, depth: _Span) -> None:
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

            def row(at: Size, _: Values) -> None:
                if self.product.columns in self.packed:
                    self._prefetch(self._in_second((number + 1) * width, 0), at, rows)
                share(at * height, number * width)

            code.loop(0, rows, row, unroll=1)

        code.loop(0, parts(self.columns.count, width), panel, unroll=1)

    def _prefetch(self, panel: Size, number: Size, count: Size) -> None:
        """One of so many parts of a panel, which would otherwise come from memory all at once."""
        code, line = self.code, _CACHE_LINE // t.byte_size(self.product.type)
        lines = parts(parts(self.layout.panel, line), count)

        def fetch(at: Size, _: Values) -> None:
            index = code.value(panel + (number * lines + at) * line)
            code.op("mlirun.prefetch", self.second, [index])

        code.loop(0, lines, fetch, unroll=1)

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
    counts = parts(spaces[0].count, plan.rows), parts(spaces[1].count, plan.columns)
    grid, layout = Grid(product, *counts, plan.parts), _Layout(product, plan, spaces[2])
    packed = {
        factor: code.scratch(count * layout.stage_count * layout.stages[factor], product.type)
        for factor, count in zip(product.factors, counts, strict=True)
        if _is_packed_at_load(code, product, factor, plan)
    }

    def pack(factor: Factor, block: Size, _: Size) -> None:
        number, stage = divided(block, layout.stage_count)
        tile = Tile(grid.batches.point(0, is_inside=True), number, number, 0)
        core = _Core(code, product, plan, spaces, tile, packed)
        core.pack(factor, core.go_to(stage))

    def kernel(block: Size, _: Size) -> None:
        core = _Core(code, product, plan, spaces, grid.tile(block), packed)
        core.prepare()

        def step(number: Size, _: Values) -> None:
            span = core.go_to(core.tile.part * layout.steps + number)
            for factor in (each for each in product.factors if each not in packed):
                core.pack(factor, span)
            core.multiply(span.count, code.equal(number, 0))

        code.loop(0, layout.steps, step, unroll=1)
        core.finish(partials)

    whole, code.amount = code.amount, Amount(("pack", *code.amount.words))
    for factor, count in zip(product.factors, counts, strict=True):
        if factor in packed:
            code.launch(count * layout.stage_count, 1, plan, partial(pack, factor))
    code.amount = whole
    code.launch(grid.blocks, 1, plan, kernel)
    for scratch in packed.values():
        code.free(scratch)


def _is_packed_at_load(code: Code, product: Product, factor: Factor, plan: Panels) -> bool:
    """Whether it is constant, and used so few times that packing it would take a fair share."""
    other = product.columns if factor is product.rows else product.rows
    sizes = plan.rows, plan.columns, plan.depth, plan.parts, factor.count
    is_static = all(isinstance(x, int) for x in (*sizes, product.nest.count(product.depth)))
    read = (behind_views(each.memref) for each in factor.accesses if each.memref)
    is_constant = is_static and not product.batch and all(x in code.constants for x in read)
    return (
        is_constant
        and not any(x.is_window for x in factor.accesses)
        and guess(other.count) <= _MOST_USES
    )
