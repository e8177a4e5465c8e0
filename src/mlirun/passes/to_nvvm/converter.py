"""The rewriter that converts the nvgpu dialect, and what its types become."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.builders import emit
from mlirun.dialects.llvm.types import StructType, ptr
from mlirun.dialects.nvgpu import types as nvgpu
from mlirun.dialects.nvgpu.matrices import SUMS, WARPGROUP_ROWS
from mlirun.dialects.nvvm.matrices import fragment
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.retype import retype
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.descriptor import Descriptor

WARPGROUP = 128


class NvgpuConverter(Converter):
    def __init__(self, root: Operation, index_width: int) -> None:
        super().__init__(root, index_width)
        self.former = retype(root, _lowered)

    def word(self, value: Value) -> Value:
        return emit.resize(self, value, t.i32, signed=value.type is not t.i1)

    def address(self, memref: Value, indices: Sequence[Value] = ()) -> Value:
        return Descriptor(self, memref).address(indices)

    def tensor_map(self, op: Operation) -> nvgpu.TensorMap:
        return next(type for type in self.former[op] if isinstance(type, nvgpu.TensorMap))


def _lowered(type: Type) -> Type:
    match type:
        case nvgpu.BarrierGroup():
            return t.MemRefType((type.num_barriers,), t.i64, None, type.memorySpace)
        case nvgpu.TensorMap():
            return ptr
        case nvgpu.TileDescriptor() | nvgpu.BARRIER_TOKEN:
            return t.i64
        case nvgpu.COPY_TOKEN:
            return t.i32
        case nvgpu.Accumulator(t.VectorType((rows, columns), element)) if element in SUMS:
            band = fragment((WARPGROUP_ROWS, columns, 0), "c", SUMS[element], WARPGROUP)
            return StructType((StructType(tuple(band)),) * (rows // WARPGROUP_ROWS))
    return type
