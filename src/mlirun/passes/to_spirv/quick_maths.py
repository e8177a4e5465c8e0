"""Short f32 formulas for shaders on a GPU, whose multiply and add rounds only once.

Some leave their rare arguments to `otherwise`.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import factorial, log, pi
from typing import TypeAlias

from mlirun.builders.formula import Operand, Term, branch, fused_polynomial, where
from mlirun.ir import types as t
from mlirun.passes.expand.maths.exponential import fitted_erf, pieces

Otherwise: TypeAlias = Callable[[], Term]

# Both are positive, so that an infinity times each has one sign.
_LOG2_E, _LOG2_E_REST = pieces(Fraction(1 / log(2)), 24, 2)
_HALF_PI = pieces(Fraction("1.57079632679489661923132169163975144"), 24, 3)
_ROUNDER = 1.5 * 2**23  # Adding this to an f32 leaves the nearest integer in its lowest bits.
_MANTISSA = 2**23 - 1


def _fma(a: Term, b: Operand, c: Operand) -> Term:
    return a.apply("math.fma", b, c)


def _if_usual(is_usual: Term, quickly: Callable[[], Term], otherwise: Otherwise) -> Term:
    return branch(is_usual, lambda: [quickly()], lambda: [otherwise()])[0]


def _is_moderate(size: Term) -> Term:
    """Whether no step can overflow or underflow."""
    return (size > 2.0**-60) & (size < 2.0**60)


def _divide(otherwise: Otherwise, a: Term, b: Term) -> Term:
    """Markstein's division, which rounds correctly."""
    inverse = 1 / b
    for _ in range(2):
        inverse = _fma(_fma(-b, inverse, 1), inverse, inverse)

    def quickly() -> Term:
        quotient = a * inverse
        for _ in range(2):
            quotient = _fma(_fma(-b, quotient, a), inverse, quotient)
        return quotient

    # Only for a mantissa of all ones may the steps above miss the nearest inverse.
    b_suits = _is_moderate(abs(b)) & ~(b.bits() & _MANTISSA).equals(_MANTISSA)
    return _if_usual(b_suits & _is_moderate(abs(a)), quickly, otherwise)


def _root(otherwise: Otherwise, x: Term) -> Term:
    """Markstein's root, which rounds correctly."""

    def quickly() -> Term:
        inverse = x.apply("math.rsqrt")
        root, half_inverse = x * inverse, inverse * 0.5
        error = _fma(-root, half_inverse, 0.5)
        root, half_inverse = (_fma(each, error, each) for each in (root, half_inverse))
        return _fma(_fma(-root, root, x), half_inverse, root)

    return _if_usual(_is_moderate(x), quickly, otherwise)


def _exp(_: Otherwise, x: Term) -> Term:
    """The device's power of 2 is accurate near 0. Beyond the clamp, it overflows as it should."""
    biased = _ROUNDER + 127
    shifted = (x * _LOG2_E).apply("spirv.GL.FClamp", -126, 127) + biased
    rest = _fma(x, _LOG2_E_REST, _fma(x, _LOG2_E, biased - shifted))
    return rest.apply("spirv.GL.Exp2") * (shifted.bits() << 23).as_float(t.f32)


def _erf(otherwise: Otherwise, x: Term) -> Term:
    return fitted_erf(x, fused_polynomial, lambda y: (y * _LOG2_E).apply("spirv.GL.Exp2"))


def _sine(quarters: int, otherwise: Otherwise, x: Term) -> Term:
    """Of `x` plus so many quarters of a turn."""

    def quickly() -> Term:
        shifted, rest = _fma(x, 2 / pi, _ROUNDER), x
        for piece in _HALF_PI:
            rest = _fma(shifted - _ROUNDER, -piece, rest)
        terms, square = [(-1) ** (n // 2) / factorial(n) for n in range(11)], rest * rest
        sine = _fma(rest * square, fused_polynomial(square, terms[3::2]), rest)
        sine = where(x.equals(0), x, sine)  # The sums lose the sign of a zero.
        quarter = shifted.bits() + quarters
        value = where((quarter & 1).equals(0), sine, fused_polynomial(square, terms[::2]))
        return where((quarter & 2).equals(0), value, -value)

    return _if_usual(abs(x) < 2.0**16, quickly, otherwise)


QUICK_FORMULAS: dict[str, Callable[..., Term]] = {
    "arith.divf": _divide,
    "math.sqrt": _root,
    "math.exp": _exp,
    "math.erf": _erf,
    "math.sin": partial(_sine, 0),
    "math.cos": partial(_sine, 1),
}
