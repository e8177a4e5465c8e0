"""Forcing the scheduler to take random legal plans instead of its own choice."""

import random
from contextlib import contextmanager
from dataclasses import replace
from math import lcm
from unittest import mock

from mlirun.ir import types as t
from mlirun.passes.schedule import linalg
from mlirun.passes.schedule.nests import sizes
from mlirun.passes.schedule.nests.model import Choosing, runs_of
from mlirun.passes.schedule.nests.products import product_of
from mlirun.passes.schedule.plans import boxes, choice, gpu_products
from mlirun.passes.schedule.plans.model import Panels, Sweep, Turn

TENSOR_CORE_TYPES = [("f16", "f32"), ("bf16", "f32"), ("i8", "i32")]


def some_parts(rng, nest):
    """A number, or one that depends on the sizes as the planner's does."""
    if nest.sweeps != 1 or not nest.rounds or nest.is_ordered or nest.replaced:
        return 1
    return rng.choice([1, 1, 2, 3, 7, sizes.clamped(nest.count(nest.inner) // 20, 1, 5)])


def sweep(rng, nest, target):
    threads = rng.choice([1, 1, 32, 64, 256] if target.kind == "cpu" else [32, 64, 128, 256])
    is_free = bool(nest.inner) and not nest.is_ordered
    is_literal = not nest.replaced and rng.random() < 0.1
    along_inner = is_free and not is_literal and rng.random() < 0.6
    chooses = any(isinstance(each, Choosing) for each in nest.reductions)
    has_vectors = nest.has_lanes and (along_inner or (nest.parallel and not chooses))
    width = rng.choice([1, 2, 4, 4, 8]) if has_vectors else 1
    lanes = 1
    if is_free and not is_literal:
        by_size = sizes.power_of_two(nest.count(nest.inner) // 4)
        lanes = sizes.least(rng.choice([1, 2, 8, 32, 64, 256, by_size]), threads)
    repeat = rng.choice([1, 1, 2, 3]) if lanes == 1 else 1
    can_stack = len(runs_of(nest.parallel, nest.sizes, nest.accesses)) > 1
    return Sweep(
        threads,
        width,
        along_inner,
        repeat=repeat,
        is_stacked=can_stack and rng.random() < 0.4,
        serial=rng.choice([1, 3, 50]) if threads == 1 else 1,
        lanes=lanes,
        unroll=rng.choice([1, 1, 2, 4]),
        parts=1 if is_literal else some_parts(rng, nest),
        is_literal=is_literal,
    )


def turn(rng, nest, target):
    runs = runs_of(nest.parallel, nest.sizes, nest.accesses)[:-1]
    turned = [x for x in runs if any(y.strides.get(x.axis) == 1 for y in nest.accesses)]
    squares = rng.choice([(8, 4), (4, 16), (32, 1)])
    is_alone = target.kind == "cpu" and rng.random() < 0.5
    threads = 1 if is_alone else squares[0] * squares[1]
    return Turn(rng.choice(turned or runs).axis, rng.choice([2, 4, 8]), squares, threads)


def tiled(rng, product, target, style):
    types, parts = (str(product.narrow_type), str(product.type)), some_parts(rng, product.nest)
    units = ["threads"]
    if target.kind == "cuda" and types in TENSOR_CORE_TYPES:
        units = ["mma.sync"] if style != "random" else [*units, "mma.sync"]
        if target.chip == "sm_90a" and style != "sm_80" and boxes.suits(product):
            units = ["wgmma"] if style == "sm_90" else [*units, "wgmma", "wgmma"]
    is_native = target.kind != "cpu" and gpu_products.unit_for(product, target) != "threads"
    if types == TENSOR_CORE_TYPES[0] and style == "random" and (is_native or target.kind == "cpu"):
        units.append("subgroup_mma")
    if target.kind == "cpu" and rng.random() < 0.5:
        width, height = rng.choice([2, 4, 8]), rng.choice([1, 4, 6])
        share = height, width * rng.choice([1, 2])
        extents = (x * rng.choice([1, 2, 5]) for x in (lcm(height, width), share[1], width))
        return Panels(*extents, share, width, parts)
    plans = [each.plan for each in gpu_products.candidates_for(product, rng.choice(units), target)]
    return replace(rng.choice(plans), parts=parts)


def planner(rng, style):
    def plan(nest, target):
        product, luck = product_of(nest), rng.random()
        if product and t.bit_width(product.type) > 1 and (style != "random" or luck < 0.7):
            return tiled(rng, product, target, style)
        if luck > 0.9:  # A GPU's own choice runs anywhere.
            return choice.fastest(nest, target._replace(kind="opencl", most_shared_bytes=32768))
        can_turn = not nest.inner and nest.has_lanes
        if can_turn and len(runs_of(nest.parallel, nest.sizes, nest.accesses)) > 1 and luck < 0.4:
            return turn(rng, nest, target)
        return sweep(rng, nest, target)

    return plan


@contextmanager
def forced(seed, style):
    """`style` is "random", or "sm_80" or "sm_90" for those chips' tensor cores wherever legal."""
    rng = random.Random(seed)
    strategy = linalg.Strategy(planner(rng, style), fuses=rng.random() < 0.9)
    with mock.patch.object(linalg, "strategy_for", return_value=strategy):
        yield
