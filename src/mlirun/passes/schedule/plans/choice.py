"""Choosing a nest's plan."""

from __future__ import annotations

from mlirun.passes.schedule.nests.model import Nest
from mlirun.passes.schedule.nests.products import Product, product_of
from mlirun.passes.schedule.nests.sizes import guess
from mlirun.passes.schedule.plans import cpu_products, cpu_sweeps, gpu_products, gpu_sweeps, shapes
from mlirun.passes.schedule.plans.model import Choice, Plan
from mlirun.targets.target import Target

_FEWEST_OPERATIONS = 1 << 12


def literal(nest: Nest, target: Target) -> Plan:
    return shapes.literal(nest)


def fastest(nest: Nest, target: Target) -> Plan | Choice:
    product, is_cpu = product_of(nest), target.kind == "cpu"
    if product and _is_worth_tiles(product):
        return (cpu_products.plan if is_cpu else gpu_products.plan)(product, target)
    return (cpu_sweeps.plan if is_cpu else gpu_sweeps.plan)(nest, target)


def _is_worth_tiles(product: Product) -> bool:
    shortest = min(guess(factor.count) for factor in product.factors)
    depth = guess(product.nest.count(product.depth))
    return shortest >= 2 and depth >= 4 and product.operations >= _FEWEST_OPERATIONS
