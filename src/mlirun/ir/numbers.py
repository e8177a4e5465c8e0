"""Integers and floats as fixed-width bit patterns."""

from __future__ import annotations

import math
import struct

from mlirun.ir.types import FloatType, f32, f64


def unsigned(value: int, width: int) -> int:
    return value & ((1 << width) - 1)


def signed(value: int, width: int) -> int:
    half = 1 << width >> 1
    return unsigned(value + half, width) - half


def float_to_bits(value: float, type: FloatType) -> int:
    """Round to nearest, ties to even, in one step; what is too large becomes infinite or NaN."""
    if type is f64:
        return int.from_bytes(struct.pack("<d", value), "little")
    sign = type.sign_bit * (math.copysign(1.0, value) < 0)
    if not math.isfinite(value):
        return sign | (type.nan if math.isnan(value) else type.overflow)
    lowest = 1 - type.bias
    exponent = max(math.frexp(value)[1] - 1, lowest) if value else lowest
    significand = round(math.ldexp(abs(value), type.mantissa - exponent))
    # The implicit one, or a carry out of the significand, adds itself to the exponent field.
    size = min(((exponent - lowest) << type.mantissa) + significand, type.overflow)
    return sign | size if size or type.has_negative_zero else 0


def fitted_bits(value: float, type: FloatType) -> int:
    """As `float_to_bits`, but a number beyond the type's range is an OverflowError."""
    bits = float_to_bits(value, type)
    rounded = bits_to_float(bits, type)
    if not (math.isfinite(rounded) or rounded == value or math.isnan(value)):
        raise OverflowError
    return bits


def bits_to_float(bits: int, type: FloatType) -> float:
    if type.width == 8:
        return math.copysign(_magnitude(bits, type), -1 if bits & type.sign_bit else 1)
    if type.name == "bf16":
        bits, type = bits << 16, f32
    code = {16: "<e", 32: "<f", 64: "<d"}[type.width]
    value: float = struct.unpack(code, bits.to_bytes(type.width // 8, "little"))[0]
    return value


def _magnitude(bits: int, type: FloatType) -> float:
    size = bits & ~type.sign_bit
    if size == type.overflow and type.has_infinity:
        return math.inf
    if size >= type.overflow or bits == type.nan:
        return math.nan
    field = max(size >> type.mantissa, 1)
    return math.ldexp(size - (field - 1 << type.mantissa), field - type.bias - type.mantissa)


def highest(type: FloatType) -> float:
    """What no number of the type is above."""
    return math.inf if type.has_infinity else bits_to_float(type.overflow - 1, type)


def float_literal(bits: int, type: FloatType) -> str:
    """A short MLIR literal that reads back as the same bits."""
    value = bits_to_float(bits, type)
    if not math.isfinite(value):
        return f"0x{bits:0{type.width // 4}X}"
    for digits in (6, 8):
        text = f"{value:.{digits}e}"
        if float_to_bits(float(text), type) == bits:
            return text
    return f"{value:.16e}"
