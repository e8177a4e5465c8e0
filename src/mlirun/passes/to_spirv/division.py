"""64-bit division in shaders: quick where 32 bits suffice, and safe from a driver's fault."""

from __future__ import annotations

from mlirun.builders.formula import Term, branch
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.folding import known_integer
from mlirun.passes.to_spirv.rewriter import KernelRewriter


def divide_in_words(rw: KernelRewriter) -> None:
    for op in rw.root.find("arith.divui", "arith.remui", "arith.divsi", "arith.remsi"):
        divisor = known_integer(op.operands[1]) or 0
        is_shift = op.name.endswith("ui") and divisor > 0 and divisor.bit_count() == 1
        if op.result.type is t.i64 and not is_shift:
            op.replace_with([_by_size(rw, op).value])


def _by_size(rw: KernelRewriter, op: Operation) -> Term:
    b = Builder.before(op)
    x, y = (Term(b, value) for value in op.operands)

    def narrow() -> list[Term]:
        return [x.resized(t.i32).apply(f"{op.name[:-2]}ui", y.resized(t.i32)).resized(t.i64)]

    def wide() -> list[Term]:
        # NVIDIA's driver 580 takes two addresses for one if only such results tell them apart.
        return [rw.disguised(x.apply(op.name, y))]

    return branch(((x | y) >> 32).equals(0), narrow, wide)[0]
