"""Patterns for arith, complex, math and ub."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, FloatAttr, IntegerAttr, from_pattern, wrapped
from mlirun.ir.base import Attribute, Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.to_llvm.converter import Converter

PATTERNS = Patterns()

_INSTRUCTIONS = (
    "addi:add subi:sub muli:mul divsi:sdiv divui:udiv remsi:srem remui:urem andi:and ori:or"
    " xori:xor shli:shl shrsi:ashr shrui:lshr minsi:intr.smin maxsi:intr.smax minui:intr.umin"
    " maxui:intr.umax addf:fadd subf:fsub mulf:fmul divf:fdiv remf:frem negf:fneg"
    " minimumf:intr.minimum maximumf:intr.maximum minnumf:intr.minnum maxnumf:intr.maxnum"
    " extsi:sext extui:zext trunci:trunc sitofp:sitofp uitofp:uitofp fptosi:fptosi fptoui:fptoui"
    " bitcast:bitcast extf:fpext truncf:fptrunc cmpi:icmp cmpf:fcmp select:select"
)
_INTRINSICS = (
    "absf:fabs absi:abs powf:pow acos asin atan atan2 ceil copysign cos cosh ctlz ctpop cttz exp"
    " exp2 floor fma log log10 log2 round roundeven sin sinh sqrt tan tanh trunc"
)
_TWINS = {
    f"{dialect}.{pair.partition(':')[0]}": f"{prefix}.{pair.rpartition(':')[2]}"
    for dialect, prefix, pairs in (
        ("arith", "llvm", _INSTRUCTIONS),
        ("math", "llvm.intr", _INTRINSICS),
    )
    for pair in pairs.split()
}
_FIXED_PROPERTIES: dict[str, dict[str, Any]] = {
    "math.absi": {"is_int_min_poison": False},
    "math.ctlz": {"is_zero_poison": False},
    "math.cttz": {"is_zero_poison": False},
}
LIBRARY_ONLY = ("acosh", "asinh", "atanh", "cbrt", "erf", "erfc", "expm1", "log1p")


@PATTERNS(*_TWINS)
def same_in_llvm(rw: Converter, op: Operation) -> Value:
    props = op.props | _FIXED_PROPERTIES.get(op.name, {})
    props.pop("roundingmode", None)  # All but the default are expanded.
    flags = props.pop("fastmath", None)
    if flags and op.name not in ("arith.extf", "arith.truncf"):
        props["fastmathFlags"] = flags
    if props.get("predicate") in ("true", "false"):
        props["predicate"] = "_" + props["predicate"]
    operands = rw.all_converted(op.operands)
    return rw(_TWINS[op.name], *operands, to=rw.convert(op.result.type), **props)


def converted_constant(value: Attribute, type: Type) -> Attribute:
    """A constant with the elements of `type`, which may be narrower than an index."""
    if isinstance(value, IntegerAttr):
        return IntegerAttr(wrapped(value.value, type), type)
    if isinstance(value, FloatAttr):
        return from_pattern(value.bits, type)
    if isinstance(value, DenseAttr) and isinstance(type, t.VectorType | t.TensorType):
        if isinstance(value.type.element, t.ComplexType):
            return value
        is_same_size = t.bit_width(value.type.element) == t.bit_width(type.element)
        return replace(value, type=type) if is_same_size else DenseAttr.of(type, value.stored())
    return value


@PATTERNS("arith.constant")
def _constant(rw: Converter, op: Operation) -> Value:
    type = rw.convert(op.result.type)
    return rw("llvm.mlir.constant", to=type, value=converted_constant(op["value"], type))


@PATTERNS("arith.index_cast", "arith.index_castui")
def _index_cast(rw: Converter, op: Operation) -> Value:
    is_signed = op.name == "arith.index_cast"
    return rw.resize(rw.converted(op.operands[0]), rw.convert(op.result.type), is_signed)


@PATTERNS("math.rsqrt")
def reciprocal_root(rw: Converter, op: Operation) -> Value:
    root = rw("math.sqrt", op.operands[0], **op.props)
    return rw("arith.divf", emit.constant(rw, 1, root.type), root, **op.props)


def call_library(rw: Converter, op: Operation, name_for: Callable[[Type], str]) -> Value:
    """An elementwise op as calls of a function that exists for f32 and for f64."""

    def one(*operands: Value) -> Value:
        type = operands[0].type
        if type in (t.f32, t.f64):
            return rw.call(name_for(type), *operands, to=type)
        widened = [rw("llvm.fpext", operand, to=t.f32) for operand in operands]
        return rw("llvm.fptrunc", rw.call(name_for(t.f32), *widened, to=t.f32), to=type)

    return emit.per_element(rw, op.result.type, one, *op.operands)


@PATTERNS(*(f"math.{name}" for name in LIBRARY_ONLY))
def _c_library(rw: Converter, op: Operation) -> Value:
    name = op.name.removeprefix("math.")
    return call_library(rw, op, lambda type: name + "f" * (type is t.f32))


@PATTERNS("complex.create")
def _complex(rw: Converter, op: Operation) -> Value:
    return rw.pack(rw.all_converted(op.operands))


@PATTERNS("complex.re", "complex.im")
def _complex_part(rw: Converter, op: Operation) -> Value:
    return rw.member(rw.converted(op.operands[0]), int(op.name == "complex.im"))


@PATTERNS("ub.poison")
def _poison(rw: Converter, op: Operation) -> Value:
    return rw("llvm.mlir.poison", to=rw.convert(op.result.type))


@PATTERNS("ub.unreachable")
def _unreachable(rw: Converter, op: Operation) -> None:
    rw.op("llvm.unreachable")
