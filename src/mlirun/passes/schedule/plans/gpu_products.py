"""Choosing the tiles of a product on a GPU."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, prod
from typing import NamedTuple

from mlirun.ir import types as t
from mlirun.passes.schedule.nests.products import Factor, Product
from mlirun.passes.schedule.nests.sizes import (
    Size,
    guess,
    least,
    most,
    parts,
)
from mlirun.passes.schedule.plans import boxes
from mlirun.passes.schedule.plans.model import Choice, Tiles, Unit
from mlirun.targets.target import MatrixProduct, Target


class Candidate(NamedTuple):
    plan: Tiles
    # Of a full multiprocessor, in products a nanosecond, as measured on Hopper cards: with loads of
    # vectors, of single elements, and of windows.
    speeds: tuple[int, int, int]
    overhead: int  # What a tile costs to start and to store, in steps along the depth.


def _threads(
    *tile: int, share: tuple[int, int], together: int, speeds: tuple[int, int, int], stages: int = 2
) -> Candidate:
    rows, columns, depth = tile
    return Candidate(Tiles("threads", rows, columns, depth, share, stages, together), speeds, 24)


def _warps(*tile: int, share: tuple[int, int], stages: int, together: int, speed: int) -> Candidate:
    rows, columns, depth = tile
    gathering = speed // 3 if depth == 32 else speed // 6
    plan = Tiles("mma.sync", rows, columns, depth, share, stages, together)
    return Candidate(plan, (speed, gathering, gathering), 128)


def _warpgroups(rows: int, columns: int, stages: int, together: int, speed: int) -> Candidate:
    plan = Tiles("wgmma", rows, columns, 64, (64, columns), stages, together)
    return Candidate(plan, (speed,) * 3, 100 if together > 1 else 200)


# With tensor cores, the depths are for elements of 2 bytes.
_THREADS = (
    _threads(128, 256, 16, share=(8, 16), together=1, speeds=(176, 160, 120), stages=1),
    _threads(128, 128, 16, share=(8, 8), together=2, speeds=(169, 168, 125)),
    _threads(64, 128, 16, share=(8, 8), together=3, speeds=(170, 172, 160)),
    _threads(128, 64, 16, share=(8, 8), together=3, speeds=(162, 160, 160)),
    _threads(64, 64, 16, share=(8, 8), together=6, speeds=(155, 135, 155)),
    _threads(64, 64, 16, share=(4, 4), together=3, speeds=(118, 110, 108)),
    _threads(32, 32, 16, share=(4, 4), together=8, speeds=(85, 70, 60)),
    _threads(16, 128, 16, share=(4, 4), together=4, speeds=(85, 70, 60)),
    _threads(128, 16, 16, share=(4, 4), together=4, speeds=(85, 70, 60)),
)
_WARPS = (
    _warps(128, 128, 64, share=(64, 64), stages=1, together=2, speed=1250),
    _warps(128, 128, 32, share=(64, 32), stages=2, together=2, speed=1100),
    _warps(64, 128, 32, share=(32, 32), stages=2, together=2, speed=850),
    _warps(128, 64, 32, share=(32, 32), stages=2, together=2, speed=850),
    _warps(64, 64, 64, share=(32, 32), stages=2, together=4, speed=700),
    _warps(32, 32, 64, share=(16, 16), stages=2, together=4, speed=300),
)
_WARPGROUPS = (
    _warpgroups(128, 256, stages=4, together=1, speed=3000),
    _warpgroups(128, 128, stages=6, together=1, speed=2750),
    _warpgroups(64, 128, stages=4, together=2, speed=2200),
    _warpgroups(64, 128, stages=8, together=1, speed=2200),
    _warpgroups(128, 64, stages=3, together=2, speed=1900),
    _warpgroups(64, 64, stages=4, together=3, speed=1600),
)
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
        if target.is_cuda_from(80):
            return "mma.sync"
    has_it = MatrixProduct(16, 16, 16, narrow, sum) in target.matrix_products
    return (
        "subgroup_mma" if has_it and narrow == "f16" and target.subgroup_size == 32 else "threads"
    )


def candidates_for(product: Product, unit: Unit, target: Target) -> Iterator[Candidate]:
    size = t.byte_size(product.type if unit == "threads" else product.narrow_type)
    for each in {"threads": _THREADS, "wgmma": _WARPGROUPS}.get(unit, _WARPS):
        depth = each.plan.depth * (2 if size == 1 else 1)
        plan = replace(each.plan, unit=unit, depth=depth)
        if target.kind == "vulkan" and unit == "threads":  # A shader pays for finding the stage.
            plan = replace(plan, stages=1)
        needed = (
            plan.stages
            * size
            * (plan.rows + plan.columns)
            * (depth + (unit != "threads") * 16 // size)
        )
        fits = unit == "wgmma" or needed + 1024 <= target.most_shared_bytes
        # The largest share is no faster in a shader, and its driver takes long over it.
        most_sums = 16 if size == 8 else 64 if target.takes_spirv else 128
        if fits and (unit != "threads" or prod(plan.share) <= most_sums):
            yield each._replace(plan=plan)


def _tiles(product: Product, plan: Tiles) -> Size:
    def along(factor: Factor, extent: int) -> Size:
        if plan.unit != "wgmma":
            return parts(factor.count, extent)
        pairs = zip(factor.runs, boxes.tile_sides(product, factor, extent), strict=True)
        return prod((parts(run.size, side) for run, side in pairs), start=1)

    batches = product.nest.count(product.batch)
    return batches * along(product.rows, plan.rows) * along(product.columns, plan.columns)


def _kind_of_loads(product: Product, unit: Unit) -> int:
    """Which of a candidate's speeds holds."""
    if any(access.is_window for factor in product.factors for access in factor.accesses):
        return 2
    for factor in product.factors:
        last = (product.depth_runs if product.runs_along_depth(factor) else factor.runs)[-1]
        is_open = unit == "threads" and not isinstance(last.size, int)
        if is_open or any(access.aligned_width(last, 2) == 1 for access in factor.accesses):
            return 1
    return 0


