"""Conversions of f8E4M3FN and f8E5M2 by the instructions of sm_89, which take two numbers each."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlirun.builders import emit
from mlirun.builders.formula import Term, where
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.numbers import bits_to_float, float_to_bits
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter
from mlirun.passes.expand import float_bits

PATTERNS = Patterns()

_PAIRS = {t.FLOATS["f8E4M3FN"]: "e4m3x2", t.FLOATS["f8E5M2"]: "e5m2x2"}


def _in_pairs(x: Term, scalar: Type, convert: Callable[[Sequence[Value]], Value]) -> Term:
    """`convert` gives a vector of two for two scalars. An odd one out is converted twice."""
    b, type = x.b, t.shaped_like(x.type, scalar)
    lanes = emit.lanes(b, x.value) if type is not scalar else [x.value]
    pairs = zip(lanes[::2], [*lanes[1::2], lanes[-1]], strict=False)
    results = [each for pair in pairs for each in emit.lanes(b, convert(pair))][: len(lanes)]
    return x.new(results[0] if type is scalar else b("vector.from_elements", results, to=type))


@PATTERNS("arith.extf")
def _extend(rw: Rewriter, op: Operation) -> Replacement:
    x = Term(rw, op.operands[0])
    if x.format not in _PAIRS:
        return KEEP

    def convert(pair: Sequence[Value]) -> Value:
        both = rw("vector.from_elements", pair, to=t.VectorType((2,), t.i8))
        packed, name = rw("llvm.bitcast", both, to=t.i16), f"{_PAIRS[x.format]}.to.f16x2.rn"
        halves = t.VectorType((2,), t.f16)
        return rw("llvm.call_intrinsic", [packed], to=halves, intrin=f"llvm.nvvm.{name}")

    number = _in_pairs(x.bits(), t.f16, convert)
    return float_bits.extended(x, number, t.as_float(op.result.type)).value


@PATTERNS("arith.truncf")
def _truncate(rw: Rewriter, op: Operation) -> Replacement:
    """The instruction saturates, and drops the sign of a NaN. So both cases get other bits."""
    x, type = Term(rw, op.operands[0]), t.as_float(op.result.type)
    is_nearest = op["roundingmode"] in (None, "to_nearest_even")
    if type not in _PAIRS or x.format is t.f64 or not is_nearest:
        return KEEP

    def convert(pair: Sequence[Value]) -> Value:
        name = f"llvm.nvvm.ff.to.{_PAIRS[type]}.rn"
        packed = rw("llvm.call_intrinsic", pair[::-1], to=t.i16, intrin=name)  # The upper first.
        return rw("llvm.bitcast", packed, to=t.VectorType((2,), t.i8))

    single = float_bits.in_format(x, t.f32)
    saturated, size = _in_pairs(single, t.i8, convert), float_bits.magnitude(single)
    beyond = where(size > t.f32.overflow, type.nan, size.like(type.overflow))
    edge = (beyond | float_bits.sign_for(x, type)).resized(t.i8)
    return where(size >= _first_overflow(type), edge, saturated).as_float(type).value


def _first_overflow(type: t.FloatType) -> int:
    """The bits of the smallest f32 that rounds to more than the type's largest number."""
    below, largest = (bits_to_float(type.overflow - back, type) for back in (2, 1))
    tie = largest + (largest - below) / 2
    return float_to_bits(tie, t.f32) + (float_to_bits(tie, type) != type.overflow)
