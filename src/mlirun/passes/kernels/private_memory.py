"""Refusing kernels whose threads want more memory of their own than any device has."""

from __future__ import annotations

from mlirun.dialects.gpu.kernels import buffers_of
from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, Pass
from mlirun.support.errors import CompileError

_MOST_BYTES = 8 << 20  # A stack of the CPU. Beyond it, drivers crash or compile for ever.


class LimitPrivateMemory(Pass):
    """Refuse a kernel whose threads need too much memory of their own."""

    name = "mlirun-limit-private-memory"
    anchor = "gpu.module"

    def run(self, op: Operation, context: Context) -> None:
        buffers = [(each, each.result) for each in op.find("memref.alloca")]
        buffers += [(each, x) for each in op.find("gpu.func") for x in buffers_of(each)[1]]
        for owner, buffer in buffers:
            type = t.as_memref(buffer.type)
            if t.is_number(t.scalar_of(type.element)):
                size = (type.count or 0) * t.byte_size(type.element)
                if size > _MOST_BYTES:
                    raise CompileError(
                        f"{type} takes {size} bytes in each thread, but the limit is"
                        f" {_MOST_BYTES}; allocate it outside the kernel",
                        owner.loc,
                    )
