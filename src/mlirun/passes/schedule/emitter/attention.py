"""The kernel of `Passes`: an attention whose scores never leave the registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce

from mlirun.builders import emit
from mlirun.dialects.gpu.attributes import WORKGROUP
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.passes.schedule.emitter import vectors
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.folds import Folds
from mlirun.passes.schedule.emitter.sharing import across_neighbours
from mlirun.passes.schedule.emitter.spaces import Point, Space
from mlirun.passes.schedule.emitter.staging import Stager
from mlirun.passes.schedule.emitter.tiles import factor_at
from mlirun.passes.schedule.emitter.units import Fragments, Layout, multiply_fragments
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.amounts import Amount, amount_of, bytes_of
from mlirun.passes.schedule.nests.attention import Attention, is_share_of_its_row
from mlirun.passes.schedule.nests.model import Nest, Run, runs_of
from mlirun.passes.schedule.nests.products import Factor
from mlirun.passes.schedule.nests.sizes import Size, divided, highest, parts, rounded_up
from mlirun.passes.schedule.plans.model import Passes, Tiles

_WARP, _SIDE, _PADDING = 32, 16, 8
_LIFT = 2.0**14  # It takes a weight's last bits out of f16's subnormal range.
_SUMS = t.VectorType((2, 2), t.f32)


def _space(nest: Nest, *axes: int) -> Space:
    return Space([Run((axis,), nest.sizes[axis]) for axis in axes])


def _padded(count: Size) -> int:
    return highest(rounded_up(highest(count), _SIDE))


class _Tile:
    """A factor's place in workgroup memory. It keeps the direction that it has in memory."""

    def __init__(self, factor: Factor, extent: int, depth: int, start: int) -> None:
        self.factor, self.extent, self.depth, nest = factor, extent, depth, factor.nest
        self.spaces = [
            Space(runs_of(x, nest.sizes, factor.accesses)) for x in (factor.axes, nest.inner)
        ]
        along_depth = factor.distance(nest.inner[-1]) < factor.distance(factor.axes[-1])
        count, length = (extent, depth) if along_depth else (depth, extent)
        self.layout = Layout(start, length + _PADDING, along_depth)
        self.end = start + count * (length + _PADDING)


class _Rows(Evaluator):
    """It multiplies by the inverse of a row's sum. To divide a zero is very slow on the card."""

    def run(self, op: Operation, point: Point) -> None:
        is_wide = op.name == "arith.divf" and t.bit_width(op.result.type) > 32
        if op.name != "arith.divf" or is_wide or not is_share_of_its_row(self.nest, op.result):
            super().run(op, point)
            return
        code, arith = self.code, partial(emit.arith, self.code)
        share = emit.widen(code, self.wide(op.operands[0], point), t.f32)
        sum = emit.widen(code, self.at(op.operands[1], point), t.f32)
        # The inverse of a tiny sum would overflow.
        one, is_tiny = code.constant(1.0, t.f32), emit.compare(code, "olt", sum, _LIFT**-4)
        lift = emit.select(code, is_tiny, _LIFT**4, one)
        for factor in lift, arith("divf", one, arith("mulf", sum, lift)):
            share = arith("mulf", share, vectors.spread(code, factor, point.width))
        if op.result.type is not t.f32:
            share = code("arith.truncf", share, to=vectors.of(op.result.type, point.width))
        self.bind(op.results, point, [share])


