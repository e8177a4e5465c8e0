"""Arithmetic on narrow types: computed in a wide one, then cut or rounded after each op.

A narrow value travels as zero-extended bits in an i32 or i64, so no device feature is needed.
"""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.formula import Term, where
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Patterns, Replacement
from mlirun.passes.to_spirv.rewriter import KernelRewriter

FLOAT_CASTS = Patterns()

_HALVES = (t.f16, t.bf16)
_LOGIC = ("arith.andi", "arith.ori", "arith.xori")
# The final conversion takes these on narrow types too.
_BIT_MOVES = ("constant", "select", "bitcast", "extui", "extsi", "trunci", "extf", "truncf")


def container(type: Type) -> Type:
    """The type whose low bits hold a scalar."""
    if type in (t.i1, t.f32, t.f64):
        return type
    return t.i32 if t.bit_width(type) <= 32 else t.i64


def needs_promotion(op: Operation) -> bool:
    if op.name.removeprefix("arith.") in _BIT_MOVES:
        return False
    types = [each.type for each in (op.operands if "cmp" in op.name else op.operands + op.results)]
    if t.i1 in types:
        return op.name not in _LOGIC
    return any(container(type) is not type for type in types)


def promote(rw: KernelRewriter, op: Operation) -> Value:
    is_signed = op.name.endswith(("si", "sitofp")) or op.props.get("predicate", "").startswith("s")
    # In f32 these would be rounded twice, in a way that can change the result.
    rounds_twice = op.name in ("math.fma", "arith.sitofp", "arith.uitofp")
    wide_float = t.f64 if rounds_twice and rw.env.has("Float64") else t.f32

    def wide(type: Type) -> Type:
        return wide_float if type in _HALVES else t.i32 if type is t.i1 else container(type)

    def widen(value: Value) -> Value:
        if value.type in _HALVES:
            return rw("arith.extf", value, to=wide_float)
        return emit.resize(rw, value, wide(value.type), is_signed)

    type = op.result.type
    wide_type = type if "cmp" in op.name else wide(type)
    result = rw(op.name, *map(widen, op.operands), to=wide_type, **op.props)
    return rw("arith.truncf", result, to=type) if type in _HALVES else emit.resize(rw, result, type)


def widen_counter(loop: Operation) -> None:
    """Let an `scf.for` count in a wide type."""
    counter, is_signed = loop.body.args[0], not loop["unsignedCmp"]
    wide = t.i32 if counter.type is t.i1 else container(counter.type)
    if wide is not counter.type:
        bounds = [emit.resize(Builder.before(loop), x, wide, is_signed) for x in loop.operands[:3]]
        loop.set_operands(bounds + loop.operands[3:])
        loop.body.args[0] = Value(wide, block=loop.body)
        inside = Builder.at_start(loop.body, loop.loc)
        counter.replace_uses(emit.resize(inside, loop.body.args[0], counter.type))


@FLOAT_CASTS("arith.extf")
def _extend(rw: KernelRewriter, op: Operation) -> Replacement:
    x = Term(rw, op.operands[0])
    if x.type not in _HALVES:
        return KEEP
    bits = x.bits().resized(t.i32)
    if x.type is t.bf16:
        single = (bits << 16).as_float(t.f32)
    elif not rw.env.is_kernel:
        pair = rw("spirv.GL.UnpackHalf2x16", bits.value, to=t.VectorType((2,), t.f32))
        single = x.new(rw("spirv.CompositeExtract", pair, indices=(0,)))
    else:
        size = bits & 0x7FFF
        normal = where(size < 0x7C00, (size << 13) + (112 << 23), (size << 13) | 0x7F800000)
        subnormal = (size.cast("sitofp", t.f32) * 2.0**-24).bits()
        single = (where(size < 0x400, subnormal, normal) | (bits >> 15 << 31)).as_float(t.f32)
    return single.value if op.result.type is t.f32 else single.cast("extf", t.f64).value


def _directed(x: Term, type: Type, mode: str) -> Term:
    """The bits of `x` rounded to `type` in a direction, by correcting the nearest number."""
    nearest = x.cast("truncf", type)
    back, bits = nearest.cast("extf", x.type), nearest.bits()
    toward_zero = where(abs(back) > abs(x), bits - 1, bits)
    if mode == "toward_zero":
        return toward_zero
    is_inexact = back.compare("one", x)
    if mode == "to_odd":
        return where(is_inexact, toward_zero | 1, bits)
    return where(is_inexact & (x > 0 if mode == "upward" else x < 0), toward_zero + 1, toward_zero)


@FLOAT_CASTS("arith.truncf")
def _truncate(rw: KernelRewriter, op: Operation) -> Replacement:
    """Vulkan leaves the rounding of its own conversion to f16 open, so this one uses integers."""
    x, type, mode = Term(rw, op.operands[0]), op.result.type, op["roundingmode"]
    if mode == "to_nearest_away":
        raise op.error(f"with rounding mode '{mode}' is not supported in SPIR-V kernels")
    if mode not in (None, "to_nearest_even"):
        return _directed(x, type, mode).as_float(type).value
    if type not in _HALVES:
        return KEEP
    bits = x.bits() if x.type is t.f32 else _directed(x, t.f32, "to_odd")
    size = bits & 0x7FFFFFFF
    if type is t.bf16:
        rounded = where(size > 0x7F800000, 0x7FC0, (size + 0x7FFF + (size >> 16 & 1)) >> 16)
    else:
        normal = (size + (0xFFF - (112 << 23)) + (size >> 13 & 1)) >> 13
        # Adding ½ leaves exactly the bits of a subnormal f16, rounded, at the bottom.
        subnormal = (size.as_float(t.f32) + 0.5).bits() - 0x3F000000
        finite = where(size < 0x38800000, subnormal, normal)
        rounded = where(size > 0x7F800000, 0x7E00, where(size < 0x47800000, finite, 0x7C00))
    return (rounded | (bits >> 31 << 15)).resized(t.i16).as_float(type).value
