"""Upstream's passes from linalg and scf.forall to loops."""

from __future__ import annotations

from mlirun.builders import nests
from mlirun.dialects.linalg.model import NESTS, ins_and_outs, nest_of
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Region, types_of
from mlirun.ir.rewrite import Rewriter
from mlirun.passes.expand import linalg
from mlirun.passes.expand.loops import SEQUENTIAL
from mlirun.passes.manager.base import Context, Pass


class LinalgToLoops(Pass):
    """Lower linalg ops to scf.for."""

    name = "convert-linalg-to-loops"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(linalg.SEQUENTIAL)


class LinalgToParallelLoops(Pass):
    """Lower linalg ops to scf.parallel, with scf.for inside for their reductions."""

    name = "convert-linalg-to-parallel-loops"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(linalg.PARALLEL)


class LinalgToAffineLoops(Pass):
    """Lower linalg ops to affine.for."""

    name = "convert-linalg-to-affine-loops"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(linalg.AFFINE)


class GeneralizeNamedOps(Pass):
    """Write named linalg ops as linalg.generic."""

    name = "linalg-generalize-named-ops"

    def run(self, op: Operation, context: Context) -> None:
        for named in op.find(*NESTS.keys() - {"linalg.generic"}):
            nest = nest_of(named)
            generic = Builder.before(named).op(
                "linalg.generic",
                *ins_and_outs(named),
                to=types_of(named.results),
                regions=[Region(named.regions[0].take_blocks())],
                indexing_maps=tuple(nest.maps),
                iterator_types=tuple("parallel" if x else "reduction" for x in nest.is_parallel),
            )
            named.replace_with(generic.results)


class ForallToFor(Pass):
    """Lower scf.forall to scf.for."""

    name = "scf-forall-to-for"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run({"scf.forall": SEQUENTIAL["scf.forall"]})


class ForallToParallel(Pass):
    """Write scf.forall as scf.parallel."""

    name = "scf-forall-to-parallel"

    def run(self, op: Operation, context: Context) -> None:
        for forall in op.find("scf.forall"):
            if forall.results:
                raise forall.error("has 'shared_outs'; run 'one-shot-bufferize' first")
            nests.as_parallel(Builder.before(forall), forall)
            forall.erase()
