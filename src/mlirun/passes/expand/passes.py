"""The expansions that upstream offers as passes."""

from __future__ import annotations

from mlirun.ir.core import Operation
from mlirun.ir.rewrite import Rewriter
from mlirun.passes.expand import arith, memref, vector
from mlirun.passes.expand.stages import expand_rare_ops
from mlirun.passes.manager.base import Context, Pass


class ArithExpand(Pass):
    """Write rounding divisions, minima and maxima with simpler arith ops."""

    name = "arith-expand"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(arith.DIVISIONS | arith.EXTREMES)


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


class VectorToScf(Pass):
    """Lower vector transfers to loads and stores, and prints of vectors to prints of scalars."""

    name = "convert-vector-to-scf"

    def run(self, op: Operation, context: Context) -> None:
        expand_rare_ops(op, ["vector"])
        Rewriter(op).run(vector.TRANSFERS | vector.PRINT)


class ComplexToStandard(Pass):
    """Write complex arithmetic with arith and math ops on the parts."""

    name = "convert-complex-to-standard"

    def run(self, op: Operation, context: Context) -> None:
        expand_rare_ops(op, ["complex"])
