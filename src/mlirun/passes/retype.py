"""Replacing a dialect's types wherever they flow, before its ops are rewritten."""

from __future__ import annotations

from collections.abc import Callable

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of


def retype(root: Operation, convert: Callable[[Type], Type]) -> dict[Operation, tuple[Type, ...]]:
    """Change types in place, so that loops, branches, calls and launches need no patterns.

    Gives the former types of each op's operands and then its results.
    """

    def changed(type: Type) -> Type:
        if isinstance(type, t.FunctionType):
            return t.FunctionType(*(tuple(map(changed, x)) for x in (type.inputs, type.results)))
        return convert(type)

    ops = root.walk()
    former = {op: types_of(op.operands + op.results) for op in ops}
    for op in ops:
        arguments = [x for region in op.regions for block in region.blocks for x in block.args]
        for value in op.results + arguments:
            value.type = changed(value.type)
        if "function_type" in op.props:
            op.props["function_type"] = changed(op["function_type"])
    return former
