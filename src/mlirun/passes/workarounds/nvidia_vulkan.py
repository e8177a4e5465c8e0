"""A rewrite that keeps NVIDIA's Vulkan driver 580 from computing wrong values for valid SPIR-V."""

from __future__ import annotations

from mlirun.builders.formula import Term
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.folding import known_integer
from mlirun.passes.workarounds import Disguise


def wide_divisions(kernel: Operation) -> list[Operation]:
    """Those of 64 bits that are more than a shift or a mask."""

    def is_wide(op: Operation) -> bool:
        divisor = known_integer(op.operands[1]) or 0
        is_shift = op.name.endswith("ui") and divisor > 0 and divisor.bit_count() == 1
        return op.result.type is t.i64 and not is_shift

    divisions = kernel.find("arith.divui", "arith.remui", "arith.divsi", "arith.remsi")
    return list(filter(is_wide, divisions))


def hide_quotients(kernel: Operation, disguise: Disguise) -> None:
    """The driver takes two addresses for one if only such results tell them apart."""
    for op in wide_divisions(kernel):
        b = Builder.before(op)
        op.replace_with([disguise(Term(b, b.copy(op, {}).result)).value])