def _with_more_registers(each: Candidate) -> Candidate:
    """Dynamic strides take some for each load. Fewer blocks then fit, which costs speed."""
    plan, together = each.plan, max(each.plan.blocks_together * 2 // 3, 1)
    kept = (together / plan.blocks_together) ** 0.35
    first, second, third = (round(speed * kept) for speed in each.speeds)
    return each._replace(
        plan=replace(plan, blocks_together=together), speeds=(first, second, third)
    )


def _fastest(product: Product, target: Target, unit: Unit, usual: int) -> Tiles:
    """By a model of time. A dynamic side is taken to be `usual`."""
    nest, loads = product.nest, _kind_of_loads(product, unit)
    depth, batches = guess(nest.count(product.depth)), guess(nest.count(product.batch), 1)
    rows, columns = (guess(factor.count, usual) for factor in product.factors)

    def nanoseconds(each: Candidate, tiles: Size, split: int) -> float:
        plan = each.plan
        if not isinstance(tiles, int):
            tiles = batches * ceil(rows / plan.rows) * ceil(columns / plan.columns)
        turns = ceil(tiles * split / target.processors)
        steps = ceil(depth / split / plan.depth) * plan.depth + each.overhead
        busy = min(turns / plan.blocks_together, 1) ** (0.15 if unit == "wgmma" else 0.35)
        time: float = turns * plan.rows * plan.columns * steps / (each.speeds[loads] * busy)
        partials = batches * rows * columns * split * 8 / _BYTES_A_NANOSECOND
        return time + (split > 1) * (_LAUNCH_NANOSECONDS + partials)

    splits = _SPLITS if isinstance(nest.count([*nest.parallel, *nest.inner]), int) else (1,)
    candidates = list(candidates_for(product, unit, target))
    if (unit, loads) == ("threads", 1) and splits != _SPLITS:
        candidates = list(map(_with_more_registers, candidates))
    counted = [(each, _tiles(product, each.plan)) for each in candidates]
    options = ((each, tiles, split) for each, tiles in counted for split in splits)
    best, _, split = min(options, key=lambda option: nanoseconds(*option))
    # Masks within vectors take so many registers that only one block would fit.
    avoids_masks = (unit, loads) == ("threads", 1) and best.plan.blocks_together > 1
    return replace(best.plan, parts=split, widest=1 if avoids_masks else 16)


def plan(product: Product, target: Target) -> Tiles | Choice:
    """With dynamic sizes, one plan is for large products, and one for all others."""
    unit, nest = unit_for(product, target), product.nest
    large = _fastest(product, target, unit, _LARGE)
    if isinstance(nest.count([*nest.parallel, *product.depth]), int):
        return large
    small = _fastest(product, target, unit, _MEDIUM)
    room = target.processors * small.blocks_together // _tiles(product, small)
    split = most(least(room, nest.count(product.depth) // (16 * small.depth)), 1)
    if large == small:
        return replace(small, parts=split)
    count = _tiles(product, large)
    if isinstance(count, int):
        return large if count >= target.processors // 2 else replace(small, parts=split)
    return Choice(count, target.processors * 3 // 4, large, replace(small, parts=split))
