"""Atomic updates, written with other ops."""

from __future__ import annotations

from collections.abc import Callable

from mlirun.builders import emit
from mlirun.builders.blocks import copy_body
from mlirun.builders.combiners import combine
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value


def update_atomically(b: Builder, op: Operation, update: Callable[[Value], Value]) -> Value:
    """Retry `update` on the element that `op` names until nobody interferes; gives the old one."""
    place = op.operand("memref"), op.group("indices")
    type = op.result.type
    attempt, again = Block([type]), Block([type])
    with b.at(attempt):
        old = attempt.args[0]
        swap = b.op("mlirun.compare_and_swap", *place, old, update(old), attrs=op.attrs.copy())
        found, swapped = swap.results
        b.op("scf.condition", emit.arith(b, "xori", swapped, 1), [found])
    with b.at(again):
        b.op("scf.yield", again.args)
    regions = [Region([attempt]), Region([again])]
    return b("scf.while", [b("memref.load", *place)], to=type, regions=regions)


def updated(b: Builder, atomic: Operation, old: Value) -> Value:
    """What a `memref.atomic_rmw` or `generic_atomic_rmw` stores where it found `old`."""
    if atomic.regions:
        return copy_body(b, atomic.body, [old])[0]
    return combine(b, atomic["kind"], old, atomic.operands[0])


def update_plainly(b: Builder, atomic: Operation) -> Value:
    """For memory that nobody else can touch meanwhile. Gives the old element."""
    place = atomic.operand("memref"), atomic.group("indices")
    old = b("memref.load", *place)
    b.op("memref.store", updated(b, atomic, old), *place)
    return old
