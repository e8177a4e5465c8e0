"""Conversions that a device would round in another way: in a direction, or once to bf16.

Also those of floats to narrow integers, which wrap as in C and torch, where LLVM might saturate.
For an i1, its NVPTX back end even gives the opposite bit.
"""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter

PATTERNS = Patterns()
NARROW = Patterns()


_F32_DIGITS, _KEPT_DIGITS = 24, 10  # To round to bf16's 8, two more are enough.


@PATTERNS("arith.sitofp", "arith.uitofp")
def _integer_to_bf16(rw: Rewriter, op: Operation) -> Value:
    """Code generators go through f32. So first gather the low bits in one, and make that exact."""
    value, is_signed = op.operands[0], op.name == "arith.sitofp"
    size, width = rw("math.absi", value) if is_signed else value, t.bit_width(value.type)
    step = _F32_DIGITS - _KEPT_DIGITS
    for dropped in range(step, width - _KEPT_DIGITS, step):
        low = (1 << dropped) - 1
        carried = emit.arith(rw, "addi", emit.arith(rw, "andi", value, low), low)
        odd = emit.arith(rw, "andi", emit.arith(rw, "ori", value, carried), ~low)
        is_long = emit.compare(rw, "uge", size, 1 << dropped + _KEPT_DIGITS)
        value = emit.select(rw, is_long, odd, value)
    single = rw(op.name, value, to=t.shaped_like(value.type, t.f32))
    return rw("arith.truncf", single, to=op.result.type)


@PATTERNS("arith.truncf")
def _truncate(rw: Rewriter, op: Operation) -> Value:
    return _rounded(rw, op.operands[0], op.result.type, op["roundingmode"])


def _rounded(rw: Rewriter, exact: Value, type: Type, mode: str | None) -> Value:
    if mode not in (None, "to_nearest_even"):
        return _directed(rw, exact, type, mode)
    if t.scalar_of(type) is t.bf16 and t.bit_width(exact.type) > 32:
        exact = _directed(rw, exact, t.shaped_like(type, t.f32), "to_odd")
    return rw("arith.truncf", exact, to=type)


def _directed(rw: Rewriter, exact: Value, type: Type, mode: str | None) -> Value:
    """Round to the nearest, and step to its neighbour where that went the wrong way."""
    bits = emit.bits_of(rw, _rounded(rw, exact, type, None))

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
    elif mode == "to_odd":
        inner = emit.select(
            rw, emit.compare(rw, "one", nearest, size), emit.arith(rw, "ori", inner, 1), bits
        )
    elif mode != "toward_zero":
        goes_out = emit.compare(rw, "slt" if mode == "downward" else "sge", bits, 0)
        inner = emit.select(rw, goes_out, outer, inner)
    return emit.from_bits(rw, inner, type)


@NARROW("arith.fptosi", "arith.fptoui")
def _float_to_narrow_integer(rw: Rewriter, op: Operation) -> Value:
    wide = rw("arith.fptosi", op.operands[0], to=t.shaped_like(op.result.type, t.i32))
    return rw("arith.trunci", wide, to=op.result.type)
