"""Expansions of the math ops that no device has."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from mlirun.builders.emit import arith, compare, constant, per_element, select, while_
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.numbers import bits_to_float
from mlirun.ir.rewrite import Patterns, Rewriter

MATH = Patterns()


@MATH("math.sincos")
def _sincos(rw: Rewriter, op: Operation) -> list[Value]:
    return [rw(name, op.operands[0], fastmath=op["fastmath"]) for name in ("math.sin", "math.cos")]


@MATH("math.clampf")
def _clamp(rw: Rewriter, op: Operation) -> Value:
    value, low, high = op.operands
    return arith(rw, "maximumf", arith(rw, "minimumf", value, high), low)


@MATH("math.isnan")
def _is_nan(rw: Rewriter, op: Operation) -> Value:
    return compare(rw, "uno", op.operands[0], op.operands[0])


@MATH("math.isinf", "math.isfinite", "math.isnormal")
def _classify(rw: Rewriter, op: Operation) -> Value:
    size = rw("math.absf", op.operands[0])
    answer = compare(rw, "oeq" if op.name == "math.isinf" else "olt", size, inf)
    scalar = t.scalar_of(size.type)
    if op.name == "math.isnormal" and isinstance(scalar, t.FloatType):
        smallest = bits_to_float(1 << scalar.mantissa, scalar)
        return arith(rw, "andi", answer, compare(rw, "oge", size, smallest))
    return answer


def _magnitude(b: Builder, value: Value) -> Value:
    """Not `math.absi`: after `convert-math-to-funcs`, a pipeline need not lower math ops."""
    return select(b, compare(b, "slt", value, 0), arith(b, "subi", 0, value), value)


def _power(b: Builder, base: Value, exponent: Value, multiply: str) -> Value:
    """`base` to the magnitude of `exponent`, by squaring."""

    def step(result: Value, square: Value, left: Value) -> Sequence[Value]:
        is_odd = compare(b, "ne", arith(b, "andi", left, 1), 0)
        result = select(b, is_odd, arith(b, multiply, result, square), result)
        return [result, arith(b, multiply, square, square), arith(b, "divui", left, 2)]

    if exponent.type is t.i1:
        return select(b, exponent, base, 1)
    start = [constant(b, 1, base.type), base, _magnitude(b, exponent)]
    return while_(b, start, lambda _, __, left: compare(b, "ne", left, 0), step)[0]


@MATH("math.fpowi")
def _float_power(rw: Rewriter, op: Operation) -> Value:
    def one(base: Value, exponent: Value) -> Value:
        power = _power(rw, base, exponent, "mulf")
        return select(rw, compare(rw, "slt", exponent, 0), arith(rw, "divf", 1, power), power)

    return per_element(rw, op.result.type, one, *op.operands)


@MATH("math.ipowi")
def _integer_power(rw: Rewriter, op: Operation) -> Value:
    def one(base: Value, exponent: Value) -> Value:
        is_fraction = arith(
            rw,
            "andi",
            compare(rw, "slt", exponent, 0),
            compare(rw, "ne", _magnitude(rw, base), 1),
        )
        return select(rw, is_fraction, 0, _power(rw, base, exponent, "muli"))

    return per_element(rw, op.result.type, one, *op.operands)
