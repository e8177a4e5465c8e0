"""Intel's conversions between f32 and the bits of a bf16, for the devices that lack them."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter

PATTERNS = Patterns()


@PATTERNS("spirv.INTEL.ConvertFToBF16")
def _to_bits(rw: Rewriter, op: Operation) -> Value:
    rounded = rw("arith.truncf", op.operands[0], to=t.shaped_like(op.result.type, t.bf16))
    return rw("arith.bitcast", rounded, to=op.result.type)


@PATTERNS("spirv.INTEL.ConvertBF16ToF")
def _from_bits(rw: Rewriter, op: Operation) -> Value:
    number = rw("arith.bitcast", op.operands[0], to=t.shaped_like(op.result.type, t.bf16))
    return rw("arith.extf", number, to=op.result.type)
