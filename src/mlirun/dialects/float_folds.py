"""Folds of float arithmetic. Each gives the bits that the op would, even for zeros and NaN."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, FloatAttr, from_pattern, number
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation, Value
from mlirun.ir.definition import Fold
from mlirun.ir.folding import constant_of, integer_of
from mlirun.ir.numbers import bits_to_float, signed, unsigned
from mlirun.ir.worklist import Simplifier

# An f64 has more than twice the digits of each narrower type, so rounding through it is exact.
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    "divf": operator.truediv,
}
# Adding +0.0 is none, since it turns -0.0 into +0.0.
_RIGHT_IDENTITY = {"addf": -0.0, "subf": 0.0, "mulf": 1.0, "divf": 1.0}


def _float_of(attribute: Attribute | None) -> float | None:
    """The value of a constant or a splat. None for a NaN too, whose payload must not be lost."""
    if isinstance(attribute, DenseAttr) and attribute.is_splat:
        element = attribute.type.element
        assert isinstance(element, t.FloatType)
        attribute = FloatAttr(attribute.stored()[0], element)
    if not isinstance(attribute, FloatAttr):
        return None
    value = bits_to_float(attribute.bits, attribute.type)
    return None if math.isnan(value) else value


def binary(mnemonic: str) -> Fold:
    def fold(op: Operation, constants: Sequence[Attribute | None]) -> Value | Attribute | None:
        (lhs, rhs), (a, b) = op.operands, map(_float_of, constants)
        if a is not None and b is not None and (b or mnemonic != "divf"):
            result = _ARITHMETIC[mnemonic](a, b)
            return None if math.isnan(result) else number(result, lhs.type)
        if a is not None and mnemonic in ("addf", "mulf"):
            lhs, b = rhs, a
        return lhs if b is not None and b.hex() == _RIGHT_IDENTITY[mnemonic].hex() else None

    return fold


def negation(op: Operation, constants: Sequence[Attribute | None]) -> Value | Attribute | None:
    if inner := op.operands[0].made_by(op.name):
        return inner.operands[0]
    value = _float_of(constants[0])
    return None if value is None else number(-value, op.result.type)


def comparison(op: Operation, constants: Sequence[Attribute | None]) -> Attribute | None:
    predicate, (a, b) = op["predicate"], map(_float_of, constants)
    if predicate in ("true", "false"):
        return from_pattern(predicate == "true", op.result.type)
    if a is None or b is None:
        return None
    if predicate in ("ord", "uno"):
        return from_pattern(predicate == "ord", op.result.type)
    return from_pattern(getattr(operator, predicate[1:])(a, b), op.result.type)


def resize(op: Operation, constants: Sequence[Attribute | None]) -> Value | Attribute | None:
    """Of `extf` and `truncf`. Widening what was narrowed must still round."""
    widened = op.operands[0].made_by("arith.extf")
    if widened and widened.operands[0].type is op.result.type:
        return widened.operands[0]
    value = _float_of(constants[0])
    is_nearest = op.props.get("roundingmode") in (None, "to_nearest_even")
    return number(value, op.result.type) if value is not None and is_nearest else None


def from_integer(op: Operation, constants: Sequence[Attribute | None]) -> Attribute | None:
    value, read = integer_of(constants[0]), signed if op.name == "arith.sitofp" else unsigned
    if value is None:
        return None
    value = read(value, t.bit_width(op.operands[0].type))
    # A larger one would be rounded twice.
    return number(float(value), op.result.type) if abs(value) <= 2**53 else None


def bitcast(op: Operation, constants: Sequence[Attribute | None]) -> Value | None:
    source = op.operands[0]
    if source.type is not op.result.type and (inner := source.made_by(op.name)):
        source = inner.operands[0]
    return source if source.type is op.result.type else None


def narrow_comparison(s: Simplifier, op: Operation) -> bool:
    """A number that is widened only to meet an f64 constant meets the nearest of its own type."""
    widened, bound = op.operands[0].made_by("arith.extf"), _float_of(constant_of(op.operands[1]))
    if not widened or bound is None or op.operands[0].type is not t.f64:
        return False
    value, predicate = widened.operands[0], op["predicate"]
    rounded = _float_of(number(bound, value.type))
    if rounded is None or value.type not in (t.f32, t.f16, t.bf16):
        return False
    if rounded != bound and predicate[1:] in ("lt", "le", "gt", "ge"):
        includes = (rounded < bound) == (predicate[1] == "l")
        predicate = predicate[:2] + ("e" if includes else "t")
    elif rounded != bound:
        predicate = {"oeq": "false", "une": "true", "one": "ord", "ueq": "uno"}.get(
            predicate, predicate
        )
    return s.replace(
        op,
        [
            s(
                "arith.cmpf",
                value,
                s.constant(number(rounded, value.type), value.type),
                predicate=predicate,
            )
        ],
    )
