"""The passes of bufferisation under upstream's names."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.builders.buffers import same_pointer
from mlirun.dialects.mlirun import ONE_ELEMENT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.rewrite import Rewriter
from mlirun.passes.expand import buffers
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.canonicalize import Canonicalize
from mlirun.passes.simplify.cleanup import remove_dead_ops
from mlirun.passes.tensors import expand
from mlirun.passes.tensors.bufferize import bufferize
from mlirun.passes.tensors.bufferizer import Options
from mlirun.passes.tensors.deallocate import free_all
from mlirun.passes.tensors.marks import take_temporaries
from mlirun.passes.tensors.steps import expand_tensor_ops

_INFERRED, _IDENTITY, _DYNAMIC = _LAYOUTS = (
    "infer-layout-map",
    "identity-layout-map",
    "fully-dynamic-layout-map",
)


@dataclass(frozen=True)
class OneShotBufferize(Pass):
    """Give each tensor a buffer, its operand's where that is safe. Nothing is freed."""

    name = "one-shot-bufferize"
    anchor = "builtin.module"

    bufferize_function_boundaries: bool = False
    function_boundary_type_conversion: str = _INFERRED
    unknown_type_conversion: str = _DYNAMIC
    allow_unknown_ops: bool = False
    copy_before_write: bool = False
    buffer_alignment: int = 64
    # Loops may always yield new buffers, and parallel regions are always checked.
    allow_return_allocs_from_loops: bool = False
    check_parallel_regions: bool = True
    # Ops are always decided in their order, which can change only the number of copies.
    analysis_heuristic: str = "bottom-up"

    def __post_init__(self) -> None:
        for layout in (self.function_boundary_type_conversion, self.unknown_type_conversion):
            if layout not in _LAYOUTS:
                raise ValueError(f"needs one of {', '.join(_LAYOUTS)}, not '{layout}'")
        if self.buffer_alignment.bit_count() > 1 or not 0 <= self.buffer_alignment <= 1 << 30:
            raise ValueError("needs a power of two as its buffer-alignment")

    def run(self, op: Operation, context: Context) -> None:
        expand_tensor_ops(op)
        options = Options(
            in_place=not self.copy_before_write,
            copies_in_kernels=False,
            converts_functions=self.bufferize_function_boundaries,
            writes_arguments=True,
            any_layout_in=self.function_boundary_type_conversion != _IDENTITY,
            any_layout_out=self.function_boundary_type_conversion == _DYNAMIC,
            any_layout_unknown=self.unknown_type_conversion != _IDENTITY,
            allows_unknown=self.allow_unknown_ops,
            obeys_deallocations=True,
            alignment=self.buffer_alignment or None,
        )
        bufferize(op, options)
        remove_dead_ops(op)
        for each in op.walk():
            take_temporaries(each)
            each.attrs.pop(ONE_ELEMENT, None)


class BufferDeallocation(Pass):
    """Free each buffer after its last use. A function's results are its caller's to free."""

    name = "buffer-deallocation-pipeline"

    def run(self, op: Operation, context: Context) -> None:
        free_all(op)
        Canonicalize().run(op, context)


class EmptyToAllocTensor(Pass):
    """Write tensor.empty as bufferization.alloc_tensor."""

    name = "empty-tensor-to-alloc-tensor"

    def run(self, op: Operation, context: Context) -> None:
        for empty in op.find("tensor.empty"):
            b, type = Builder.before(empty), empty.result.type
            empty.replace_with([b("bufferization.alloc_tensor", empty.operands, to=type)])


class TensorToLinalg(Pass):
    """Write tensor.pad with linalg ops and a slice."""

    name = "convert-tensor-to-linalg"

    def run(self, op: Operation, context: Context) -> None:
        expand.TensorRewriter(op).run({"tensor.pad": expand.PATTERNS["tensor.pad"]})


class ElementwiseToLinalg(Pass):
    """Write arith, math and complex ops on tensors as linalg.generic."""

    name = "convert-elementwise-to-linalg"

    def run(self, op: Operation, context: Context) -> None:
        expand.TensorRewriter(op).run(expand.elementwise_patterns())


class BufferizationToMemRef(Pass):
    """Lower bufferization.clone and bufferization.dealloc to memref ops."""

    name = "convert-bufferization-to-memref"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(buffers.patterns(same_pointer))
