"""Reducing arith and math ops to those that SPIR-V has, and has accurately."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, nan

from mlirun.builders import emit
from mlirun.builders.formula import (
    Term,
    high_product,
    integer_parts,
    scaled,
    sum_rounded_to_odd,
    two_product,
    two_sum,
    where,
)
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.definition import REGISTRY
from mlirun.ir.rewrite import KEEP, Pattern, Patterns, Replacement
from mlirun.passes.expand import arith, math
from mlirun.passes.expand.maths.bits import copy_sign, round_half_away, round_half_even
from mlirun.passes.expand.maths.functions import ACCURATE_IN_F32, FORMULAS
from mlirun.passes.to_spirv import narrow_types
from mlirun.passes.to_spirv.quick_maths import QUICK_FORMULAS
from mlirun.passes.to_spirv.rewriter import KernelRewriter

_ANY_WIDTH = Patterns(arith.DIVISIONS | arith.EXTREMES | arith.EXTENDED | math.MATH)
_WIDE = Patterns(narrow_types.FLOAT_CASTS)  # These see no narrow type, except the casts.

# GLSL's are defined wherever these functions are, so `afn` may choose them.
_APPROXIMATE = ("exp", "exp2", "log", "log2", "sin", "cos", "tan", "asin", "acos", "atan")


def simplify_numerics(rw: KernelRewriter) -> None:
    def dispatch(rw: KernelRewriter, op: Operation) -> Replacement:
        if op.name in _ANY_WIDTH:
            return _ANY_WIDTH[op.name](rw, op)
        if narrow_types.needs_promotion(op):
            return narrow_types.promote(rw, op)
        return _WIDE[op.name](rw, op) if op.name in _WIDE else KEEP

    for loop in rw.root.find("scf.for"):
        narrow_types.widen_counter(loop)
    for dialect in ("arith", "math"):
        REGISTRY.load(dialect)
    names = [name for name in REGISTRY.ops if name.startswith(("arith.", "math."))]
    rw.run(dict.fromkeys(names, dispatch))


def _formula(table: Patterns, *names: str) -> Callable[[Callable[..., Term]], Pattern]:
    def add(compute: Callable[..., Term]) -> Pattern:
        return table(*names)(lambda rw, op: compute(*_terms(rw, op)).value)

    return add


def _terms(rw: KernelRewriter, op: Operation) -> list[Term]:
    return [Term(rw, value) for value in op.operands]


def _in_f64(rw: KernelRewriter, op: Operation, compute: Callable[..., Term]) -> Value:
    return compute(*(x.cast("extf", t.f64) for x in _terms(rw, op))).cast("truncf", t.f32).value


def _has_true_fma(rw: KernelRewriter) -> bool:
    return rw.env.is_general_shader and not rw.env.has_quirk("rounds_fma_twice")


def _quickly(rw: KernelRewriter, op: Operation, in_general: Callable[[], Value]) -> Value:
    if op.name not in QUICK_FORMULAS or op.result.type is not t.f32 or not _has_true_fma(rw):
        return in_general()
    return QUICK_FORMULAS[op.name](lambda: Term(rw, in_general()), *_terms(rw, op)).value


# Integers


@_ANY_WIDTH("arith.mului_extended", "arith.mulsi_extended")
def _full_product(rw: KernelRewriter, op: Operation) -> Replacement:
    width = t.bit_width(op.result.type)
    if width == 32 and not rw.env.is_kernel:
        return KEEP
    if 2 * width <= (64 if rw.env.has("Int64") else 32):
        return arith.EXTENDED[op.name](rw, op)
    if width not in (32, 64):
        raise op.error(f"on {op.result.type} is not supported in SPIR-V kernels")
    a, b = _terms(rw, op)
    high = high_product(a, b)
    if "mulsi" in op.name:
        high = high - where(a < 0, b, 0) - where(b < 0, a, 0)
    return [(a * b).value, high.value]


@_formula(_ANY_WIDTH, "math.absi")
def _absolute(x: Term) -> Term:
    return where(x < 0, -x, x)


@_formula(_ANY_WIDTH, "math.ctlz")
def _leading_zeros(x: Term) -> Term:
    for step in range((t.bit_width(x.type) - 1).bit_length()):
        x = x | (x >> (1 << step))
    return (~x).apply("math.ctpop")


_formula(_WIDE, "math.round")(round_half_away)


@_formula(_ANY_WIDTH, "math.cttz")
def _trailing_zeros(x: Term) -> Term:
    return (~x & (x - 1)).apply("math.ctpop")


@_WIDE("math.ctpop")
def _population(rw: KernelRewriter, op: Operation) -> Replacement:
    [x] = _terms(rw, op)
    if x.type is t.i32:  # Vulkan counts only these.
        return KEEP
    low, high = (half.resized(t.i32).apply("math.ctpop") for half in (x, x >> 32))
    return (low + high).resized(x.type).value


# Floats


_formula(_WIDE, "math.copysign")(copy_sign)


@_formula(_WIDE, "math.trunc")
def _round_toward_zero(x: Term) -> Term:
    return abs(x).apply("math.floor").with_sign_of(x)


@_WIDE("math.roundeven")
def _round_half_even(rw: KernelRewriter, op: Operation) -> Replacement:
    [x] = _terms(rw, op)
    if rw.env.is_kernel or x.type is t.f32:
        return KEEP
    return round_half_even(x).value  # Some drivers get this wrong in f64.


@_formula(_WIDE, "arith.remf")
def _remainder(x: Term, y: Term) -> Term:
    """Long division of the significands, which is exact."""
    (dividend, high), (divisor, low) = integer_parts(x), integer_parts(y)
    spare_bits = x.format.width - x.format.mantissa - 1
    is_valid = (abs(x) < inf) & (abs(y) > 0)
    divides = is_valid & (abs(x) >= abs(y))

    def step(rest: Value, left: Value) -> list[Value]:
        shift = x.new(left).apply("arith.minsi", spare_bits)
        return [
            (x.new(rest) << shift).apply("arith.remui", divisor).value,
            (x.new(left) - shift).value,
        ]

    start = [dividend.apply("arith.remui", divisor).value, where(divides, high - low, 0).value]
    rest = x.new(emit.while_(x.b, start, lambda _, left: (x.new(left) > 0).value, step)[0])
    result = scaled(rest.cast("sitofp", x.type), low.resized(t.i32)).with_sign_of(x)
    return where(divides, result, where(is_valid, x, nan))


@_WIDE("arith.divf", "math.sqrt")
def _correctly_rounded(rw: KernelRewriter, op: Operation) -> Replacement:
    """Vulkan lets these be off by several units in f32. Through f64 they round correctly."""
    may_approximate = op["fastmath"] & {"afn", "arcp"} or rw.env.is_kernel
    if may_approximate or op.result.type is t.f64 or not rw.env.has("Float64"):
        return KEEP
    return _quickly(rw, op, lambda: _in_f64(rw, op, lambda x, *rest: x.apply(op.name, *rest)))


@_WIDE("math.rsqrt")
def _inverse_root(rw: KernelRewriter, op: Operation) -> Value:
    if op.result.type is t.f32:
        return rw("spirv.CL.rsqrt" if rw.env.is_kernel else "spirv.GL.InverseSqrt", *op.operands)
    return (1 / _terms(rw, op)[0].sqrt()).value


@_WIDE("math.fma")
def _fused(rw: KernelRewriter, op: Operation) -> Replacement:
    if not rw.env.has_quirk("rounds_fma_twice"):
        return KEEP
    if op.result.type is t.f32 and rw.env.has("Float64"):
        return _in_f64(rw, op, lambda a, b, c: sum_rounded_to_odd(a * b, c))
    # Boldo and Melquiond's emulation; exact unless a step overflows or underflows.
    a, b, c = _terms(rw, op)
    product, product_tail = two_product(a, b)
    total, total_tail = two_sum(c, product)
    tail = sum_rounded_to_odd(total_tail, product_tail)
    return where((abs(tail) > 0) & (abs(tail) < inf), total + tail, total).value


@_WIDE(*(f"math.{name}" for name in FORMULAS))
def _library(rw: KernelRewriter, op: Operation) -> Value:
    name, is_single = op.name.removeprefix("math."), op.result.type is t.f32
    if rw.env.is_kernel:
        native = "pow" if name == "powf" else name
        if REGISTRY.find(f"spirv.CL.{native}"):
            return rw(f"spirv.CL.{native}", *op.operands)
    elif is_single and "afn" in op["fastmath"] and name in _APPROXIMATE:
        return rw(f"spirv.GL.{name.title()}", *op.operands)

    def in_general() -> Value:
        if is_single and name not in ACCURATE_IN_F32 and rw.env.has("Float64"):
            return _in_f64(rw, op, FORMULAS[name])
        return FORMULAS[name](*_terms(rw, op)).value

    return _quickly(rw, op, in_general)
