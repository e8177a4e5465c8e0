"""Formulas that count a number's bits, or round some away."""

from __future__ import annotations

from mlirun.builders.formula import Term, where
from mlirun.ir import types as t


def leading_zeros(x: Term) -> Term:
    """By a search, which needs no math op."""
    width, count, rest = t.bit_width(x.type), x.like(0), x
    for step in (1 << power for power in reversed(range((width - 1).bit_length()))):
        is_clear = (rest >> (width - step)).equals(0)
        count, rest = where(is_clear, count + step, count), where(is_clear, rest << step, rest)
    return where(x.equals(0), width, count)


def copy_sign(x: Term, sign: Term) -> Term:
    top = x.format.sign_bit
    return ((x.bits() & (top - 1)) | (sign.bits() & top)).as_float(x.type)


def round_up(x: Term) -> Term:
    return -(-x).apply("math.floor")


def round_half_away(x: Term) -> Term:
    whole = abs(x).apply("math.floor")
    return where(abs(x) - whole >= 0.5, whole + 1, whole).with_sign_of(x)


def round_half_even(x: Term) -> Term:
    whole = 2.0**x.format.mantissa  # From here on, no float has a fraction.
    return where(abs(x) < whole, ((abs(x) + whole) - whole).with_sign_of(x), x)
