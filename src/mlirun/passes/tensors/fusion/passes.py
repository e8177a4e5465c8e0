"""The passes that fuse."""

from __future__ import annotations

from collections.abc import Hashable

from mlirun.analysis.tensor_flow import is_sequential
from mlirun.builders import tensors
from mlirun.dialects.linalg.model import NESTS
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import is_wholly_passive, memory_holders
from mlirun.ir.structure import structure_of
from mlirun.passes.expand.linalg_sizes import assert_sizes_agree
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.canonicalize import Canonicalize
from mlirun.passes.tensors.fusion.calls import inline_tensor_functions
from mlirun.passes.tensors.fusion.choices import choose_inlined
from mlirun.passes.tensors.fusion.extents import Extents
from mlirun.passes.tensors.fusion.layouts import Stored
from mlirun.passes.tensors.fusion.order import in_order
from mlirun.passes.tensors.fusion.roots import Roots
from mlirun.passes.tensors.fusion.stretches import stretches_of
from mlirun.passes.tensors.fusion.views import VIEWS
from mlirun.passes.tensors.fusion.writer import Writer


class FuseElementwiseOps(Pass):
    """Compute elementwise ops, transposes, reshapes and slices of tensors inside their users."""

    name = "linalg-fuse-elementwise-ops"

    def run(self, op: Operation, context: Context) -> None:
        _fuse(op, context, for_run=False)


class FuseTensors(Pass):
    """Fuse ops on tensors, with paddings and concatenations, and choose how results are stored."""

    name = "mlirun-fuse-tensors"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        inline_tensor_functions(op)
        _fuse(op, context, for_run=True)


def _fuse(root: Operation, context: Context, for_run: bool) -> None:
    ops = [op for op in root.walk("gpu.module") if op.name in NESTS and op.results]
    ops = [op for op in ops if all(map(is_sequential, op.ancestors()))]  # Not those in kernels.
    blocks = list(filter(None, dict.fromkeys(op.block for op in ops)))
    for op in ops if for_run else ():  # Fused, it would no longer show which sizes had to agree.
        assert_sizes_agree(op)
    extents, has_tensor_cores = (
        Extents(),
        for_run and bool(context.target.planned_for.matrix_products),
    )
    extents.replace_dims([op for block in blocks for op in block.ops()])
    for block in blocks:
        _merge_equal_ops(block)
    stretches = [each for block in blocks for each in stretches_of(block, extents, for_run)]
    for stretch in reversed(stretches):
        _rewrite(Roots(stretch, choose_inlined(stretch), has_tensor_cores), extents)
    Canonicalize().run(root, context)


def _merge_equal_ops(block: Block) -> None:
    """A model computes its mask again in each layer."""

    def identity(value: Value) -> Hashable:
        blank = value.made_by("tensor.empty")
        return tuple(blank.operands) if blank else value

    known: dict[Hashable, Operation] = {}
    for op in block.ops():
        if op.results and (op.name in NESTS or op.name in VIEWS):
            key, captured = structure_of([op])
            if is_wholly_passive(op) and not memory_holders(captured):
                first = known.setdefault((key, *map(identity, captured)), op)
                if first is not op:
                    op.replace_with(first.results)


def _rewrite(found: Roots, extents: Extents) -> None:
    stretch, stored = found.stretch, dict[Value, Stored]()
    for op in in_order(found):
        b = Builder.before(stretch.end)
        b.loc = op.loc
        if op in found.kept:
            b.insert(op)
            continue
        stored.update(Writer(b, found.roots[op], stored, extents).write())
    for tensor in filter(found.whole.__contains__, stored):
        joined = stored[tensor].joined  # Its type may say more of its sizes, or less.
        assert joined.op is not None
        tensor.replace_uses(tensors.cast(Builder.after(joined.op), joined, tensor.type))
    for op in reversed(stretch.ops):
        if op not in found.kept:
            op.erase()
