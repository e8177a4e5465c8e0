"""Folds of integer arithmetic, which the arith, index and llvm dialects share."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from mlirun.ir.attributes import from_pattern
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation, Value
from mlirun.ir.definition import Fold
from mlirun.ir.folding import integer_of
from mlirun.ir.numbers import signed, unsigned
from mlirun.ir.types import bit_width

DIVISIONS = ("div", "rem", "ceildiv", "floordiv")
PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge"


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": min,
    "max": max,
    "div": _truncated,
    "rem": lambda a, b: a - b * _truncated(a, b),
    "floordiv": operator.floordiv,
    "ceildiv": lambda a, b: -(-a // b),
}
_RIGHT_IDENTITY = {
    **dict.fromkeys(("add", "sub", "or", "xor", "shl", "shr"), 0),
    **dict.fromkeys(("mul", "div", "floordiv", "ceildiv"), 1),
    "and": -1,
}
_ABSORBING = {"mul": 0, "and": 0, "or": -1}
_COMMUTATIVE = ("add", "mul", "and", "or", "xor")


def binary(kind: str, is_signed: bool = True) -> Fold:
    """The fold of `kind`, a key of `_ARITHMETIC`. What is poison or undefined stays unfolded."""
    read = signed if is_signed else unsigned

    def fold(op: Operation, constants: Sequence[Attribute | None]) -> Value | Attribute | None:
        lhs, rhs = op.operands
        width = bit_width(lhs.type)
        a, b = integer_of(constants[0]), integer_of(constants[1])
        if a is not None and b is not None:
            a, b = read(a, width), read(b, width)
            if (kind in DIVISIONS and b == 0) or (kind in ("shl", "shr") and not 0 <= b < width):
                return None
            return from_pattern(_ARITHMETIC[kind](a, b), lhs.type)
        if lhs is rhs and kind in ("sub", "xor"):
            return from_pattern(0, lhs.type)
        if lhs is rhs and kind in ("and", "or", "min", "max"):
            return lhs
        if a is not None and kind in _COMMUTATIVE:
            lhs, rhs, b = rhs, lhs, a
        for table, result in ((_RIGHT_IDENTITY, lhs), (_ABSORBING, rhs)):
            if b is not None and kind in table and unsigned(b - table[kind], width) == 0:
                return result
        return None

    return fold


def comparison(property: str) -> Fold:
    def fold(op: Operation, constants: Sequence[Attribute | None]) -> Attribute | None:
        predicate = op[property]
        a, b = integer_of(constants[0]), integer_of(constants[1])
        if op.operands[0] is op.operands[1]:
            a = b = 0
        elif a is None or b is None:
            return None
        else:
            read = signed if predicate[0] == "s" else unsigned
            a, b = (read(value, bit_width(op.operands[0].type)) for value in (a, b))
        return from_pattern(getattr(operator, predicate[-2:])(a, b), op.result.type)

    return fold


def resize(is_signed: bool) -> Fold:
    def fold(op: Operation, constants: Sequence[Attribute | None]) -> Attribute | None:
        value = integer_of(constants[0])
        if value is None:
            return None
        read = signed if is_signed else unsigned
        return from_pattern(read(value, bit_width(op.operands[0].type)), op.result.type)

    return fold


def select(op: Operation, constants: Sequence[Attribute | None]) -> Value | None:
    _, if_true, if_false = op.operands
    condition = 1 if if_true is if_false else integer_of(constants[0])
    return None if condition is None else if_true if condition else if_false
