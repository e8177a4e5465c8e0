"""Ops on large vectors as loops over buffers. Written out lane by lane, they take minutes."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from mlirun.ir import types as t
from mlirun.ir.core import Operation


@dataclass(frozen=True)
class Limits:
    """The most that is written out: the lanes of a vector, and the products of a contraction."""

    lanes: int
    products: int

    def is_large(self, type: object) -> bool:
        return isinstance(type, t.VectorType) and type.count > self.lanes

    def are_passed_by(self, op: Operation) -> bool:
        if op.name == "vector.contract":
            from mlirun.dialects.vector.arithmetic import contraction_extents

            if prod(contraction_extents(op)) > self.products:
                return True
        return any(self.is_large(value.type) for value in op.operands + op.results)


# LLVM keeps a tile of 256 in registers. SPIR-V gets an instruction, or many, for each lane.
FOR_LLVM, FOR_SPIRV = Limits(256, 2048), Limits(64, 256)
