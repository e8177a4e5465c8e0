"""Rewriting the SPIR-V instructions that WebGPU's shading language lacks."""

from __future__ import annotations

from math import inf

from mlirun.ir import types as t
from mlirun.ir.attributes import number
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.passes.manager.base import Context, Pass

_PATTERNS = Patterns()


class WebGpuPrepare(Pass):
    """Expand extended arithmetic and the tests for NaN and infinity."""

    name = "spirv-webgpu-prepare"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(_PATTERNS)


def _constant(rw: Rewriter, value: float, like: Value) -> Value:
    return rw("spirv.Constant", to=like.type, value=number(value, like.type))


def _apply(rw: Rewriter, mnemonic: str, lhs: Value, rhs: Value | float) -> Value:
    return rw(f"spirv.{mnemonic}", lhs, rhs if isinstance(rhs, Value) else _constant(rw, rhs, lhs))


@_PATTERNS("spirv.IAddCarry", "spirv.ISubBorrow")
def _with_carry(rw: Rewriter, op: Operation) -> Value:
    (a, b), is_sum = op.operands, op.name == "spirv.IAddCarry"
    result = _apply(rw, "IAdd" if is_sum else "ISub", a, b)
    wraps = _apply(rw, "ULessThan", result if is_sum else a, b)
    carry = rw("spirv.Select", wraps, _constant(rw, 1, a), _constant(rw, 0, a))
    return rw("spirv.CompositeConstruct", [result, carry], to=op.result.type)


@_PATTERNS("spirv.UMulExtended", "spirv.SMulExtended")
def _full_product(rw: Rewriter, op: Operation) -> Value:
    a, b = op.operands
    width = t.bit_width(a.type)

    def low(x: Value) -> Value:
        return _apply(rw, "BitwiseAnd", x, (1 << width // 2) - 1)

    def high(x: Value) -> Value:
        return _apply(rw, "ShiftRightLogical", x, width // 2)

    def multiply_add(x: Value, y: Value, z: Value) -> Value:
        return _apply(rw, "IAdd", _apply(rw, "IMul", x, y), z)

    crossed = multiply_add(high(a), low(b), high(_apply(rw, "IMul", low(a), low(b))))
    carried = multiply_add(low(a), high(b), low(crossed))
    upper = _apply(rw, "IAdd", multiply_add(high(a), high(b), high(crossed)), high(carried))
    for factor, other in ((a, b), (b, a)) if op.name == "spirv.SMulExtended" else ():
        sign = _apply(rw, "ShiftRightArithmetic", factor, width - 1)
        upper = _apply(rw, "ISub", upper, _apply(rw, "BitwiseAnd", sign, other))
    return rw("spirv.CompositeConstruct", [_apply(rw, "IMul", a, b), upper], to=op.result.type)


@_PATTERNS("spirv.IsNan")
def _is_nan(rw: Rewriter, op: Operation) -> Value:
    return _apply(rw, "FUnordNotEqual", op.operands[0], op.operands[0])


@_PATTERNS("spirv.IsInf")
def _is_infinite(rw: Rewriter, op: Operation) -> Value:
    return rw("spirv.LogicalOr", *(_apply(rw, "FOrdEqual", op.operands[0], x) for x in (inf, -inf)))
