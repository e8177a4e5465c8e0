"""The arithmetic of tensor cores.

One instruction adds exact products to its sum, and rounds once. A card keeps fewer bits on the way,
so its last place may differ.
"""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.formula import Term
from mlirun.ir import types as t
from mlirun.ir.base import Type

_TF32_BITS = -1 << 13  # Of an f32. The others are ignored.


def widened(number: Term) -> Term:
    if t.is_float_like(number.type):
        return number.new(emit.resize_float(number.b, number.value, t.f64))
    return number.resized(t.i64, signed=True)


def factor(number: Term) -> Term:
    return widened((number.bits() & _TF32_BITS).as_float(t.f32) if number.type is t.f32 else number)


def rounded(total: Term, type: Type, saturates: bool = False) -> Term:
    if t.is_float_like(type):
        return total.new(emit.resize_float(total.b, total.value, type))
    if saturates:
        total = total.apply("arith.maxsi", -(2**31)).apply("arith.minsi", 2**31 - 1)
    return total.resized(type)
