"""Replacing the 64-bit divisions of a finished shader by multiplications.

NVIDIA's driver 580 computes wrong addresses in a shader that has one, even if it never runs.
"""

from __future__ import annotations

import struct
from functools import cache

from mlirun.targets.spirv.editing import Editor
from mlirun.targets.spirv.interface import DIVISIONS

# An f32 reciprocal of this is below the true one, however the device rounds.
_NEARLY_ONE: int = struct.unpack("I", struct.pack("f", 1 - 2.0**-19))[0]
_ROUNDS = 4  # Each finds 18 more bits of the quotient.


def without_wide_divisions(code: bytes) -> bytes:
    return _Divider(code).finish()


class _Divider(Editor):
    def __init__(self, code: bytes) -> None:
        super().__init__(code)
        self._splat = cache(self._new_splat)
        lanes: dict[int, int] = {}  # Of each type of 64-bit integers.
        for each in self.globals:
            if each.name == "TypeInt" and each.operands[1] == 64:
                lanes[each.operands[0]] = 1
            elif each.name == "TypeVector" and each.operands[1] in lanes:
                lanes[each.operands[0]] = each.operands[2]
        listing, self.functions = self.functions, []
        for each in listing:
            if each.name in DIVISIONS and each.operands[0] in lanes:
                type, result, x, y = each.operands
                found = self._replacement(each.name, lanes[type], x, y)
                self.emit("IAdd", type, result, found, self._integer(lanes[type], 0))
            else:
                self.functions.append(each)

    def _shaped(self, lanes: int, kind: str, *operands: int) -> int:
        scalar = self.type(kind, *operands)
        return scalar if lanes == 1 else self.type("Vector", scalar, lanes)

    def _new_splat(self, lanes: int, scalar: int, *words: int) -> int:
        one = self.define("Constant", scalar, *words)
        if lanes == 1:
            return one
        return self.define("ConstantComposite", self.type("Vector", scalar, lanes), *[one] * lanes)

    def _integer(self, lanes: int, value: int) -> int:
        return self._splat(lanes, self.type("Int", 64, 0), value, 0)

    def _replacement(self, name: str, lanes: int, x: int, y: int) -> int:
        if name in ("UDiv", "UMod"):
            return self._unsigned(lanes, x, y)[name == "UMod"]

        def apply(instruction: str, *operands: int) -> int:
            return self.value(instruction, self._shaped(lanes, "Int", 64, 0), *operands)

        def negated_by(sign: int, value: int) -> int:
            return apply("ISub", apply("BitwiseXor", value, sign), sign)

        x_sign, y_sign = (
            apply("ShiftRightArithmetic", v, self._integer(lanes, 63)) for v in (x, y)
        )
        quotient, rest = self._unsigned(lanes, negated_by(x_sign, x), negated_by(y_sign, y))
        differ = apply("BitwiseXor", x_sign, y_sign)
        if name == "SDiv":
            return negated_by(differ, quotient)
        signed_rest = negated_by(x_sign, rest)
        if name == "SRem":
            return signed_rest
        has_rest = apply("ShiftRightArithmetic", apply("SNegate", rest), self._integer(lanes, 63))
        correction = apply("BitwiseAnd", y, apply("BitwiseAnd", differ, has_rest))
        return apply("IAdd", signed_rest, correction)

    def _unsigned(self, lanes: int, x: int, y: int) -> tuple[int, int]:
        """The quotient and remainder. Each round takes away a little less than all multiples."""
        integer, real = self._shaped(lanes, "Int", 64, 0), self._shaped(lanes, "Float", 32)
        nearly_one = self._splat(lanes, self.type("Float", 32), _NEARLY_ONE)
        reciprocal = self.value("FDiv", real, nearly_one, self.value("ConvertUToF", real, y))
        quotient, rest = self._integer(lanes, 0), x
        for round in range(_ROUNDS + 1):
            if round < _ROUNDS:
                ratio = self.value("FMul", real, self.value("ConvertUToF", real, rest), reciprocal)
                times = self.value("ConvertFToU", integer, ratio)
            else:
                fits = self.value("UGreaterThanEqual", self._shaped(lanes, "Bool"), rest, y)
                one, zero = self._integer(lanes, 1), self._integer(lanes, 0)
                times = self.value("Select", integer, fits, one, zero)
            quotient = self.value("IAdd", integer, quotient, times)
            rest = self.value("ISub", integer, rest, self.value("IMul", integer, times, y))
        return quotient, rest
