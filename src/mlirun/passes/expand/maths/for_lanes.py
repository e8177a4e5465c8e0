"""Maths functions as formulas, which widen like any arithmetic, where the C library's do not."""

from __future__ import annotations

from mlirun.builders.formula import Term
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.passes.expand.maths.exponential import fused_erf, fused_exp
from mlirun.passes.expand.maths.functions import FORMULAS
from mlirun.targets.target import Target

_MOST_FUNCTIONS = 16  # Each takes up to some hundreds of ops.

# These formulas are as accurate in their own type as the manual says of the CPU.
_IN_F32 = ("exp", "log", "log1p", "tanh")
_IN_F64 = ("exp", "log10", "log1p", "tanh", "cosh", "cbrt")
_WITH_FMA = {"exp": fused_exp, "erf": fused_erf}  # For f32.


def write_out_functions(kernel: Operation, target: Target) -> None:
    calls = kernel.find(*(f"math.{name}" for name in FORMULAS))
    for op in calls if len(calls) <= _MOST_FUNCTIONS else ():
        name, type = op.name.removeprefix("math."), op.result.type
        if not t.is_number(type) or (type is t.f64 and name not in _IN_F64):
            continue
        is_fused = type is not t.f64 and name in _WITH_FMA and target.fuses_products
        working = t.f32 if is_fused or (type is not t.f64 and name in _IN_F32) else t.f64
        terms = [Term(Builder.before(op), value) for value in op.operands]
        formula = (_WITH_FMA if is_fused else FORMULAS)[name]
        result = formula(*(x if type is working else x.cast("extf", working) for x in terms))
        for narrower in (t.f32, type):
            if t.bit_width(type) <= t.bit_width(narrower) < t.bit_width(result.type):
                result = result.cast("truncf", narrower)
        op.replace_with([result.value])
