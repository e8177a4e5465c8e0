"""`arith.truncf` with a direction of rounding."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter

PATTERNS = Patterns()


@PATTERNS("arith.truncf")
def _directed_rounding(rw: Rewriter, op: Operation) -> Value:
    """Round to the nearest, and step to its neighbour where that went the wrong way."""
    exact, type, mode = op.operands[0], op.result.type, op["roundingmode"]
    bits = emit.bits_of(rw, rw("arith.truncf", exact, to=type))

    def size_of(pattern: Value) -> Value:
        return rw("math.absf", rw("arith.extf", emit.from_bits(rw, pattern, type), to=exact.type))

    size, nearest = rw("math.absf", exact), size_of(bits)
    inner = emit.select(
        rw, emit.compare(rw, "ogt", nearest, size), emit.arith(rw, "subi", bits, 1), bits
    )
    outer = emit.select(
        rw, emit.compare(rw, "olt", nearest, size), emit.arith(rw, "addi", bits, 1), bits
    )
    if mode == "to_nearest_away":
        below = emit.arith(rw, "subf", size, size_of(inner))
        is_tie = emit.compare(rw, "oeq", below, emit.arith(rw, "subf", size_of(outer), size))
        inner = emit.select(rw, is_tie, outer, bits)
    elif mode != "toward_zero":
        goes_out = emit.compare(rw, "slt" if mode == "downward" else "sge", bits, 0)
        inner = emit.select(rw, goes_out, outer, inner)
    return emit.from_bits(rw, inner, type)
