"""Products whose threads stage the factors in workgroup memory, and load the next meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from mlirun.ir import types as t
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter import memory, vectors
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.sharing import Partials
from mlirun.passes.schedule.emitter.spaces import Bound, Point, Space
from mlirun.passes.schedule.emitter.tiles import (
    Grid,
    Output,
    factor_at,
    is_zero_beyond,
    spaces_of,
    stored_width,
)
from mlirun.passes.schedule.emitter.units import UNITS, Layout
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.model import Access
from mlirun.passes.schedule.nests.products import Factor, Product
from mlirun.passes.schedule.nests.sizes import Size, least, most, parts
from mlirun.passes.schedule.plans.model import Tiles

_MOST_WASTE = 0.02


class _Piece(NamedTuple):
    """What one thread moves with one load: where that lies in the tile, and in the nest."""

    number: Size
    own: Size
    deep: Size
    point: Point
    depth: Point


class _Stager:
    def __init__(
        self,
        values: Evaluator,
        product: Product,
        factor: Factor,
        plan: Tiles,
        spaces: Sequence[Space],
    ) -> None:
        self.values, self.code, self.factor, self.plan = values, values.code, factor, plan
        self.extent = plan.rows if factor is product.rows else plan.columns
        self.space, self.depth = (each.seen_by(factor.accesses) for each in spaces)
        self.along_depth = product.runs_along_depth(factor)
        self.value = factor.value if plan.unit == "threads" else factor.narrow
        along = self.depth if self.along_depth else self.space
        sizes = [t.byte_size(each.element) for each in factor.accesses if each.memref]
        width = along.widest(16 // max([*sizes, t.byte_size(self.value.type)]))
        width = min(width, plan.depth if self.along_depth else self.extent, plan.widest)
        self.width = min(each.aligned_width(along.runs[-1], width) for each in factor.accesses)
        self.count = self.extent * plan.depth // self.width

    def pieces(self, batch: Point, tile: Size, step: Size, thread: Size) -> list[_Piece]:
        plan, width, found = self.plan, self.width, []
        for number in (at + thread for at in range(0, self.count, plan.threads)):
            if self.along_depth:
                own, deep = number * width // plan.depth, number * width % plan.depth
            else:
                deep, own = number * width // self.extent, number * width % self.extent
            widths = (1, width) if self.along_depth else (width, 1)
            depth = self.depth.point(step * plan.depth + deep, widths[1])
            point = batch | self.space.point(tile * self.extent + own, widths[0]) | depth
            point |= Point({}, (Bound(self.depth.axes, number, self.count),))
            found.append(_Piece(number, own, deep, point, depth))
        return found

    def stage(self, pieces: Sequence[_Piece], buffer: Value, start: Size, layout: Layout) -> None:
        for piece in pieces:
            is_zero = is_zero_beyond(self.factor, piece.depth)
            vector = factor_at(self.values, self.value, piece.point, piece.depth, is_zero)
            index = start + layout.place(piece.own, piece.deep)
            write = partial(self._write, vector, buffer, index, layout)
            self.code.when(self.code.less(piece.number, self.count), write)

    def _write(self, vector: Value, buffer: Value, index: Size, layout: Layout) -> None:
        if self.width == 1 or layout.along_depth == self.along_depth:
            memory.write(self.code, vector, buffer, index)
            return
        for lane in range(self.width):
            element = vectors.picked(self.code, [lane], vector)
            memory.write(self.code, element, buffer, index + lane * layout.pitch)


def launch_staged(code: Code, product: Product, plan: Tiles, partials: Partials) -> None:
    width = min(16 // t.byte_size(product.narrow_type), plan.widest)
    rows, columns, depth = spaces_of(product, width, _MOST_WASTE)
    counts = parts(rows.count, plan.rows), parts(columns.count, plan.columns)
    grid = Grid(product, *counts, plan.parts)
    steps = most(parts(parts(depth.count, plan.depth), plan.parts), 1)

    def kernel(block: Size, thread: Size) -> None:
        code.fit_together(plan.blocks_together)
        values, tile = Evaluator(code, product.nest), grid.tile(block)
        stagers = [
            _Stager(values, product, factor, plan, (space, depth))
            for factor, space in zip(product.factors, (rows, columns), strict=True)
        ]
        element, directions = stagers[0].value.type, [each.along_depth for each in stagers]
        unit = UNITS[plan.unit](code, plan, element, product.type, directions, thread)

        def advance(number: Size, multiply: Callable[[], Values]) -> Values:
            """The loads come first and their stores last, so the products hide the wait."""
            fetched = tile.part * steps + least(number, steps - 1)
            pieces = [
                stager.pieces(tile.batch, own, fetched, thread)
                for stager, own in zip(stagers, (tile.row, tile.column), strict=True)
            ]
            for stager, own_pieces in zip(stagers, pieces, strict=True):
                values.preload([stager.value], [each.point for each in own_pieces])
            sums = multiply()
            if plan.stages == 1:
                code.barrier()
            for stager, own_pieces, layout in zip(stagers, pieces, unit.layouts, strict=True):
                stager.stage(
                    own_pieces, unit.buffer, number % plan.stages * unit.stage_size, layout
                )
            code.barrier()
            return sums

        def step(number: Size, sums: Values) -> Values:
            multiply = partial(unit.multiply, sums, (number + 1) % plan.stages * unit.stage_size)
            return advance(number, lambda: code.when(code.less(0, number), multiply, lambda: sums))

        # A first step without products halves the code, but a driver would copy its matrices.
        first = int(plan.unit == "subgroup_mma")
        zeros = advance(0, unit.zeros) if first else unit.zeros()
        sums = code.loop(first, steps + 1, step, zeros, unroll=1)
        down, across = (each.seen_by(product.nest.outer_accesses) for each in (rows, columns))

        def locate(row: Size, column: Size, width: int) -> Point:
            point = down.point(tile.row * plan.rows + row)
            return point | across.point(tile.column * plan.columns + column, width)

        widest = across.widest(stored_width(product.nest, across.runs))
        unit.finish(sums, Output(values, partials, tile, locate, widest))

    def launch(aligned: Sequence[Access] = ()) -> None:
        code.aligned = set(aligned)
        code.launch(grid.blocks, plan.threads, plan, kernel)
        code.aligned = set()

    # In a shader, the mere presence of the unaligned loads slows the matrices down.
    loads = [x for factor in product.factors for x in factor.accesses if x.memref]
    tested = loads if plan.unit == "subgroup_mma" and code.target.takes_spirv else []
    is_aligned = code.all(memory.starts_aligned(code, access) for access in tested)
    code.when(is_aligned, partial(launch, tested), launch)
