"""Choosing a nest's plan."""

from __future__ import annotations

from mlirun.passes.schedule.nests.model import Nest
from mlirun.passes.schedule.nests.products import Product, product_of
from mlirun.passes.schedule.nests.sizes import guess
from mlirun.passes.schedule.plans import sweeps
from mlirun.passes.schedule.plans.model import Choice, Plan
from mlirun.targets.target import Target

_FEWEST_OPERATIONS = 1 << 12


def literal(nest: Nest, target: Target) -> Plan:
    return sweeps.literal(nest)


def fastest(nest: Nest, target: Target) -> Plan | Choice:
    product = product_of(nest)
    if product is None or not _is_worth_tiles(product):
        return (sweeps.on_cpu if target.kind == "cpu" else sweeps.on_gpu)(nest, target)
    from mlirun.passes.schedule.plans import products

    return (products.on_cpu if target.kind == "cpu" else products.on_gpu)(product, target)


def _is_worth_tiles(product: Product) -> bool:
    shortest = min(guess(factor.count) for factor in product.factors)
    depth = guess(product.nest.count(product.depth))
    return shortest >= 2 and depth >= 4 and product.operations >= _FEWEST_OPERATIONS
