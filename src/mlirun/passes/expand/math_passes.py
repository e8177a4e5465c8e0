"""Upstream's passes that write math ops with others. They leave those on tensors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mlirun.builders import emit
from mlirun.builders.formula import Term
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter
from mlirun.passes.expand import math
from mlirun.passes.expand.maths import bits
from mlirun.passes.expand.maths.functions import ACCURATE_IN_F32, FORMULAS
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import remove_dead_ops
from mlirun.support.errors import suggestion

_EXPANSIONS = Patterns({name: math.MATH[name] for name in ("math.clampf", "math.fpowi")})
_FORMULAS: dict[str, Callable[..., Term]] = {
    **{x: FORMULAS[x] for x in "acosh asinh atanh cosh exp2 powf sinh tan tanh".split()},
    "ceil": bits.round_up,
    "round": bits.round_half_away,
    "roundeven": bits.round_half_even,
}


@_EXPANSIONS(*(f"math.{name}" for name in _FORMULAS))
def _formula(rw: Rewriter, op: Operation) -> Value:
    name, type = op.name.removeprefix("math."), t.scalar_of(op.result.type)
    needs_f64 = type is t.f64 or (name in FORMULAS and name not in ACCURATE_IN_F32)
    working = t.f64 if needs_f64 else t.f32

    def whole(*operands: Value) -> Value:
        result = _FORMULAS[name](*(Term(rw, emit.widen(rw, x, working)) for x in operands))
        return (result if type is working else result.cast("truncf", type)).value

    if name == "tan":  # It branches for large angles.
        return emit.per_element(rw, op.result.type, whole, *op.operands)
    return whole(*op.operands)


@_EXPANSIONS("math.ctlz")
def leading_zeros(rw: Rewriter, op: Operation) -> Value:
    return bits.leading_zeros(Term(rw, op.operands[0])).value


@_EXPANSIONS("math.fma")
def _unfused(rw: Rewriter, op: Operation) -> Value:
    *factors, addend = op.operands
    return emit.arith(rw, "addf", emit.arith(rw, "mulf", *factors), addend)


@_EXPANSIONS("math.rsqrt")
def reciprocal_root(rw: Rewriter, op: Operation) -> Value:
    return emit.arith(rw, "divf", 1, rw("math.sqrt", op.operands[0]))


@dataclass(frozen=True)
class ExpandMathOps(Pass):
    """Write the math ops that few devices have with simpler ones."""

    name = "math-expand-ops"

    ops: tuple[str, ...] = ()  # Such as "tanh"; by default, all.

    def __post_init__(self) -> None:
        known = [name.removeprefix("math.") for name in _EXPANSIONS]
        for name in set(self.ops).difference(known):
            raise ValueError(f"cannot expand '{name}'{suggestion(name, known)}")

    def run(self, op: Operation, context: Context) -> None:
        names = [f"math.{name}" for name in self.ops] or _EXPANSIONS
        written = set(op.find("math.copysign"))
        Rewriter(op).run({name: _EXPANSIONS[name] for name in names})
        # Upstream's `convert-math-to-libm`, which often comes next, has no copysign.
        Rewriter(op).run({"math.copysign": _copy_sign}, only=lambda each: each not in written)


def _copy_sign(rw: Rewriter, op: Operation) -> Value:
    return bits.copy_sign(*(Term(rw, each) for each in op.operands)).value


class UpliftToFma(Pass):
    """Fuse a product into the sum that uses it, where both have fastmath<contract>."""

    name = "math-uplift-to-fma"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run({"arith.addf": _fused})
        remove_dead_ops(op)


def _fused(rw: Rewriter, op: Operation) -> Replacement:
    for first, addend in (op.operands, op.operands[::-1]):
        product = first.made_by("arith.mulf")
        if product and "contract" in (flags := op["fastmath"] & product["fastmath"]):
            return rw("math.fma", *product.operands, addend, fastmath=flags)
    return KEEP
