"""64-bit division in shaders, which no GPU has an instruction for."""

from __future__ import annotations

from mlirun.builders.formula import Term, branch, high_product, where
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.folding import known_integer


def shorten_divisions(kernel: Operation) -> None:
    """Divide in 32 bits where they suffice. Beyond those, multiply by a constant's reciprocal."""
    for op in kernel.find("arith.divui", "arith.remui", "arith.divsi", "arith.remsi"):
        divisor = (known_integer(op.operands[1]) or 0) % 2**64
        is_shift = op.name.endswith("ui") and divisor.bit_count() == 1
        if op.result.type is t.i64 and not is_shift:
            op.replace_with([_by_size(op, divisor).value])


def _by_size(op: Operation, divisor: int) -> Term:
    """`divisor` is 0 if it is not known."""
    b = Builder.before(op)
    x, y = (Term(b, value) for value in op.operands)

    def narrow() -> list[Term]:
        return [x.resized(t.i32).apply(f"{op.name[:-2]}ui", y.resized(t.i32)).resized(t.i64)]

    def wide() -> list[Term]:
        if not divisor:
            return [x.apply(op.name, y)]
        quotient = (_signed if op.name.endswith("si") else _unsigned)(x, divisor)
        return [quotient if "div" in op.name else x - quotient * y]

    return (wide() if divisor >> 32 else branch(((x | y) >> 32).equals(0), narrow, wide))[0]


def _unsigned(x: Term, divisor: int) -> Term:
    """Granlund and Montgomery's method. The reciprocal has 65 bits, of which the top one is 1."""
    shift = (divisor - 1).bit_length()
    if divisor.bit_count() == 1:
        return x >> shift
    high = high_product(x, x.like((1 << 64 + shift) // divisor + 1 - 2**64))
    return (high + ((x - high) >> 1)) >> (shift - 1)


def _signed(x: Term, bits: int) -> Term:
    is_negative = bits >= 2**63
    size = _unsigned(where(x < 0, -x, x), 2**64 - bits if is_negative else bits)
    return where(x > 0 if is_negative else x < 0, -size, size)
