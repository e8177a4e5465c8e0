"""Putting ops somewhere else. For a block, that gives what its terminator passes on."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.builders import emit
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value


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


def replace_with_yield(exit: Operation) -> None:
    """For a terminator whose region becomes that of an scf op."""
    Builder.before(exit).op("scf.yield", exit.operands)
    exit.erase()


def skip_unless(b: Builder, op: Operation, condition: Value) -> None:
    """Move an op to `b`, under a condition. Skipped, a loop gives its inits, and others zeros."""

    def skipped() -> list[Value]:
        if op.name == "scf.for":
            return op.group("inits")
        return [emit.constant(b, 0, result.type) for result in op.results]

    results = emit.if_(b, condition, lambda: b.insert(op).results, skipped)
    for old, new in zip(op.results, results, strict=True):
        old.replace_uses(new, lambda user: user is not op.next)
