"""Reading values that are known at compile time."""

from __future__ import annotations

from mlirun.ir.attributes import DenseAttr, IntegerAttr
from mlirun.ir.base import Attribute
from mlirun.ir.core import Value
from mlirun.ir.types import IndexType, IntegerType

_DEEPEST_EVALUATION = 8


def constant_of(value: Value) -> Attribute | None:
    """The attribute behind `value`, if a constant op defines it."""
    op = value.op
    return op.props["value"] if op is not None and "constant" in op.definition.traits else None


def integer_of(attribute: Attribute | None) -> int | None:
    """The value of an integer constant, or of a splat of one."""
    if attribute is None:
        return None
    if isinstance(attribute, IntegerAttr):
        return attribute.value
    if isinstance(attribute, DenseAttr) and attribute.is_splat:
        is_integer = isinstance(attribute.type.element, IntegerType | IndexType)
        return attribute.stored()[0] if is_integer else None
    return None


def known_integer(value: Value) -> int | None:
    """The value of an integer, if folding the few ops before it gives a constant."""
    return integer_of(_evaluate(value, _DEEPEST_EVALUATION))


def _evaluate(value: Value, depth: int) -> Attribute | None:
    constant = constant_of(value)
    op = value.op
    if constant is not None or op is None or op.definition.fold is None or depth == 0:
        return constant
    folded = op.definition.fold(op, [_evaluate(operand, depth - 1) for operand in op.operands])
    return _evaluate(folded, depth - 1) if isinstance(folded, Value) else folded
