"""Sine, cosine, tangent and their inverses, for f32 and f64 and for arguments of any size."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import cache
from math import factorial, inf, nan

from mlirun.builders.formula import Term, branch, integer_parts, polynomial, where
from mlirun.ir import types as t
from mlirun.passes.expand.maths.exponential import pieces

_PI_BITS = 1400


@cache
def _pi() -> Fraction:
    """By Machin's formula."""

    def atan_of_inverse(n: int) -> int:
        return sum((-1) ** (k // 2) * (1 << _PI_BITS) // (k * n**k) for k in range(1, 620, 2))

    return Fraction(16 * atan_of_inverse(5) - 4 * atan_of_inverse(239), 1 << _PI_BITS)


def _reduce_small(x: Term, spare_bits: int) -> list[Term]:
    n = (x * float(2 / _pi())).apply("math.roundeven")
    for piece in pieces(_pi() / 2, x.format.mantissa + 1 - spare_bits, 4):
        x = x - n * piece
    return [n.cast("fptosi", t.i32), x]


def _reduce_large(x: Term) -> list[Term]:
    """Payne and Hanek's method: multiply by only those bits of 2/π that matter modulo 4."""
    type, width = x.format, x.format.width
    significand, exponent = integer_parts(x)
    # The table starts two words before the binary point.
    first_bit = exponent + (2 * width - 2)
    count = (type.bias - type.mantissa + 2 * width) // width + 4
    digits = int(2 / _pi() * 2 ** (width * (count - 2)))
    table = [digits >> (width * at) & ((1 << width) - 1) for at in reversed(range(count))]
    first_word, shift = first_bit >> (width.bit_length() - 1), first_bit & (width - 1)
    words = [significand.like(word) for word in table[:4]]
    for start in range(1, count - 3):
        is_here = first_word.equals(start)
        words = [where(is_here, table[start + at], word) for at, word in enumerate(words)]
    window = [(words[at] << shift) | (words[at + 1] >> 1 >> (width - 1 - shift)) for at in range(3)]

    def product(word: Term) -> list[Term]:
        return list(
            map(x.new, x.b.op("arith.mului_extended", significand.value, word.value).results)
        )

    (middle_low, middle_high), (_, last_high) = product(window[1]), product(window[2])
    low = middle_low + last_high
    high = significand * window[0] + middle_high + low.compare("ult", last_high).resized(low.type)
    n = (high + (1 << (width - 3))) >> (width - 2)
    whole = (high - (n << (width - 2))).cast("sitofp", type)
    fraction = whole + (low >> 1).cast("sitofp", type) * 2.0 ** (1 - width)
    return [n.resized(t.i32), where(x < inf, fraction * (math.pi * 2.0 ** (1 - width)), nan)]


def _quadrant_sine_cosine(x: Term) -> tuple[Term, Term, Term]:
    """`n`, and the sine and cosine of the small `r`, where |x| = n π/2 + r."""
    size, spare_bits = abs(x), 11 if x.format is t.f32 else 20
    n, r = branch(
        size < 2.0**spare_bits, lambda: _reduce_small(size, spare_bits), lambda: _reduce_large(size)
    )
    z, terms = r * r, range(1, 6 if x.format is t.f32 else 9)
    sine = r + r * z * polynomial(z, [(-1) ** k / factorial(2 * k + 1) for k in terms])
    return n, sine, 1 + z * polynomial(z, [(-1) ** k / factorial(2 * k) for k in terms])


def _negated_if(condition: Term, x: Term) -> Term:
    return where(condition, -x, x)


def _sine_in_quadrant(n: Term, sine: Term, cosine: Term) -> Term:
    return _negated_if((n & 2).equals(2), where((n & 1).equals(0), sine, cosine))


def sin(x: Term) -> Term:
    return _negated_if(x.is_negative(), _sine_in_quadrant(*_quadrant_sine_cosine(x)))


def cos(x: Term) -> Term:
    n, sine, cosine = _quadrant_sine_cosine(x)
    return _sine_in_quadrant(n + 1, sine, cosine)


def tan(x: Term) -> Term:
    n, sine, cosine = _quadrant_sine_cosine(x)
    is_even = (n & 1).equals(0)
    return _negated_if(
        x.is_negative(), where(is_even, sine, -cosine) / where(is_even, cosine, sine)
    )


def atan2(y: Term, x: Term) -> Term:
    is_steep = abs(y) > abs(x)
    small, large = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    ratio = where(small.equals(large), where(large.equals(0), large, 1.0), small / large)
    is_past_eighth = ratio > math.sqrt(2) - 1
    r = where(is_past_eighth, (ratio - 1) / (ratio + 1), ratio)
    z, terms = r * r, range(1, 10 if x.format is t.f32 else 22)
    angle = r + r * z * polynomial(z, [(-1) ** k / (2 * k + 1) for k in terms])
    high, low = pieces(_pi() / 4, x.format.mantissa + 1, 2)
    angle = where(is_past_eighth, high + (angle + low), angle)
    angle = where(is_steep, 2 * high - (angle - 2 * low), angle)
    return where(x.is_negative(), 4 * high - (angle - 4 * low), angle).with_sign_of(y)


def atan(x: Term) -> Term:
    return atan2(x, x.like(1))


def _other_leg(x: Term) -> Term:
    return where(abs(x) > 1, nan, ((1 - x) * (1 + x)).sqrt())


def asin(x: Term) -> Term:
    return atan2(x, _other_leg(x))


def acos(x: Term) -> Term:
    return atan2(_other_leg(x), x)
