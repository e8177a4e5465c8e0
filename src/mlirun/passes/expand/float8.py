"""8-bit floats: each op computes in f32 and rounds once, and conversions become integer ops.

What is left only moves these values, so a code generator takes them for bytes.
"""

from __future__ import annotations

from math import inf

from mlirun.builders.formula import Term, sum_rounded_to_odd
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.definition import REGISTRY
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter
from mlirun.passes.expand import float_bits
from mlirun.passes.expand.widening import MOVES, compute_in

ARITHMETIC = Patterns()
CONVERSIONS = Patterns()


def _computing_ops() -> list[str]:
    for dialect in ("arith", "math"):
        REGISTRY.load(dialect)
    return [x for x in REGISTRY.ops if x.startswith(("arith.", "math.")) and x not in MOVES]


@ARITHMETIC(*_computing_ops(), "gpu.printf", "vector.print")
def _in_f32(rw: Rewriter, op: Operation) -> Replacement:
    """An f32 has over twice the digits, so its own rounding changes no sum, product or quotient.

    It also holds each integer that does not overflow anyway.
    """
    compute_in(t.f32, op, t.FLOAT8)
    return KEEP


def _wide_operands(rw: Rewriter, op: Operation) -> list[Term]:
    return [Term(rw, value).cast("extf", t.f32) for value in op.operands]


@ARITHMETIC("math.fma")
def _fused(rw: Rewriter, op: Operation) -> Value:
    """The product is exact. If it is a tie, an addend decides that is too small for an f32 sum."""
    a, b, c = _wide_operands(rw, op)
    return sum_rounded_to_odd(a * b, c).cast("truncf", op.result.type).value


@ARITHMETIC("math.isnormal")
def _is_normal(rw: Rewriter, op: Operation) -> Value:
    [size], type = map(abs, _wide_operands(rw, op)), t.as_float(op.operands[0].type)
    return ((size >= 2.0 ** (1 - type.bias)) & (size < inf)).value


@CONVERSIONS("arith.extf")
def _extend(rw: Rewriter, op: Operation) -> Value:
    x = Term(rw, op.operands[0])
    return float_bits.extended(x, float_bits.float8_as_f32(x), t.as_float(op.result.type)).value


@CONVERSIONS("arith.truncf")
def _truncate(rw: Rewriter, op: Operation) -> Value:
    x = Term(rw, op.operands[0])
    return float_bits.narrowed(x, t.as_float(op.result.type), op["roundingmode"]).value
