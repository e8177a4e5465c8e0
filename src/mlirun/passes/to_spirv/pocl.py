"""A rewrite that keeps PoCL 7.1 from computing wrong values for valid SPIR-V."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.passes.maths.formula import Term, where

_ALL_WHOLE = 2.0**52


def round_only_fractions(kernel: Operation) -> None:
    """Its f64 roundings convert to an integer, which is poison for a NaN that it can foresee."""
    for op in kernel.find("math.ceil", "math.floor", "math.trunc", "math.round"):
        if op.result.type is t.f64:
            x = Term(Builder.before(op), op.operands[0])
            op.replace_with([where(abs(x) < _ALL_WHOLE, x.apply(op.name), x).value])
