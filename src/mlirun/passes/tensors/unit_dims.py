"""Dropping the loops and dimensions of size 1 from generic ops."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.builders import emit, tensors
from mlirun.dialects.linalg.model import loop_sources, nest_of, shape_of
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim, Expr, substituted
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.canonicalize import Canonicalize
from mlirun.syntax.directives import unmixed


@dataclass(frozen=True)
class FoldUnitExtentDims(Pass):
    """Give each linalg.generic operands without dimensions of size 1, and no such loops."""

    name = "linalg-fold-unit-extent-dims"

    use_rank_reducing_slices: bool = False

    def run(self, op: Operation, context: Context) -> None:
        for generic in op.find("linalg.generic"):
            if not any(
                x.name.startswith(("mlirun.", "linalg.generic")) for x in generic.walk()[1:]
            ):
                _fold(generic, self.use_rank_reducing_slices)
        Canonicalize().run(op, context)


def _fold(op: Operation, slices: bool) -> None:
    b, nest, sources = Builder.before(op), nest_of(op), loop_sources(op, nest_of(op))
    kept = [at for at, (value, dim) in enumerate(sources) if shape_of(value)[dim] != 1]
    loops: list[Expr] = [Dim(kept.index(at)) if at in kept else 0 for at in range(len(sources))]
    maps, originals = [], op.operands
    for value, own in zip(originals, nest.maps, strict=True):
        pairs = zip(own.results, shape_of(value), strict=True)
        results = [substituted(expr, loops) for expr, size in pairs if size != 1]
        maps.append(AffineMap(len(kept), 0, tuple(results)))
    spanned = {expr for each in maps for expr in each.results}
    is_strided = all(getattr(value.type, "strided", True) for value in originals)
    if not is_strided or not spanned >= set(map(Dim, range(len(kept)))):
        return
    op.set_operands([_squeezed(b, value, slices) for value in originals])
    kinds = tuple(op["iterator_types"][at] for at in kept)
    op.props.update(indexing_maps=tuple(maps), iterator_types=kinds)
    for index in op.find("linalg.index"):
        if index["dim"] in kept:
            index.props["dim"] = kept.index(index["dim"])
        else:
            index.replace_with([emit.constant(Builder.before(index), 0)])
    olds, first = op.results, len(originals) - len(op.results)
    op.results = [Value(dest.type, op) for dest in op.operands[first:]]
    for old, new, dest in zip(olds, op.results, originals[first:], strict=True):
        old.replace_uses(_expanded(Builder.after(op), new, dest, slices))


def _groups(shape: tuple[t.Extent, ...]) -> tuple[tuple[int, ...], ...]:
    """Each dimension of size 1 joins the next other one, or else the last."""
    ends = [at + 1 for at, size in enumerate(shape) if size != 1]
    ends[-1:] = [len(shape)] * bool(ends)
    return tuple(tuple(range(*pair)) for pair in zip([0, *ends], ends, strict=False))


def _whole(b: Builder, value: Value) -> Slice:
    rank = len(shape_of(value))
    return Slice([0] * rank, tensors.sizes(b, value), [1] * rank)


def _squeezed(b: Builder, value: Value, slices: bool) -> Value:
    type, shape = value.type, shape_of(value)
    long = tuple(size for size in shape if size != 1)
    if long == shape:
        return value
    if isinstance(type, t.TensorType):
        to = t.TensorType(long, type.element)
        if slices:
            return tensors.extract_slice(b, value, _whole(b, value), to)
        return b("tensor.collapse_shape", value, to=to, reassociation=_groups(shape))
    assert isinstance(type, t.MemRefType) and type.strided
    strides = tuple(x for x, size in zip(type.strided.strides, shape, strict=True) if size != 1)
    part = t.MemRefType(
        long, type.element, t.StridedLayout(strides, type.strided.offset), type.space
    )
    groups, props = _whole(b, value).spelt()
    return b("memref.subview", value, *groups, to=part, **props)


def _expanded(b: Builder, value: Value, like: Value, slices: bool) -> Value:
    if value.type is like.type:
        return value
    if slices:
        groups, props = _whole(b, like).spelt()
        return b("tensor.insert_slice", value, like, *groups, **props)
    sizes, static = unmixed(tensors.sizes(b, like))
    shapes = {"reassociation": _groups(shape_of(like)), "static_output_shape": static}
    return b("tensor.expand_shape", value, sizes, to=like.type, **shapes)
