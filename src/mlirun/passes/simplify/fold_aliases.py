"""Making loads and stores go to the memref behind a view."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.dialects.memref.views import kept_dimensions
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import remove_dead_ops
from mlirun.syntax.directives import mixed


class FoldMemRefAliasOps(Pass):
    """Fold subviews and reshapes into the loads and stores that use them."""

    name = "fold-memref-alias-ops"

    def run(self, op: Operation, context: Context) -> None:
        accesses = op.find("memref.load", "memref.store")
        if any([_fold(access) for access in accesses]):  # noqa: C419  Every one must be folded.
            remove_dead_ops(op)


def _fold(access: Operation) -> bool:
    b, original = Builder.before(access), access.operand("memref")
    while view := access.operand("memref").made_by(*_SOURCE_INDICES):
        indices = _SOURCE_INDICES[view.name](b, view, access.group("indices"))
        access.set_group("memref", view.operands[:1])
        access.set_group("indices", [emit.constant(b, each) for each in indices])
    return access.operand("memref") is not original


def _through_subview(b: Builder, view: Operation, indices: list[Value]) -> Sequence[Size]:
    starts, steps = (mixed(view, name, f"static_{name}") for name in ("offsets", "strides"))
    for dim, index in zip(kept_dimensions(view) or [], indices, strict=True):
        starts[dim] = emit.add(b, starts[dim], emit.multiply(b, index, steps[dim]))
    return starts


def _through_expansion(b: Builder, view: Operation, indices: list[Value]) -> Sequence[Size]:
    sizes = mixed(view, "output_shape", "static_output_shape")
    return [
        emit.row_major(b, (indices[dim] for dim in group), (sizes[dim] for dim in group))
        for group in view["reassociation"]
    ]


def _through_collapse(b: Builder, view: Operation, indices: list[Value]) -> Sequence[Size]:
    source = view.operands[0]
    shape = t.as_memref(source.type).shape
    split: list[Size] = [0] * len(shape)
    for group, index in zip(view["reassociation"], indices, strict=True):
        for dim in group[:0:-1]:
            size = shape[dim] or b("memref.dim", source, emit.constant(b, dim))
            split[dim], index = (emit.arith(b, name, index, size) for name in ("remui", "divui"))
        split[group[0]] = index
    return split


_SOURCE_INDICES: dict[str, Callable[[Builder, Operation, list[Value]], Sequence[Size]]] = {
    "memref.subview": _through_subview,
    "memref.expand_shape": _through_expansion,
    "memref.collapse_shape": _through_collapse,
}
