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
    """Round to nearest, ties to even, in one step; what is too large becomes infinite."""
    if type is f64:
        return int.from_bytes(struct.pack("<d", value), "little")
    exponent_bits = type.width - 1 - type.mantissa
    infinity = ((1 << exponent_bits) - 1) << type.mantissa
    sign = (math.copysign(1.0, value) < 0) << (type.width - 1)
    if not math.isfinite(value):
        return sign | infinity | (math.isnan(value) << (type.mantissa - 1))
    lowest = 2 - (1 << (exponent_bits - 1))
    exponent = max(math.frexp(value)[1] - 1, lowest) if value else lowest
    significand = round(math.ldexp(abs(value), type.mantissa - exponent))
    # The implicit one, or a carry out of the significand, adds itself to the exponent field.
    return sign | min(((exponent - lowest) << type.mantissa) + significand, infinity)


def bits_to_float(bits: int, type: FloatType) -> float:
    if type.name == "bf16":
        bits, type = bits << 16, f32
    code = {16: "<e", 32: "<f", 64: "<d"}[type.width]
    value: float = struct.unpack(code, bits.to_bytes(type.width // 8, "little"))[0]
    return value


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
