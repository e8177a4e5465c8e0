"""Putting the ops of a block somewhere else. Both ways give what its terminator passes on."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Value


def move_body(b: Builder, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
    """The terminator stays behind, to be erased with the block's owner."""
    for old, new in zip(block.args, arguments, strict=True):
        old.replace_uses(new)
    *ops, exit = block.ops()
    for op in ops:
        b.block.insert(op, b.anchor)
    return exit.operands


def copy_body(b: Builder, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
    mapping = dict(zip(block.args, arguments, strict=True))
    *ops, exit = block.ops()
    for op in ops:
        b.copy(op, mapping)
    return [mapping.get(value, value) for value in exit.operands]
