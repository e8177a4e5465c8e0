"""Keeping integer division from trapping."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.ir.folding import known_integer
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_llvm.converter import Converter


class GuardDivisions(Pass):
    """Divide by 1 instead of 0, and instead of -1 where the quotient would overflow."""

    name = "mlirun-guard-divisions"

    def run(self, op: Operation, context: Context) -> None:
        rw = Converter(op)
        for division in op.find("llvm.sdiv", "llvm.srem", "llvm.udiv", "llvm.urem"):
            if known_integer(division.operands[1]) in (None, 0, -1):
                assert division.block is not None
                rw.loc, rw.block, rw.anchor = division.loc, division.block, division
                _guard(rw, division)


def _guard(rw: Converter, op: Operation) -> None:
    dividend, divisor = op.operands
    type = divisor.type
    traps = rw("llvm.icmp", divisor, rw.constant(0, type), predicate="eq")
    if op.name in ("llvm.sdiv", "llvm.srem"):
        lowest = rw.constant(1 << t.bit_width(type) - 1, type)
        is_lowest = rw("llvm.icmp", dividend, lowest, predicate="eq")
        negates = rw("llvm.icmp", divisor, rw.constant(-1, type), predicate="eq")
        traps = rw("llvm.or", traps, rw("llvm.and", is_lowest, negates))
    op.set_operands([dividend, rw("llvm.select", traps, rw.constant(1, type), divisor)])
