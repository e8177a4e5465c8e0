"""Choosing the panels of a product on the CPU."""

from __future__ import annotations

from math import lcm

from mlirun.ir import types as t
from mlirun.passes.schedule.nests.products import Product
from mlirun.passes.schedule.nests.sizes import (
    Size,
    clamped,
    guess,
    least,
    most,
    parts,
    total,
)
from mlirun.passes.schedule.plans.model import Panels
from mlirun.targets.target import Target

# A row of the second factor, and a column of the first. With the sums, they fill workgroup memory.
_ROW_BYTES, _COLUMN_BYTES = 1024, 1088
_DEPTHS = 128, 256
_USUAL_NEAREST_CACHE = 32 << 10
_WORTH_A_CORE = 1 << 19  # Products.


def plan(product: Product, target: Target) -> Panels:
    nest, size = product.nest, t.byte_size(product.type)
    rows, columns, depth = product.rows.count, product.columns.count, nest.count(product.depth)
    width = target.vector_bytes // size
    share = _share(rows, width, target)
    # One share's columns of the second factor stay in half of the nearest cache.
    nearest = next(iter(target.cache_bytes), _USUAL_NEAREST_CACHE)
    deepest = guess(clamped(nearest // 2 // (share[1] * size), *_DEPTHS)) // width * width
    # A factor that is packed along its rows is packed by whole vectors.
    row_step = share[0] if product.runs_along_depth(product.rows) else lcm(share[0], width)
    # A stage that holds whole windows is packed by plain loops.
    depth_step = lcm(guess(total(run.size for run in product.depth_runs[1:])), width)
    depth_step = depth_step if depth_step <= deepest else width

    work = nest.count([*nest.parallel, *product.depth])
    cores = parts(clamped(work // _WORTH_A_CORE, 1, target.processors), nest.count(product.batch))
    across = least(cores, parts(columns, 4 * share[1]))
    tile_columns = _even(columns, across, share[1], _ROW_BYTES // size)
    down = least(parts(cores, parts(columns, tile_columns)), parts(rows, 4 * share[0]))
    tile_rows = _even(rows, down, row_step, _COLUMN_BYTES // size)
    tiles = parts(rows, tile_rows) * parts(columns, tile_columns)
    split = most(least(cores // tiles, depth // (4 * deepest)), 1)
    stage = _even(depth, 1, depth_step, deepest)
    return Panels(tile_rows, tile_columns, stage, share, width, split)


def _share(rows: Size, width: int, target: Target) -> tuple[int, int]:
    """The sums take all registers but those for a row of one factor and two of the other."""
    vectors = 4 if (target.vector_registers, target.vector_bytes) == (32, 16) else 2
    tallest = min((target.vector_registers - vectors - 2) // vectors, 12)
    heights = range(tallest, tallest // 2, -1) if isinstance(rows, int) else [tallest]
    return min(heights, key=lambda x: guess(parts(rows, x)) * (x + 0.5)), vectors * width


def _even(count: Size, fewest: Size, step: int, longest: int) -> Size:
    """The length, in whole steps, of a multiple of so many pieces that cover a count evenly."""
    steps = longest // step
    fewest = most(fewest, 1)
    pieces = most(parts(parts(count, steps * step), fewest), 1) * fewest
    return clamped(parts(parts(count, pieces), step), 1, steps) * step
