"""What code takes from around it, and whether two stretches of it do the same with that."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from mlirun.ir.core import Block, Operation, Value, types_of
from mlirun.ir.folding import constant_of


def captured(op: Operation) -> list[Value]:
    """The values from outside that an op's regions use."""
    inside = op.walk()
    blocks = {block for each in inside for region in each.regions for block in region.blocks}
    used = (value for each in inside[1:] for value in each.operands)
    return list(dict.fromkeys(value for value in used if value.home not in blocks))


def outside_values(op: Operation) -> list[Value]:
    """Its operands, and what its regions capture."""
    return list(dict.fromkeys([*op.operands, *captured(op)]))


class Structure(NamedTuple):
    key: Hashable  # Equal for code that differs only in its locations and in what it captures.
    captured: list[Value]  # In an order that equal keys share.


def structure_of(ops: Iterable[Operation]) -> Structure:
    numbers: dict[Value | Block, int] = {}
    key: list[Hashable] = []
    taken: list[Value] = []
    every = [each for op in ops for each in op.walk()]
    for op in every:
        for block in (block for region in op.regions for block in region.blocks):
            numbers[block] = len(numbers)
        numbers.update((value, len(numbers)) for value in op.own_values())
    for op in every:
        for value in op.operands:
            if value not in numbers:
                numbers[value] = len(numbers)
                taken.append(value)
        key += (
            op.name,
            op.block and numbers.get(op.block),
            tuple(numbers[value] for value in op.operands),
            tuple(numbers.get(block, block) for block in op.successors),
            types_of(op.own_values()),
            tuple(len(region.blocks) for region in op.regions),
            op.segments,
            *op.props.items(),
            *op.attrs.items(),
        )
        if op.name == "cf.assert":  # Its failure names its place.
            key.append(op.loc.shown_at)
    key += ((value.type, constant_of(value)) for value in taken)
    return Structure(tuple(key), taken)
