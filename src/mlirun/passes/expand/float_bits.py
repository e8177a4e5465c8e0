"""Conversions between floats with integer ops, which give the same bits on every device."""

from __future__ import annotations

from mlirun.builders.formula import Term, where
from mlirun.ir import types as t


def in_format(x: Term, type: t.FloatType) -> Term:
    """A number that `type` holds exactly, by the device's own conversions."""
    if x.format is type:
        return x
    single = x if x.format is t.f32 else x.cast("extf", t.f32)
    return single if type is t.f32 else single.cast("extf" if type is t.f64 else "truncf", type)


def sign_for(x: Term, type: t.FloatType) -> Term:
    """The sign of `x` at its place among the bits of `type`, in an i32 or i64."""
    word = t.i64 if t.f64 in (x.format, type) else t.i32
    return x.bits().resized(word) >> x.format.width - 1 << type.width - 1


def magnitude(x: Term) -> Term:
    """The bits of |x| in f32 or f64."""
    wide = x if x.format is t.f64 else in_format(x, t.f32)
    return wide.bits() & wide.format.sign_bit - 1


def narrowed(x: Term, type: t.FloatType, mode: str | None = None) -> Term:
    """`x` rounded once, in a mode of `arith.truncf`. A NaN keeps its sign, but no payload."""
    wide = t.f64 if x.format is t.f64 else t.f32
    size, sign = magnitude(x), sign_for(x, type)
    # Below the smallest normal number, the implicit one is shifted down with the other digits.
    lowest = wide.bias + 1 - type.bias
    field = _least((size >> wide.mantissa).apply("arith.maxsi", 1), lowest)
    digits = size - (field - 1 << wide.mantissa)
    dropped = _least(lowest - field, type.mantissa + 2) + (wide.mantissa - type.mantissa)
    half, limit = size.like(1) << dropped - 1, size.like(type.overflow)
    if mode in (None, "to_nearest_even"):
        carry = half - 1 + (digits >> dropped & 1)
    elif mode == "to_nearest_away":
        carry = half
    else:
        outward_sign = {"upward": 0, "downward": type.sign_bit, "toward_zero": -1}[mode]
        goes_out = sign.equals(outward_sign)
        carry = where(goes_out, half + half - 1, 0)
        limit = where(goes_out | (size >= wide.overflow), limit, type.overflow - 1)
    rounded = _least(digits + carry >> dropped, limit)
    if type.has_infinity:
        rounded = where(size > wide.overflow, type.nan, rounded)
    signed = rounded | sign
    return from_word(signed if type.has_negative_zero else where(rounded > 0, signed, 0), type)


def _least(x: Term, limit: Term | int) -> Term:
    return x.apply("arith.minui", limit)


def from_word(bits: Term, type: t.FloatType) -> Term:
    return bits.resized(t.IntegerType(type.width)).as_float(type)


def float8_as_f32(x: Term) -> Term:
    """Right for all but NaN. No step has a subnormal f32, which a device might flush."""
    type = x.format
    size = x.bits().resized(t.i32) & type.sign_bit - 1
    normal = (size << t.f32.mantissa - type.mantissa) + (t.f32.bias - type.bias << t.f32.mantissa)
    subnormal = size.cast("sitofp", t.f32) * 2.0 ** (1 - type.bias - type.mantissa)
    bits = where(size < 1 << type.mantissa, subnormal.bits(), normal)
    if type.has_infinity:
        bits = where(size.equals(type.overflow), t.f32.overflow, bits)
    return (bits | sign_for(x, t.f32)).as_float(t.f32)


def extended(x: Term, number: Term, type: t.FloatType) -> Term:
    """An 8-bit float as a `type`. Unless it is NaN, `number` has its value."""
    own, bits = x.format, x.bits().resized(t.i32)
    if own.has_negative_zero:
        is_nan = bits & own.sign_bit - 1 >= own.overflow + own.has_infinity
    else:
        is_nan = bits.equals(own.nan)
    return where(is_nan, from_word(sign_for(x, type) | type.nan, type), in_format(number, type))
