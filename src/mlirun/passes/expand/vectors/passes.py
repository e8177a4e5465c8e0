"""Upstream's passes that lower one vector op."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from mlirun.builders import emit
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Rewriter
from mlirun.passes.expand.vectors.arithmetic import PATTERNS
from mlirun.passes.expand.vectors.lanes import Lanes
from mlirun.passes.manager.base import Context, Pass

_MASK, _REDUCTION = "vector.mask", "vector.multi_reduction"


@dataclass(frozen=True)
class LowerMultiReduction(Pass):
    """Write vector.multi_reduction with elementwise ops and vector.reduction."""

    name = "lower-vector-multi-reduction"

    # Both combine the terms in their order, as this pass does.
    lowering_strategy: Literal["inner-parallel", "inner-reduction"] = "inner-parallel"

    def run(self, op: Operation, context: Context) -> None:
        patterns = {name: PATTERNS[name] for name in (_MASK, _REDUCTION)}
        Lanes(op).run(patterns, for_created={}, only=lambda each: bool(each.find(_REDUCTION)))


class LowerMask(Pass):
    """Give a transfer or gather inside vector.mask that mask as its operand."""

    name = "lower-vector-mask"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run({_MASK: _as_operand}, only=_takes_mask)


def _takes_mask(mask: Operation) -> bool:
    return all("mask" in inner.definition.positions for inner in mask.body.ops()[:-1])


def _as_operand(rw: Rewriter, op: Operation) -> list[Value]:
    mask, others = op.operands[0], op.optional("passthru")
    *inner, exit = op.body.ops()
    for each in inner:
        own = each.optional("mask")
        each.set_group("mask", [emit.arith(rw, "andi", mask, own) if own else mask])
        rw.insert(each)
    return [emit.select(rw, mask, exit.operands[0], others)] if others else exit.operands
