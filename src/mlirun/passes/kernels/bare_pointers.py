"""Passing a memref to a kernel as one word, where its type says all the rest."""

from __future__ import annotations

from mlirun.dialects.gpu.launch import launched
from mlirun.dialects.mlirun import OPS
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.base import Type
from mlirun.ir.core import Operation
from mlirun.ir.symbols import Symbols
from mlirun.passes.kernels.lowered import BARE, CONVENTION
from mlirun.passes.manager.base import Context, Pass


class PassBarePointers(Pass):
    """Pass static memrefs to the compiler's own kernels as pointers, which shortens host code."""

    name = "mlirun-pass-bare-pointers"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        symbols = Symbols()
        for call in op.find("gpu.launch_func"):
            kernel = launched(call, symbols)
            is_own = kernel and kernel.name == "gpu.func" and OPS in kernel.attrs
            if kernel and is_own and all(map(_needs_one_word, kernel["function_type"].inputs)):
                call.attrs[CONVENTION], kernel.attrs["llvm.bareptr"] = BARE, UNIT


def _needs_one_word(type: Type) -> bool:
    if not isinstance(type, t.MemRefType):
        return not isinstance(type, t.UnrankedMemRefType)
    layout = type.strided
    return layout is not None and None not in (layout.offset, *type.shape, *layout.strides)
