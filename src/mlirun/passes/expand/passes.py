"""The expansions that upstream offers as passes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Literal

from mlirun.dialects.vector.memory import moved_type
from mlirun.ir.core import Operation
from mlirun.ir.rewrite import Rewriter, computes_on_tensors
from mlirun.ir.types import MemRefType
from mlirun.passes.expand import arith, memref, vector
from mlirun.passes.expand.stages import expand_rare_ops
from mlirun.passes.manager.base import Context, Pass


class LowerAffine(Pass):
    """Lower affine ops to arith, scf, memref and vector."""

    name = "lower-affine"

    def run(self, op: Operation, context: Context) -> None:
        expand_rare_ops(op, ["affine"])
        Rewriter(op).run(arith.AFFINE, for_created=arith.DIVISIONS)


class ExpandStridedMetadata(Pass):
    """Write memref views as arithmetic on offsets, sizes and strides."""

    name = "expand-strided-metadata"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(memref.VIEWS)


@dataclass(frozen=True)
class VectorToScf(Pass):
    """Lower vector transfers to loads and stores, and prints of vectors to prints of scalars."""

    name = "convert-vector-to-scf"

    # Transfers are always unrolled, and to the lowest rank. No vector here is scalable.
    full_unroll: bool = False
    target_rank: int = 1
    lower_scalable: bool = False
    lower_tensors: bool = False

    def run(self, op: Operation, context: Context) -> None:
        for each in op.find(*vector.TRANSFERS) if self.lower_tensors else ():
            if computes_on_tensors(each) and len(moved_type(each).shape) > self.target_rank:
                raise each.error("on a tensor cannot be lowered; run 'one-shot-bufferize' first")
        expand_rare_ops(op, ["vector"])
        Rewriter(op).run(vector.TRANSFERS | vector.PRINT)


@dataclass(frozen=True)
class ComplexToStandard(Pass):
    """Write complex arithmetic with arith and math ops on the parts."""

    name = "convert-complex-to-standard"

    complex_range: Literal["improved", "basic", "none"] = "improved"

    def choose_division(self, op: Operation) -> None:
        if self.complex_range != "improved":
            from mlirun.passes.expand.complex import divide_plainly

            divide_plainly(op)

    def run(self, op: Operation, context: Context) -> None:
        self.choose_division(op)
        expand_rare_ops(op, ["complex"])


class MemRefExpand(Pass):
    """Write memref.reshape to a known rank as memref.reinterpret_cast."""

    name = "memref-expand"

    def run(self, op: Operation, context: Context) -> None:
        patterns = {"memref.reshape": memref.VIEWS["memref.reshape"]}
        Rewriter(op).run(patterns, only=lambda each: isinstance(each.result.type, MemRefType))


@dataclass(frozen=True)
class ExpandRealloc(Pass):
    """Write memref.realloc as an allocation and a copy."""

    name = "expand-realloc"

    emit_deallocs: bool = True

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run({"memref.realloc": partial(memref.reallocate, frees=self.emit_deallocs)})
