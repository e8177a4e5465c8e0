"""64-bit division in shaders: quick where 32 bits suffice."""

from __future__ import annotations

from mlirun.builders.formula import Term, branch
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.passes.workarounds.nvidia_vulkan import wide_divisions


def divide_in_words(kernel: Operation) -> None:
    for op in wide_divisions(kernel):
        op.replace_with([_by_size(op).value])


def _by_size(op: Operation) -> Term:
    b = Builder.before(op)
    x, y = (Term(b, value) for value in op.operands)

    def narrow() -> list[Term]:
        return [x.resized(t.i32).apply(f"{op.name[:-2]}ui", y.resized(t.i32)).resized(t.i64)]

    def wide() -> list[Term]:
        return [x.apply(op.name, y)]

    return branch(((x | y) >> 32).equals(0), narrow, wide)[0]
