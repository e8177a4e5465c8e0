"""The ways to combine two numbers whose order does not matter, under each dialect's name."""

from __future__ import annotations

from math import copysign, inf, isinf, nan
from typing import NamedTuple

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Value
from mlirun.ir.numbers import highest


class Combiner(NamedTuple):
    mnemonic: str  # Of its op in the arith dialect.
    kind: str  # In the vector and gpu dialects.
    atomic_kind: str  # In the memref and affine dialects.
    neutral: float | str  # Or "highest" or "lowest", among signed integers.


_TABLE = (
    Combiner("addi", "add", "addi", 0),
    Combiner("addf", "add", "addf", 0),
    Combiner("muli", "mul", "muli", 1),
    Combiner("mulf", "mul", "mulf", 1),
    Combiner("andi", "and", "andi", -1),
    Combiner("ori", "or", "ori", 0),
    Combiner("xori", "xor", "xori", 0),
    Combiner("minsi", "minsi", "mins", "highest"),
    Combiner("maxsi", "maxsi", "maxs", "lowest"),
    Combiner("minui", "minui", "minu", -1),
    Combiner("maxui", "maxui", "maxu", 0),
    Combiner("minimumf", "minimumf", "minimumf", inf),
    Combiner("maximumf", "maximumf", "maximumf", -inf),
    Combiner("minnumf", "minnumf", "minnumf", nan),
    Combiner("maxnumf", "maxnumf", "maxnumf", nan),
)
_BY_NAME = {(name, x.mnemonic.endswith("f")): x for x in _TABLE for name in (x.kind, x.atomic_kind)}

KINDS = {each.mnemonic: each.kind for each in _TABLE}
ATOMIC_KINDS = {f"arith.{each.mnemonic}": each.atomic_kind for each in _TABLE}
COMBINING_OPS = frozenset({"complex.add", *(f"arith.{each.mnemonic}" for each in _TABLE)})


def combine(b: Builder, kind: str, lhs: Value, rhs: Value) -> Value:
    """One step of a reduction, or what an atomic update stores where it found `lhs`."""
    if kind == "assign":
        return rhs
    return emit.arith(b, _BY_NAME[kind, t.is_float_like(lhs.type)].mnemonic, lhs, rhs)


def neutral(b: Builder, kind: str, type: Type) -> Value:
    """The value that changes nothing in a reduction of the given kind."""
    value = _BY_NAME[kind, t.is_float_like(type)].neutral
    if isinstance(value, str):
        value = (1 << t.bit_width(type) - 1) - (value == "highest")
    elif isinf(value):
        value = copysign(highest(t.as_float(type)), value)
    return emit.constant(b, value, type)


def exact_neutral(b: Builder, kind: str, type: Type) -> Value:
    """As `neutral`, but -0 for a sum of floats, since adding +0 would turn -0 into +0."""
    is_float_sum = kind == "add" and t.is_float_like(type)
    return emit.constant(b, -0.0, type) if is_float_sum else neutral(b, kind, type)
