"""Formulas that count a number's bits, or round some away."""

from __future__ import annotations

from mlirun.builders.formula import Term, where
from mlirun.ir import types as t


def leading_zeros(x: Term) -> Term:
    for step in range((t.bit_width(x.type) - 1).bit_length()):
        x = x | (x >> (1 << step))
    return (~x).apply("math.ctpop")


def round_up(x: Term) -> Term:
    return -(-x).apply("math.floor")


def round_half_away(x: Term) -> Term:
    whole = abs(x).apply("math.floor")
    return where(abs(x) - whole >= 0.5, whole + 1, whole).with_sign_of(x)


def round_half_even(x: Term) -> Term:
    whole = 2.0**x.format.mantissa  # From here on, no float has a fraction.
    return where(abs(x) < whole, ((abs(x) + whole) - whole).with_sign_of(x), x)
