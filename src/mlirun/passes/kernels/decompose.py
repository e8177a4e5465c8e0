"""Having launches see their memrefs as bases, offsets and strides."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.memrefs import metadata
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.ir.rewrite import KEEP, Replacement, Rewriter
from mlirun.passes.expand.memref import VIEWS
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import CSE


class DecomposeMemRefs(Pass):
    """Have the loads, stores and subviews in launches compute their places from strides."""

    name = "gpu-decompose-memrefs"

    def run(self, op: Operation, context: Context) -> None:
        patterns = {"memref.subview": VIEWS["memref.subview"]}
        patterns |= dict.fromkeys(("memref.load", "memref.store"), _flatten)
        for launch in op.find("gpu.launch"):
            assert launch.block is not None
            Rewriter(launch).run(patterns)
            for parts in launch.find("memref.extract_strided_metadata"):
                if not launch.defines(parts.operands[0]):
                    launch.block.insert(parts, launch)
        CSE().run(op, context)


def _flatten(rw: Rewriter, op: Operation) -> Replacement:
    type = t.as_memref(op.operand("memref").type)
    if type.rank and type.strided:
        base, offset, _, strides = metadata(rw, op, op.operand("memref"))
        offset = emit.strided_offset(rw, offset, op.group("indices"), strides)
        cell = t.MemRefType((), type.element, t.StridedLayout((), None), type.space)
        groups, props = Slice([emit.constant(rw, offset)], [], []).spelt()
        op.set_group("memref", [rw("memref.reinterpret_cast", base, *groups, to=cell, **props)])
        op.set_group("indices", [])
    return KEEP
