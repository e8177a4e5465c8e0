"""The arithmetic of one instruction of a Hopper card's tensor cores, bit for bit.

Products are exact. Each, and the sum that they are added to, is cut off 25 bits below the largest
exponent among them. Their total is then cut off to f32, or rounded to f16. An f64 holds all this.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from mlirun.builders import emit
from mlirun.builders.formula import Term, where
from mlirun.ir import types as t

_TF32_BITS = -1 << 13  # Of an f32. The others are ignored.
_EXPONENT_BITS = 0x7FF << 52
_KEPT_BITS = 25
_LEAST_SCALE, _MOST_SCALE = 2.0**-133, 2.0**300  # The second keeps an infinity's scale finite.


class Number(NamedTuple):
    """An f64 or i64. The `scale` of a narrower float is 2 to its exponent, or 0 for a zero."""

    value: Term
    scale: Term | None = None


def _larger(first: Term, second: Term | float) -> Term:
    return where(first > second, first, second)


def _scale(wide: Term, least: float) -> Term:
    power = (wide.bits() & _EXPONENT_BITS).as_float(t.f64)
    return where(power > _MOST_SCALE, _MOST_SCALE, _larger(power, least))


def _widened(number: Term) -> Number:
    if not t.is_float_like(number.type):
        return Number(number.resized(t.i64, signed=True))
    if number.type is t.f64:
        return Number(number)
    wide = number.new(emit.resize_float(number.b, number.value, t.f64))
    return Number(wide, where(wide.equals(0.0), 0.0, _scale(wide, 2.0 ** (1 - number.format.bias))))


def factor(number: Term) -> Number:
    return _widened(
        (number.bits() & _TF32_BITS).as_float(t.f32) if number.type is t.f32 else number
    )


def _cut_sum(terms: Sequence[Term], unit: Term) -> Term:
    per_unit = unit.like(1.0).apply("arith.divf", unit)
    return reduce(Term.__add__, ((each * per_unit).apply("math.trunc") for each in terms)) * unit


def _terms(start: Term, row: Sequence[Number], column: Sequence[Number]) -> list[Term]:
    return [_widened(start).value, *(x.value * y.value for x, y in zip(row, column, strict=True))]


def unrounded(start: Term, row: Sequence[Number], column: Sequence[Number]) -> Term:
    return reduce(Term.__add__, _terms(start, row, column))


def add_products(
    start: Term, row: Sequence[Number], column: Sequence[Number], saturates: bool = False
) -> Term:
    pairs, scale = list(zip(row, column, strict=True)), _widened(start).scale
    if start.type is t.f64:
        return reduce(lambda sum, x: x[0].value.apply("math.fma", x[1].value, sum), pairs, start)
    if scale is None:
        total = unrounded(start, row, column)
        if saturates:
            total = total.apply("arith.maxsi", -(2**31)).apply("arith.minsi", 2**31 - 1)
        return total.resized(start.type)
    scales = (x.scale * y.scale for x, y in pairs if x.scale and y.scale)
    largest = reduce(_larger, scales, _larger(scale, _LEAST_SCALE))
    total = _cut_sum(_terms(start, row, column), largest * 2.0**-_KEPT_BITS)
    if start.type is t.f32:
        total = _cut_sum([total], _scale(total, 2.0**-126) * 2.0**-23)
    total += 0.0  # No total is -0.
    return start.new(emit.resize_float(start.b, total.value, start.type))
