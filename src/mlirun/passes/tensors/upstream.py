"""The passes of bufferisation under upstream's names."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import filterfalse
from typing import Literal, TypeAlias, get_args

from mlirun.analysis.aliases import aliases_around
from mlirun.builders.buffers import same_pointer
from mlirun.builders.emit import constant
from mlirun.dialects.mlirun import ONE_ELEMENT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.rewrite import Rewriter
from mlirun.ir.types import i1
from mlirun.passes.expand import buffers
from mlirun.passes.expand.passes import ExpandRealloc
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.manager.options import only
from mlirun.passes.simplify.canonicalize import Canonicalize
from mlirun.passes.simplify.cleanup import remove_dead_ops
from mlirun.passes.tensors import expand
from mlirun.passes.tensors.bufferize import bufferize
from mlirun.passes.tensors.bufferizer import Options
from mlirun.passes.tensors.deallocate import free_all
from mlirun.passes.tensors.steps import expand_tensor_ops
from mlirun.passes.tensors.temporaries import take_temporaries

_Layout: TypeAlias = Literal["infer-layout-map", "identity-layout-map", "fully-dynamic-layout-map"]
_INFERRED, _IDENTITY, _DYNAMIC = get_args(_Layout)


@dataclass(frozen=True)
class OneShotBufferize(Pass):
    """Give each tensor a buffer, its operand's where that is safe. Nothing is freed."""

    name = "one-shot-bufferize"
    anchor = "builtin.module"

    bufferize_function_boundaries: bool = False
    function_boundary_type_conversion: _Layout = _INFERRED
    unknown_type_conversion: _Layout = _DYNAMIC
    allow_unknown_ops: bool = False
    copy_before_write: bool = False
    buffer_alignment: int = 64
    # Loops may always yield new buffers, and parallel regions are always checked.
    allow_return_allocs_from_loops: bool = False
    check_parallel_regions: bool = True
    # Ops are always decided in their order, which can change only the number of copies.
    analysis_heuristic: str = "bottom-up"
    analysis_fuzzer_seed: int = 0
    dialect_filter: tuple[str, ...] = ()
    no_analysis_func_filter: tuple[str, ...] = ()
    use_encoding_for_memory_space: bool = False  # No tensor here has an encoding.
    must_infer_memory_space: bool = only(False)
    test_analysis_only: bool = only(False)
    dump_alias_sets: bool = only(False)
    print_conflicts: bool = only(False)

    def __post_init__(self) -> None:
        if self.buffer_alignment.bit_count() > 1 or not 0 <= self.buffer_alignment <= 1 << 30:
            raise ValueError("needs a power of two as its buffer-alignment")

    def run(self, op: Operation, context: Context) -> None:
        def is_chosen(each: Operation) -> bool:
            return not self.dialect_filter or each.name.partition(".")[0] in self.dialect_filter

        spared = frozenset(filterfalse(is_chosen, op.walk()))
        expand_tensor_ops(op, is_chosen)
        converts_functions = not self.dialect_filter or "func" in self.dialect_filter
        options = Options(
            in_place=not self.copy_before_write,
            copies_in_kernels=False,
            converts_functions=self.bufferize_function_boundaries and converts_functions,
            writes_arguments=True,
            any_layout_in=self.function_boundary_type_conversion != _IDENTITY,
            any_layout_out=self.function_boundary_type_conversion == _DYNAMIC,
            any_layout_unknown=self.unknown_type_conversion != _IDENTITY,
            allows_unknown=self.allow_unknown_ops,
            obeys_deallocations=True,
            alignment=self.buffer_alignment or None,
            spared=spared,
            copying_functions=self.no_analysis_func_filter,
        )
        bufferize(op, options)
        remove_dead_ops(op)
        for each in op.walk():
            take_temporaries(each)
            each.attrs.pop(ONE_ELEMENT, None)


@dataclass(frozen=True)
class OwnershipDeallocation(Pass):
    """Free each buffer after its last use. A function's results are its caller's to free."""

    name = "ownership-based-buffer-deallocation"

    private_function_dynamic_ownership: bool = False  # A permission to save a copy.

    def run(self, op: Operation, context: Context) -> None:
        free_all(op)


class BufferDeallocation(OwnershipDeallocation):
    """Free each buffer after its last use, and simplify."""

    name = "buffer-deallocation-pipeline"

    def run(self, op: Operation, context: Context) -> None:
        ExpandRealloc(emit_deallocs=False).run(op, context)
        super().run(op, context)
        Canonicalize().run(op, context)


class SimplifyDeallocations(Pass):
    """Have bufferization.dealloc retain only the memrefs that may be among those it frees."""

    name = "buffer-deallocation-simplification"

    def run(self, op: Operation, context: Context) -> None:
        for each in op.find("bufferization.dealloc"):
            freed, conditions, retained = each.groups()
            b, sharing = Builder.before(each), aliases_around(op, context.aliases).sharing(freed)
            kept = [value for value in retained if value in sharing]
            owns = iter(b.op(each.name, freed, conditions, kept, to=[i1] * len(kept)).results)
            each.replace_with(
                [next(owns) if x in sharing else constant(b, 0, i1) for x in retained]
            )


class LowerDeallocations(Pass):
    """Lower bufferization.dealloc to memref ops."""

    name = "bufferization-lower-deallocations"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(buffers.patterns(same_pointer), only=lambda x: x.name.endswith("dealloc"))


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