class _Block:
    def __init__(
        self, code: Code, attention: Attention, plan: Passes, tiles: Sequence[_Tile]
    ) -> None:
        self.code, self.attention, self.plan = code, attention, plan
        self.queries, self.keys, self.values = tiles
        self.evaluators = [
            kind(code, nest)
            for kind, nest in zip((Evaluator, _Rows, Evaluator), attention.nests, strict=True)
        ]
        self.element = attention.queries.narrow.type
        self.count = parts(attention.keys.count, plan.keys)
        self._scores_of_only_tile = cache(partial(self._multiply, 0))

    def run(self, block: Size, thread: Size) -> None:
        code, attention, plan = self.code, self.attention, self.plan
        raw = code("gpu.dynamic_shared_memory", to=t.MemRefType((None,), t.i8, None, WORKGROUP))
        self.buffer = code.carved(raw, 0, [self.values.end], self.element)
        self.thread, (warp, self.lane) = thread, divided(thread, _WARP)
        self.fragments = Fragments(code, self.buffer, 0, self.lane)
        batch, number = divided(block, parts(attention.queries.count, plan.rows))
        pairs = list(zip(attention.nests, attention.axes, strict=True))
        self.batches = [
            _space(nest, *axes.batch).point(batch, is_inside=True) for nest, axes in pairs
        ]
        top = number * plan.rows + warp * _SIDE + self.lane // 4
        # For each nest, the two rows of which this thread has some columns.
        self.rows = [
            [own | _space(nest, axes.row).point(top + at) for at in (0, 8)]
            for own, (nest, axes) in zip(self.batches, pairs, strict=True)
        ]
        only = [(self.keys, 0), (self.values, 0)] if self.count == 1 else []
        self._stage([(self.queries, number), *only])
        deeps = range(0, self.queries.depth, _SIDE)
        self.firsts = [self.fragments.first(self.queries.layout, warp * _SIDE, x) for x in deeps]
        for round in attention.nests[1].rounds:
            self._reduce(Folds(self.evaluators[1], round))
        zeros = [vectors.zero(code, _SUMS)] * (self.values.extent // 8)
        self._finish(self._pass(self._weigh, zeros, [self.keys, self.values]))

    def _stage(self, tiles: Sequence[tuple[_Tile, Size]]) -> None:
        """Each tile with its number. That of the values counts along their depth."""
        staged = []
        for tile, number in tiles:
            at = 2 if tile is self.values else 0
            plan = Tiles("mma.sync", self.plan.rows, _SIDE, tile.depth, (_SIDE, _SIDE))
            values, layout = self.evaluators[at], tile.layout
            stager = Stager(values, tile.factor, plan, tile.extent, tile.spaces, layout.along_depth)
            own, deep = (0, number) if at else (number, 0)
            pieces = stager.pieces(self.batches[at], own, deep, self.thread)
            values.preload([stager.value], [each.point for each in pieces])
            staged.append(partial(stager.stage, pieces, self.buffer, 0, layout))
        for stage in staged:
            stage()
        self.code.barrier()

    def _column(self, nest: int, tile: Size, at: int) -> Point:
        space = _space(self.attention.nests[nest], self.attention.axes[nest].column)
        return space.point(tile * self.plan.keys + at * 8 + self.lane % 4 * 2, 2)

    def _multiply(self, tile: Size) -> None:
        """Make this thread's scores of a tile known to the nest of the rows."""
        code, (products, rows, _) = self.code, self.evaluators
        folds, [(_, score)] = Folds(products, products.nest.reductions), products.nest.writes
        sums = [vectors.zero(code, _SUMS)] * (self.plan.keys // 8)
        for number, first in enumerate(self.firsts):
            seconds = self._seconds(self.keys, number * _SIDE)
            sums = [multiply_fragments(code, first, *x) for x in zip(seconds, sums, strict=True)]
        for at, sum in enumerate(sums):
            for half, pair in enumerate(self._halves(sum)):
                point = self.rows[0][half] | self._column(0, tile, at)
                folds.finish([pair], point)
                place = self.rows[1][half] | self._column(1, tile, at)
                rows.bind([self.attention.score], place, [products.wide(score, point)])

    def _seconds(self, tile: _Tile, deep: int) -> list[Value]:
        lefts = range(0, tile.extent, _SIDE)
        return [x for left in lefts for x in self.fragments.seconds(tile.layout, left, deep)]

    def _halves(self, sum: Value) -> list[Value]:
        four = self.code("vector.shape_cast", sum, to=t.VectorType((4,), t.f32))
        return [vectors.picked(self.code, pair, four) for pair in ((0, 1), (2, 3))]

    def _pass(
        self, visit: Callable[[Size, Values], Values], carried: Values, tiles: Sequence[_Tile]
    ) -> Values:
        """Go along the rows, with the scores of one tile at a time."""

        def step(number: Size, carried: Values) -> Values:
            if self.count == 1:
                self._scores_of_only_tile()
            else:
                self.code.barrier()
                self._stage([(tile, number) for tile in tiles])
                self._multiply(number)
            return visit(number, carried)

        return self.code.loop(0, self.count, step, carried, unroll=1)

    def _reduce(self, folds: Folds) -> None:
        rows, size = self.rows[1], sum(fold.size for fold in folds.each)

        def visit(tile: Size, carried: Values) -> Values:
            states = [carried[:size], carried[size:]]
            for at in range(self.plan.keys // 8):
                column = self._column(1, tile, at)
                states = [folds.step(*pair, column) for pair in zip(states, rows, strict=True)]
            return [*states[0], *states[1]]

        both = self._pass(visit, [x for row in rows for x in folds.start(row, 2)], [self.keys])
        for state, row in zip((both[:size], both[size:]), rows, strict=True):
            folds.finish(across_neighbours(folds, folds.across_lanes(state), 4, _WARP), row)

    def _weigh(self, tile: Size, sums: Values) -> Values:
        """A thread's scores lie just as the first factor of the next product must."""
        code, rows, weight = self.code, self.evaluators[1], self.attention.weight
        for deep in range(0, self.plan.keys, _SIDE):
            columns = [self._column(1, tile, deep // 8 + at) for at in (0, 1)]
            pairs = [
                factor_at(rows, weight, y | x, x, False) for x in columns for y in self.rows[1]
            ]
            seconds = self._seconds(self.values, deep)
            for piece in zip(*map(self._pieces, pairs), strict=True):
                type = t.VectorType((4, 2), self.element)
                first = code("vector.shape_cast", vectors.joined(code, piece), to=type)
                sums = [
                    multiply_fragments(code, first, *x) for x in zip(seconds, sums, strict=True)
                ]
        return sums

    def _pieces(self, weights: Value) -> list[Value]:
        if self.plan.pieces == 1:
            return [weights]
        code, pieces = self.code, list[Value]()
        rest = emit.arith(code, "mulf", weights, _LIFT)
        while True:
            pieces.append(code("arith.truncf", rest, to=vectors.of(self.element, 2)))
            if len(pieces) == self.plan.pieces:
                return pieces
            rest = emit.arith(code, "subf", rest, code("arith.extf", pieces[-1], to=rest.type))

    def _finish(self, sums: Values) -> None:
        code, values = self.code, self.evaluators[2]
        nest, factor = values.nest, self.attention.values
        folds, columns = Folds(values, nest.reductions), Space(factor.runs)
        width = columns.widest(2)
        for at, sum in enumerate(sums):
            for row, pair in zip(self.rows[2], self._halves(sum), strict=True):
                if self.plan.pieces > 1:
                    pair = emit.arith(code, "mulf", pair, 1 / _LIFT)
                for lane in range(0, 2, width):
                    point = row | columns.point(at * 8 + self.lane % 4 * 2 + lane, width)
                    folds.finish([vectors.picked(code, range(lane, lane + width), pair)], point)
                    values.store(nest.writes, point)


def launch_attention(code: Code, attention: Attention, plan: Passes) -> None:
    first, second, _ = attention.nests
    depth = _padded(first.count(first.inner))
    queries = _Tile(attention.queries, plan.rows, depth, 0)
    keys = _Tile(attention.keys, plan.keys, depth, queries.end)
    values = _Tile(attention.values, _padded(attention.values.count), plan.keys, keys.end)
    spared = 2 * sum(bytes_of(nest, nest.writes[0][0]) for nest in (first, second))
    start = Amount(("attention",), spared * -1)
    code.amount = reduce(Amount.plus, map(amount_of, attention.nests), start)
    code.loc = first.loc
    blocks = first.count(attention.axes[0].batch) * parts(attention.queries.count, plan.rows)
    block = _Block(code, attention, plan, (queries, keys, values))
    code.launch(blocks, plan.rows // _SIDE * _WARP, plan, block.run, shared=2 * values.end)
