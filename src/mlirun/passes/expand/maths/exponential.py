"""Exponentials, logarithms and the functions built on them, for f32 and f64.

GLSL has none of these in f64, and allows large errors in f32. The coefficients are Taylor's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from math import factorial, inf, nan

from mlirun.builders.formula import (
    Operand,
    Term,
    fused_polynomial,
    polynomial,
    scaled,
    two_product,
    two_sum,
    where,
)
from mlirun.ir import types as t
from mlirun.ir.numbers import bits_to_float, float_to_bits


def _atanh_of_inverse(n: int) -> Fraction:
    return sum((Fraction(1, k * n**k) for k in range(1, 80, 2)), Fraction(0))


_LN2 = 2 * _atanh_of_inverse(3)
_LN10 = 3 * _LN2 + 2 * _atanh_of_inverse(9)


def pieces(value: Fraction, bits: int, count: int) -> list[float]:
    """Floats that add up to `value`; all but the last have at most `bits` significant bits."""
    found = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(value)[1] - bits)
        found.append(float(round(value / unit) * unit))
        value -= Fraction(found[-1])
    return [*found, float(value)]


def _ln2(x: Term) -> list[float]:
    """Two pieces, of which the first times any exponent is exact."""
    return pieces(_LN2, x.format.mantissa - (8 if x.format is t.f32 else 11), 2)


def _limit(x: Term) -> float:
    """A magnitude beyond which the exponential is zero or infinite."""
    return 110.0 if x.format is t.f32 else 760.0


def _small_expm1(r: Term, tail: Operand) -> Term:
    terms = range(2, 8 if r.format is t.f32 else 14)
    return r + (r * r * polynomial(r, [1 / factorial(n) for n in terms]) + tail)


def _exp_parts(x: Term, tail: Operand = 0.0) -> tuple[Term, Term]:
    """An i32 `k` and a small `p` such that exp(x + tail) = 2**k * (1 + p)."""
    x, (high, low) = x.clamped(_limit(x)), _ln2(x)
    k = (x * float(1 / _LN2)).apply("math.roundeven")
    r, lost = two_sum(x - k * high, x.like(tail) - k * low)
    return k.cast("fptosi", t.i32), _small_expm1(r, lost)


def exp(x: Term, tail: Operand = 0.0, doublings: int = 0) -> Term:
    k, p = _exp_parts(x, tail)
    return scaled(1 + p, k + doublings)


def fused_exp(x: Term) -> Term:
    """For f32, in half the steps where `math.fma` is one instruction."""
    x, (high, low), rounder = x.clamped(_limit(x)), _ln2(x), x.like(1.5 * 2**23)
    shifted = x.apply("math.fma", float(1 / _LN2), rounder)  # Its lowest bits are an integer.
    k = shifted - rounder
    exact, small = k.apply("math.fma", -high, x), k * -low
    r = exact + small
    tail = fused_polynomial(r, [1 / factorial(n) for n in range(2, 8)])
    p = exact + (r * r).apply("math.fma", tail, small)
    return scaled(1 + p, shifted.bits() - rounder.bits())


def exp2(x: Term) -> Term:
    x = x.clamped(1.5 * _limit(x))
    k = x.apply("math.roundeven")
    return scaled(1 + _small_expm1((x - k) * float(_LN2), 0.0), k.cast("fptosi", t.i32))


def expm1(x: Term) -> Term:
    k, p = _exp_parts(x)
    power = scaled(x.like(1), k)
    result = where(x > 40, scaled(1 + p, k), power * p + (power - 1))
    return where(k.equals(0), where(x.equals(0), x, p), result)


def _log_parts(x: Term) -> tuple[Term, Term]:
    """`e` and `f` such that x = 2**e * (1 + f), with 1 + f between √½ and √2."""
    type = x.format
    is_subnormal = x < bits_to_float(1 << type.mantissa, type)
    bits = where(is_subnormal, x * 2.0**type.mantissa, x).bits()
    lowest = float_to_bits(math.sqrt(0.5), type)
    exponent = (bits - lowest).apply("arith.shrsi", type.mantissa)
    e = exponent.resized(t.i32).cast("sitofp", type)
    f = (bits - (exponent << type.mantissa)).as_float(type) - 1
    return where(is_subnormal, e - type.mantissa, e), f


def _atanh_tail(s: Term) -> Term:
    """2 atanh(s) / s - 2"""
    z = s * s
    return z * polynomial(z, [2 / n for n in range(3, 13 if s.format is t.f32 else 27, 2)])


def _log_specials(x: Term, result: Term) -> Term:
    return where(x > 0, where(x < inf, result, x), where(x.equals(0), x.like(-inf), nan))


def _small_log1p(f: Term) -> Term:
    s = f / (2 + f)
    return f - s * (f - _atanh_tail(s))


def log(x: Term) -> Term:
    (e, f), (high, low) = _log_parts(x), _ln2(x)
    return _log_specials(x, e * high + (_small_log1p(f) + e * low))


def log2(x: Term) -> Term:
    e, f = _log_parts(x)
    return _log_specials(x, e + _small_log1p(f) * float(1 / _LN2))


def _long_log(x: Term) -> tuple[Term, Term]:
    """The logarithm of a finite, positive number as a sum of two floats."""
    (e, f), (high, low) = _log_parts(x), _ln2(x)
    divisor, divisor_tail = two_sum(x.like(2), f)
    s = f / divisor
    product, product_tail = two_product(s, divisor)
    s_tail = (((f - product) - product_tail) - s * divisor_tail) / divisor
    total, lost = two_sum(e * high, 2 * s)
    return two_sum(total, s * _atanh_tail(s) + (lost + e * low + 2 * s_tail * (1 + s * s)))


def log10(x: Term) -> Term:
    (value, tail), (high, low) = _long_log(x), pieces(1 / _LN10, x.format.mantissa + 1, 2)
    product, lost = two_product(value, x.like(high))
    return _log_specials(x, product + (lost + tail * high + value * low))


def log1p(x: Term) -> Term:
    u = 1 + x
    correction = where((u > 0) & (u < inf), (x - (u - 1)) / u, 0.0)
    return where(u.equals(1), x, log(u) + correction)


def powf(x: Term, y: Term) -> Term:
    size = abs(x)
    value, tail = _long_log(size)
    bounded = y.clamped(2.0 ** (x.format.mantissa + 12))
    product, lost = two_product(bounded, value)
    result = exp(product, where(abs(product) < _limit(x), lost + bounded * tail, 0.0))
    is_extreme = size.equals(0) | size.equals(inf)
    result = where(is_extreme, where(size.equals(0) ^ (y > 0), x.like(inf), 0.0), result)
    is_whole = y.apply("math.floor").equals(y)
    is_odd = is_whole & ~(y * 0.5).apply("math.floor").equals(y * 0.5)
    result = where(is_odd, result.with_sign_of(x), result)
    is_invalid = ((x < 0) & ~is_whole & ~is_extreme) | x.is_nan() | y.is_nan()
    return where(y.equals(0) | x.equals(1), 1.0, where(is_invalid, nan, result))


def cbrt(x: Term) -> Term:
    size = abs(x)
    y = exp(log(size) * (1 / 3))
    y = y - (y - size / (y * y)) * (1 / 3)
    return where((size > 0) & (size < inf), y.with_sign_of(x), x)


def sinh(x: Term) -> Term:
    size = abs(x)
    e = expm1(size)
    return where(size > 20, exp(size, doublings=-1), 0.5 * (e + e / (e + 1))).with_sign_of(x)


def cosh(x: Term) -> Term:
    half = exp(abs(x), doublings=-1)
    return half + 0.25 / half


def tanh(x: Term) -> Term:
    e = expm1(2 * abs(x).clamped(20))
    return (e / (e + 2)).with_sign_of(x)


def _is_huge(x: Term) -> Term:
    """Whether 1 is negligible beside the square of `x`."""
    return x > 2.0 ** (x.format.mantissa // 2 + 2)


def asinh(x: Term) -> Term:
    size = abs(x)
    square = size * size
    excess = where(_is_huge(size), size, size + square / (1 + (1 + square).sqrt()))
    logarithm = where(_is_huge(size), log(size) + float(_LN2), log1p(excess))
    return logarithm.with_sign_of(x)


def acosh(x: Term) -> Term:
    above = x - 1
    near = log1p(above + (2 * above + above * above).sqrt())
    return where(x < 1, nan, where(_is_huge(x), log(x) + float(_LN2), near))


def atanh(x: Term) -> Term:
    size = abs(x)
    return where(size > 1, nan, 0.5 * log1p(2 * size / (1 - size))).with_sign_of(x)


# Minimax fits for f32: erf(x) / x - 1 in x², up to 1; and then log(erfc(x)) in x - 1, up to 4.
_ERF_NEAR = (
    0.12837917,
    -0.37612626,
    0.11283579,
    -0.026853347,
    0.005187162,
    -0.0007997853,
    7.806903e-05,
)
_ERF_FAR = (
    -1.8496056,
    -2.638963,
    -0.8431683,
    -0.041282903,
    0.009495669,
    -0.0015191496,
    0.000101982274,
)


def _small_erf(x: Term) -> Term:
    terms = range(11 if x.format is t.f32 else 19)
    scale = 2 / math.sqrt(math.pi)
    return x * polynomial(x * x, [scale * (-1) ** n / (factorial(n) * (2 * n + 1)) for n in terms])


def _large_erfc(x: Term) -> Term:
    """For x ≥ ½: the trapezoidal rule on its integral, with step ½ and the term for its pole."""
    x = x.clamped(math.sqrt(x.format.bias))
    square, lost = two_product(x, x)
    total = x.like(0)
    for n in range(9 if x.format is t.f32 else 13, 0, -1):
        total = total + math.exp(-n * n / 4) / (square + n * n / 4)
    smooth = (total + 0.5 / square) * (x * (1 / math.pi)) * exp(-square, -lost)
    return where(x < 2 * math.pi, smooth - 2 / expm1(4 * math.pi * x), smooth)


def erf(x: Term) -> Term:
    if x.format is t.f32:
        return fitted_erf(x, polynomial, exp)
    return where(abs(x) < 1, _small_erf(x), (1 - _large_erfc(abs(x))).with_sign_of(x))


def fused_erf(x: Term) -> Term:
    return fitted_erf(x, fused_polynomial, fused_exp)


def fitted_erf(
    x: Term, series: Callable[[Term, Sequence[Operand]], Term], power: Callable[[Term], Term]
) -> Term:
    far = 1 - power(series(abs(x.clamped(4)) - 1, _ERF_FAR))
    return where(abs(x) < 1, series(series(x * x, _ERF_NEAR), [x, x]), far).with_sign_of(x)


def erfc(x: Term) -> Term:
    large = _large_erfc(abs(x))
    return where(abs(x) < 0.5, 1 - _small_erf(x), where(x < 0, 2 - large, large))
