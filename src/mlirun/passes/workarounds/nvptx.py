"""Other spellings for arithmetic that LLVM's NVPTX back end or NVIDIA's assembler gets wrong."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter

WORKAROUNDS = Patterns()


@WORKAROUNDS("arith.sitofp")
def _bit_to_float(rw: Rewriter, op: Operation) -> Replacement:
    """LLVM loses the sign in bf16."""
    if t.scalar_of(op.operands[0].type) is not t.i1:
        return KEEP
    minus_one, zero = (emit.constant(rw, x, op.result.type) for x in (-1.0, 0.0))
    return emit.select(rw, op.operands[0], minus_one, zero)


@WORKAROUNDS("arith.select")
def _choice_of_bits(rw: Rewriter, op: Operation) -> Replacement:
    """ptxas 13.0 mistakes redundant logic on predicates, which LLVM removes only from this form."""
    if op.result.type is not t.i1:
        return KEEP
    condition, *sides = op.operands
    chosen, other = (rw("llvm.freeze", side, to=t.i1) for side in sides)
    change = emit.arith(rw, "andi", condition, emit.arith(rw, "xori", chosen, other))
    return emit.arith(rw, "xori", other, change)
