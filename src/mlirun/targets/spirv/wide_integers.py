"""Taking the work on 64-bit integers that NVIDIA's driver 580 fails on out of a shader.

If a shader anywhere converts a 32-bit float to a type of 64 bits, the driver takes other paths with
its 64-bit integers. There it turns a product with a 0 or 1 into a choice, whose comparison reads a
stray upper word. Its own 64-bit division has such a conversion. So divisions and conversions to
integers are done without, and a shader with f64, which cannot avoid them, multiplies in words.
"""

from __future__ import annotations

import struct
from functools import cache, cached_property

from mlirun.targets.spirv import words
from mlirun.targets.spirv.editing import Editor
from mlirun.targets.spirv.interface import THROUGH_FLOATS

_NEARLY_ONE = 1 - 2.0**-19  # Its quotients in f32 are below 1's, however the device rounds.
_ROUNDS = 4  # Each finds 18 more bits of the quotient.


def in_words(code: bytes) -> bytes:
    return _Rewriter(code).finish()


class _Rewriter(Editor):
    def __init__(self, code: bytes) -> None:
        super().__init__(code)
        self._splat, self._lanes = cache(self._new_splat), 1
        shapes: dict[int, tuple[str, int, int]] = {}  # A number type's kind, width and lanes.
        float_widths: dict[int, int] = {}  # Of values.
        for each in self.globals + self.functions:
            first, second = (*each.operands, 0, 0)[:2]
            if each.name in ("TypeInt", "TypeFloat"):
                shapes[first] = each.name, second, 1
            elif each.name == "TypeVector" and second in shapes:
                shapes[first] = *shapes[second][:2], each.operands[2]
            elif first in shapes and shapes[first][0] == "TypeFloat":
                float_widths[second] = shapes[first][1]
        self._has_doubles = ("TypeFloat", 64, 1) in shapes.values()
        wide = {type for type, (_, width, _) in shapes.items() if width == 64}
        constants = (each.operands for each in self.globals if each.name == "Constant")
        powers = {x[1] for x in constants if sum(word.bit_count() for word in x[2:]) == 1}
        listing, self.functions = self.functions, []
        for each in listing:
            multiplies = (
                self._has_doubles and each.name == "IMul" and powers.isdisjoint(each.operands[2:])
            )
            if multiplies and shapes.get(each.operands[0]) == ("TypeInt", 32, 1):
                self._multiply_words(*each.operands)
                continue
            if not (multiplies or each.name in THROUGH_FLOATS) or each.operands[0] not in wide:
                self.functions.append(each)
                continue
            type, result, x, *others = each.operands
            self._lanes = shapes[type][2]
            if multiplies:
                found = self._product(x, *others)
            elif others:
                found = self._divided(each.name, x, *others)
            else:
                found = self._converted(x, float_widths[x], is_signed=each.name == "ConvertFToS")
            self.emit("IAdd", type, result, found, self._integer(0))  # It may have a sign.

    def _shaped(self, kind: str, *operands: int) -> int:
        scalar = self.type(kind, *operands)
        return scalar if self._lanes == 1 else self.type("Vector", scalar, self._lanes)

    def _new_splat(self, lanes: int, scalar: int, data: bytes) -> int:
        one = self.define("Constant", scalar, *words.unpack(data))
        if lanes == 1:
            return one
        return self.define("ConstantComposite", self.type("Vector", scalar, lanes), *[one] * lanes)

    def _integer(self, value: int) -> int:
        return self._splat(self._lanes, self.type("Int", 64, 0), struct.pack("<Q", value))

    def _real(self, value: float, width: int) -> int:
        data = struct.pack("<f" if width == 32 else "<d", value)
        return self._splat(self._lanes, self.type("Float", width), data)

    def _wide(self, name: str, *operands: int) -> int:
        return self.value(name, self._shaped("Int", 64, 0), *operands)

    def _sign(self, x: int) -> int:
        """All ones if it is negative, and else none."""
        return self._wide("ShiftRightArithmetic", x, self._integer(63))

    def _negated_by(self, sign: int, x: int) -> int:
        return self._wide("ISub", self._wide("BitwiseXor", x, sign), sign)

    def _converted(self, x: int, width: int, is_signed: bool = False) -> int:
        """A word at a time. Each step is exact."""
        if width == 16:
            return self._converted(
                self.value("FConvert", self._shaped("Float", 32), x), 32, is_signed
            )
        real, word = self._shaped("Float", width), self._shaped("Int", 32, 0)
        if is_signed:
            is_below = self.value("FOrdLessThan", self._shaped("Bool"), x, self._real(0, width))
            size = self.value("Select", real, is_below, self.value("FNegate", real, x), x)
            whole = self._converted(size, width)
            return self._wide("Select", is_below, self._wide("SNegate", whole), whole)
        high = self.value(
            "ConvertFToU", word, self.value("FMul", real, x, self._real(2.0**-32, width))
        )
        taken = self.value(
            "FMul", real, self.value("ConvertUToF", real, high), self._real(2.0**32, width)
        )
        low = self.value("ConvertFToU", word, self.value("FSub", real, x, taken))
        return self._joined(low, high)

    def _joined(self, low: int, high: int) -> int:
        raised = self._wide("ShiftLeftLogical", self._wide("UConvert", high), self._integer(32))
        return self._wide("BitwiseOr", raised, self._wide("UConvert", low))

    def _product(self, x: int, y: int) -> int:
        if not self._has_doubles:
            return self._wide("IMul", x, y)
        word = self._shaped("Int", 32, 0)
        lows = [self.value("UConvert", word, each) for each in (x, y)]
        pair = self.value("UMulExtended", self.type("Struct", word, word), *lows)
        low, high = (self.value("CompositeExtract", word, pair, at) for at in range(2))
        for whole, other in zip((y, x), lows, strict=True):
            upper = self.value(
                "UConvert", word, self._wide("ShiftRightLogical", whole, self._integer(32))
            )
            high = self.value("IAdd", word, high, self.value("IMul", word, upper, other))
        return self._joined(low, high)

    def _multiply_words(self, type: int, result: int, x: int, y: int) -> None:
        """The driver looks behind a factor that was cut from 64 bits."""
        word = self.type("Int", 32, 0)
        factors = (self.value("IAdd", word, each, self._zero_word) for each in (x, y))
        pair = self.value("UMulExtended", self.type("Struct", word, word), *factors)
        self.emit(
            "IAdd", type, result, self.value("CompositeExtract", word, pair, 0), self._zero_word
        )

    @cached_property
    def _zero_word(self) -> int:
        """Adding it gives a word the sign of the sum's type."""
        return self.define("Constant", self.type("Int", 32, 0), 0)

    def _divided(self, name: str, x: int, y: int) -> int:
        if name in ("UDiv", "UMod"):
            return self._quotient_and_rest(x, y)[name == "UMod"]
        x_sign, y_sign = self._sign(x), self._sign(y)
        quotient, rest = self._quotient_and_rest(
            self._negated_by(x_sign, x), self._negated_by(y_sign, y)
        )
        differ = self._wide("BitwiseXor", x_sign, y_sign)
        if name == "SDiv":
            return self._negated_by(differ, quotient)
        signed_rest = self._negated_by(x_sign, rest)
        if name == "SRem":
            return signed_rest
        must_turn = self._wide("BitwiseAnd", differ, self._sign(self._wide("SNegate", rest)))
        return self._wide("IAdd", signed_rest, self._wide("BitwiseAnd", y, must_turn))

    def _quotient_and_rest(self, x: int, y: int) -> tuple[int, int]:
        """Each round takes nearly all multiples of `y` away, and the last at most one."""
        real = self._shaped("Float", 32)
        divisor = self.value("ConvertUToF", real, y)
        reciprocal = self.value("FDiv", real, self._real(_NEARLY_ONE, 32), divisor)
        quotient, rest = self._integer(0), x
        for round in range(_ROUNDS + 1):
            if round < _ROUNDS:
                ratio = self.value("FMul", real, self.value("ConvertUToF", real, rest), reciprocal)
                times = self._converted(ratio, 32)
            else:
                fits = self.value("UGreaterThanEqual", self._shaped("Bool"), rest, y)
                times = self._wide("Select", fits, self._integer(1), self._integer(0))
            quotient = self._wide("IAdd", quotient, times)
            rest = self._wide("ISub", rest, self._product(times, y))
        return quotient, rest
