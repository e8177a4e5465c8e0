"""Creating ops at an insertion point."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeAlias

from mlirun.ir.base import Attribute, Type
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.definition import REGISTRY, OpDefinition
from mlirun.support.location import Location

Operands: TypeAlias = Value | Sequence[Value] | None


class Builder:
    """Inserts ops in front of `anchor`, or else at the end of `block`."""

    def __init__(self, loc: Location, block: Block, anchor: Operation | None = None) -> None:
        self.loc = loc
        self.block = block
        self.anchor = anchor

    @classmethod
    def before(cls, op: Operation) -> Self:
        assert op.block is not None
        return cls(op.loc, op.block, op)

    @classmethod
    def after(cls, op: Operation) -> Self:
        assert op.block is not None
        return cls(op.loc, op.block, op.next)

    @classmethod
    def at_start(cls, block: Block, loc: Location) -> Self:
        return cls(loc, block, block.first)

    @contextmanager
    def at(self, block: Block, anchor: Operation | None = None) -> Iterator[None]:
        """Build somewhere else for a while."""
        saved = self.block, self.anchor
        self.block, self.anchor = block, anchor
        try:
            yield
        finally:
            self.block, self.anchor = saved

    def insert(self, op: Operation) -> Operation:
        return self.block.insert(op, self.anchor)

    def copy(self, op: Operation, mapping: dict[Value, Value]) -> Operation:
        """Insert a clone of `op`."""
        return self.insert(op.clone(mapping))

    def op(
        self,
        name: str,
        /,
        *groups: Operands,
        to: Type | Sequence[Type] | None = None,
        regions: Sequence[Region] = (),
        successors: Sequence[Block] = (),
        attrs: dict[str, Attribute] | None = None,
        **props: Any,
    ) -> Operation:
        """Create an op from one argument per operand group; trailing empty ones may be left out.

        `to` gives the result types where the op's declaration does not imply them.
        """
        definition = REGISTRY[name]
        operands: list[Value] = []
        sizes = [0] * len(definition.operands)
        for position, group in enumerate(groups):
            if isinstance(group, Value):
                operands.append(group)
                sizes[position] = 1
            elif group:
                operands += group
                sizes[position] = len(group)
        if to is None:
            to = _inferred_results(definition, groups, operands, props)
        return self.insert(
            Operation(
                definition,
                self.loc,
                operands,
                tuple(sizes) if definition.variadics else None,
                (to,) if isinstance(to, Type) else to,
                props,
                attrs or {},
                regions,
                successors,
            )
        )

    def __call__(self, name: str, /, *groups: Operands, **options: Any) -> Value:
        """Like `op`, but gives the first result."""
        return self.op(name, *groups, **options).results[0]


def _inferred_results(
    definition: OpDefinition,
    groups: Sequence[Operands],
    operands: list[Value],
    props: dict[str, Any],
) -> Sequence[Type]:
    if definition.infer:
        return definition.infer(operands, props)
    bindings: dict[str, Type] = {}
    for slot, group in zip(definition.operands, groups, strict=False):
        if isinstance(group, Value):
            slot.bind(group.type, bindings)
    types = []
    for slot in definition.results:
        if not slot.arity:
            type = slot.expected(bindings)
            assert type is not None, f"{definition.name} needs its result types"
            types.append(type)
    return types
