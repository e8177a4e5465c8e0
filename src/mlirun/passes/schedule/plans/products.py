"""Choosing the tiles of a product."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, lcm, prod
from typing import NamedTuple

from mlirun.ir import types as t
from mlirun.passes.schedule.nests.products import Factor, Product
from mlirun.passes.schedule.nests.sizes import (
    Size,
    clamped,
    divides,
    guess,
    least,
    most,
    parts,
    total,
)
from mlirun.passes.schedule.plans import boxes
from mlirun.passes.schedule.plans.model import Choice, Panels, Tiles, Unit
from mlirun.targets.target import MatrixProduct, Target


class Candidate(NamedTuple):
    plan: Tiles
    speed: float  # Of a full multiprocessor, in products a nanosecond. Measured on an H100.
    overhead: int  # What a tile costs to start and to store, in steps along the depth.


def _candidates(
    unit: Unit, *rows: tuple[int, int, int, int, int, int, int, int, int]
) -> list[Candidate]:
    return [
        Candidate(Tiles(unit, m, n, depth, (height, width), stages, together), speed, overhead)
        for m, n, depth, height, width, stages, together, speed, overhead in rows
    ]


# The depths are for elements of 4 bytes with threads, and of 2 bytes with tensor cores.
CANDIDATES = {
    # rows, columns, depth, the share's rows and columns, stages, together, speed, overhead
    "threads": _candidates(
        "threads",
        (128, 128, 16, 8, 8, 2, 2, 182, 24),
        (64, 128, 16, 8, 8, 2, 3, 170, 24),
        (128, 64, 16, 8, 8, 2, 3, 165, 24),
        (64, 64, 16, 8, 8, 2, 6, 158, 24),
        (64, 64, 16, 4, 4, 2, 3, 118, 24),
        (32, 32, 16, 4, 4, 2, 8, 75, 24),
        (16, 128, 16, 4, 4, 2, 4, 75, 24),
        (128, 16, 16, 4, 4, 2, 4, 75, 24),
    ),
    "warps": _candidates(
        "mma.sync",
        (128, 128, 32, 64, 32, 2, 2, 1200, 128),
        (64, 128, 32, 32, 32, 2, 2, 900, 128),
        (128, 64, 32, 32, 32, 2, 2, 900, 128),
        (64, 64, 64, 32, 32, 2, 4, 700, 128),
        (32, 32, 64, 16, 16, 2, 4, 300, 128),
    ),
    "wgmma": _candidates(
        "wgmma",
        (128, 256, 64, 64, 256, 4, 1, 2900, 400),
        (128, 128, 64, 64, 128, 6, 1, 2500, 150),
        (64, 256, 64, 64, 256, 2, 2, 2000, 150),
        (64, 128, 64, 64, 128, 4, 2, 1700, 150),
        (128, 64, 64, 64, 64, 3, 2, 1700, 150),
        (64, 64, 64, 64, 64, 3, 3, 1200, 150),
    ),
}
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256)
_LAUNCH_NANOSECONDS, _BYTES_A_NANOSECOND = 2500, 2000
_LARGE, _MEDIUM = 1 << 15, 1 << 10  # What a dynamic side is taken for, in each of two plans.
_FEWEST_FOR_TENSOR_MAPS = 1 << 26  # In smaller products, packing could cost more than it saves.


def unit_for(product: Product, target: Target) -> Unit:
    narrow, sum = str(product.narrow_type), str(product.type)
    if target.kind == "cuda" and (narrow, sum) in (("f16", "f32"), ("bf16", "f32"), ("i8", "i32")):
        is_large = product.operations >= _FEWEST_FOR_TENSOR_MAPS
        if target.chip == "sm_90a" and is_large and boxes.suits(product):
            return "wgmma"
        if int(target.chip.strip("sm_af")) >= 80:
            return "mma.sync"
    has_it = MatrixProduct(16, 16, 16, narrow, sum) in target.matrix_products
    return (
        "subgroup_mma" if has_it and narrow == "f16" and target.subgroup_size == 32 else "threads"
    )


def candidates_for(product: Product, unit: Unit, target: Target) -> Iterator[Candidate]:
    size = t.byte_size(product.type if unit == "threads" else product.narrow_type)
    for each in CANDIDATES.get(unit, CANDIDATES["warps"]):
        depth = each.plan.depth * (2 if size == 1 else 1)
        plan = replace(each.plan, unit=unit, depth=depth)
        needed = (
            plan.stages
            * size
            * (plan.rows + plan.columns)
            * (depth + (unit != "threads") * 16 // size)
        )
        fits = unit == "wgmma" or needed + 1024 <= target.most_shared_bytes
        if fits and (size < 8 or plan.share[0] < 8):
            yield each._replace(plan=plan)


def _tiles(product: Product, plan: Tiles) -> Size:
    def along(factor: Factor, extent: int) -> Size:
        if plan.unit != "wgmma":
            return parts(factor.count, extent)
        pairs = zip(factor.runs, boxes.tile_sides(product, factor, extent), strict=True)
        return prod((parts(run.size, side) for run, side in pairs), start=1)

    batches = product.nest.count(product.batch)
    return batches * along(product.rows, plan.rows) * along(product.columns, plan.columns)


def _fastest(product: Product, target: Target, unit: Unit, usual: int) -> Tiles:
    """By a model of time. A dynamic side is taken to be `usual`."""
    depth = guess(product.nest.count(product.depth))
    rows, columns = (guess(factor.count, usual) for factor in product.factors)
    batches = guess(product.nest.count(product.batch), 1)

    def nanoseconds(each: Candidate, split: int) -> float:
        plan, tiles = each.plan, _tiles(product, each.plan)
        if not isinstance(tiles, int):
            tiles = batches * ceil(rows / plan.rows) * ceil(columns / plan.columns)
        turns = ceil(tiles * split / target.processors)
        steps = ceil(depth / split / plan.depth) * plan.depth + each.overhead
        busy = min(turns / plan.blocks_together, 1) ** (0.1 if unit == "wgmma" else 0.35)
        time: float = turns * plan.rows * plan.columns * steps / (each.speed * busy or 1)
        partials = batches * rows * columns * split * 8 / _BYTES_A_NANOSECOND
        return time + (split > 1) * (_LAUNCH_NANOSECONDS + partials)

    splits = _SPLITS if isinstance(product.nest.count(product.nest.parallel), int) else (1,)
    options = ((x, split) for x in candidates_for(product, unit, target) for split in splits)
    best, split = min(options, key=lambda option: nanoseconds(*option))
    return replace(best.plan, parts=split)


def on_gpu(product: Product, target: Target) -> Tiles | Choice:
    """With dynamic sizes, one plan is for large and regular products, and one for all others."""
    unit, nest = unit_for(product, target), product.nest
    large = _fastest(product, target, unit, _LARGE)
    if isinstance(nest.count([*nest.parallel, *product.depth]), int):
        return large
    small = _fastest(product, target, unit, _MEDIUM)
    room = target.processors * small.blocks_together // _tiles(product, small)
    split = most(least(room, nest.count(product.depth) // (16 * small.depth)), 1)
    small, count = replace(small, parts=split), _tiles(product, large)
    width = 16 // t.byte_size(product.narrow_type)
    ragged = [x.size for x in product.loaded_runs if not isinstance(x.size, int)]
    if ragged and unit != "wgmma":  # Masks within vectors would take too many registers.
        is_even = all(
            divides(width, x.size) for x in product.loaded_runs if isinstance(x.size, int)
        )
        count *= 1 - least(sum(size % width for size in ragged), 1)
        large = replace(large, has_whole_vectors=is_even)
        small = replace(small, widest=1) if unit == "threads" else small
    if large == replace(small, parts=1):
        return small
    return Choice(count, target.processors * 3 // 4, replace(large, parts=1), small)


_PACKED_BYTES = 272 << 10  # Of each factor, and of the sums.
_WORTH_A_CORE = 1 << 19  # Products.


def on_cpu(product: Product, target: Target) -> Panels:
    size = t.byte_size(product.type)
    width = target.vector_bytes // size
    vectors = 4 if target.vector_registers == 32 and target.vector_bytes == 16 else 2
    tallest = (target.vector_registers - vectors - 2) // vectors // 2 * 2
    rows, columns = product.rows.count, product.columns.count
    heights = range(min(tallest, 12), tallest // 2, -1)
    height = (
        min(heights, key=lambda x: ceil(guess(rows) / x) * (x + 0.5))
        if isinstance(rows, int)
        else heights[0]
    )
    share = height, vectors * width
    nearest = target.cache_bytes[0] if target.cache_bytes else 32 << 10
    deepest = min(max(nearest // 2 // (share[1] * size), 128), 256)
    depth = product.nest.count(product.depth)
    longest, widest = _PACKED_BYTES // size // 256, 1024 // size
    wanted = clamped(
        product.nest.count([*product.nest.parallel, *product.depth]) // _WORTH_A_CORE,
        1,
        target.processors,
    )
    wanted = parts(wanted, product.nest.count(product.batch))
    # A factor that is packed along its rows is packed by whole vectors.
    step = height if product.runs_along_depth(product.rows) else lcm(height, width)
    across = most(parts(columns, widest), least(wanted, parts(columns, 4 * share[1])))
    down = most(
        parts(rows, longest // step * step), least(parts(wanted, across), parts(rows, 4 * height))
    )
    split = most(least(wanted // (down * across), depth // (4 * deepest)), 1)

    # A stage that holds whole windows is packed by plain loops.
    window = total(run.size for run in product.depth_runs[1:])
    is_small = isinstance(window, int) and 0 < lcm(window, width) <= deepest
    stride = lcm(guess(window), width) if is_small else width

    def even(count: Size, pieces: Size, step: int, top: int) -> Size:
        return clamped(parts(parts(count, pieces), step), 1, top // step) * step

    return Panels(
        even(rows, down, step, longest),
        even(columns, across, share[1], widest),
        even(depth, parts(depth, deepest // stride * stride), stride, deepest),
        share,
        width,
        split,
    )
