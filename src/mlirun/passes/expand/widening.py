"""Letting an op compute in a wider float than its operands and results have."""

from __future__ import annotations

from collections.abc import Container

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value

# The arith ops that take or give floats, but do not compute with them.
MOVES = tuple(f"arith.{name}" for name in ("bitcast", "constant", "extf", "select", "truncf"))


def compute_in(wide: Type, op: Operation, narrow: Container[Type]) -> None:
    """Extend the op's narrow operands, and round its narrow results."""
    whole = op.parent if op.parent and op.parent.name == "vector.mask" else op
    before, after = Builder.before(whole), Builder.after(whole)

    def is_narrow(value: Value) -> bool:
        return t.scalar_of(t.element_of(value.type)) in narrow

    extended = {
        value: before("arith.extf", value, to=t.shaped_like(value.type, wide))
        for value in dict.fromkeys(filter(is_narrow, op.operands))
    }
    op.remap_operands(extended)
    for own, result in zip(op.results, whole.results, strict=True):
        if is_narrow(result):
            type, users = result.type, set(result.users)
            own.type = result.type = t.shaped_like(type, wide)
            result.replace_uses(after("arith.truncf", result, to=type), users.__contains__)
