"""Stores that leave the cache to other data. LLVM's NVPTX back end has no way to say that."""

from __future__ import annotations

from mlirun.dialects.llvm.types import PointerType
from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.passes.to_llvm import memref
from mlirun.passes.to_llvm.converter import Converter
from mlirun.targets import STREAMED

_GLOBAL_SPACE = 1
_REGISTERS = {16: "h", 32: "r", 64: "l"}


def store(rw: Converter, op: Operation) -> None:
    value = rw.converted(op.operands[0])
    width = t.bit_width(value.type) if t.is_number(value.type) else 0
    if STREAMED not in op.attrs or width not in _REGISTERS:
        memref.PATTERNS[op.name](rw, op)
        return
    address = rw.to_space(memref.element_address(rw, op), PointerType(_GLOBAL_SPACE))
    rw.op(
        "llvm.inline_asm",
        [address, rw("llvm.bitcast", value, to=t.IntegerType(width))],
        to=(),
        asm_string=f"st.global.cs.b{width} [$0], $1;",
        constraints=f"l,{_REGISTERS[width]}",
        has_side_effects=True,
        asm_dialect="att",
    )
