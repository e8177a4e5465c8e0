"""Short f32 formulas for shaders on a GPU, whose multiply and add rounds only once."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from math import log

from mlirun.ir import types as t
from mlirun.passes.maths.exponential import pieces
from mlirun.passes.maths.formula import Term, branch

# Both are positive, so that an infinity times each has one sign.
_LOG2_E, _LOG2_E_REST = pieces(Fraction(1 / log(2)), 24, 2)
_ROUNDER = 1.5 * 2**23  # Adding this to an f32 leaves the nearest integer in its lowest bits.
_MANTISSA = 2**23 - 1


def exp(x: Term) -> Term:
    """The device's power of 2 is accurate near 0. Beyond the clamp, it overflows as it should."""
    shifted = (x * _LOG2_E).apply("spirv.GL.FClamp", -126, 127) + (_ROUNDER + 127)
    rest = x.apply(
        "math.fma", _LOG2_E_REST, x.apply("math.fma", _LOG2_E, (_ROUNDER + 127) - shifted)
    )
    return rest.apply("spirv.GL.Exp2") * (shifted.bits() << 23).as_float(t.f32)


def divide(a: Term, b: Term, otherwise: Callable[[], Term]) -> Term:
    """Markstein's division, which rounds correctly. It leaves the rare operands to `otherwise`."""
    inverse = 1 / b
    for _ in range(2):
        inverse = (-b).apply("math.fma", inverse, 1).apply("math.fma", inverse, inverse)

    def quickly() -> list[Term]:
        quotient = a * inverse
        for _ in range(2):
            quotient = (-b).apply("math.fma", quotient, a).apply("math.fma", inverse, quotient)
        return [quotient]

    # Only for a mantissa of all ones may the steps above miss the nearest inverse.
    b_suits = _is_moderate(b) & ~(b.bits() & _MANTISSA).equals(_MANTISSA)
    return branch(b_suits & _is_moderate(a), quickly, lambda: [otherwise()])[0]


def _is_moderate(x: Term) -> Term:
    """Whether no step can overflow or underflow."""
    return (abs(x) > 2.0**-60) & (abs(x) < 2.0**60)
