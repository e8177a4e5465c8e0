"""Products whose threads stage the factors in workgroup memory, and load the next meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from mlirun.ir import types as t
from mlirun.passes.schedule.emitter import memory
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.sharing import Partials
from mlirun.passes.schedule.emitter.spaces import Point
from mlirun.passes.schedule.emitter.staging import Stager
from mlirun.passes.schedule.emitter.tiles import (
    Grid,
    Output,
    spaces_of,
    stored_width,
)
from mlirun.passes.schedule.emitter.units import UNITS
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.model import Access
from mlirun.passes.schedule.nests.products import Product
from mlirun.passes.schedule.nests.sizes import Size, least, most, parts
from mlirun.passes.schedule.plans.model import Tiles

_MOST_WASTE = 0.02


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
            Stager(values, factor, plan, extent, (space, depth), product.runs_along_depth(factor))
            for factor, space, extent in zip(
                product.factors, (rows, columns), (plan.rows, plan.columns), strict=True
            )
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
