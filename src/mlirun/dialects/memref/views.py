"""Ops that look at a memref's shape, or show the same memory in another."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from mlirun.dialects import slices
from mlirun.dialects.memref import patterns
from mlirun.dialects.memref.storage import verify_same_elements
from mlirun.dialects.slices import Slice, agree
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.base import Attribute, Type
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.folding import integer_of
from mlirun.ir.index_reader import highest, within
from mlirun.ir.interfaces import Effects
from mlirun.ir.verifier import expect_types
from mlirun.ir.worklist import Simplifier
from mlirun.support.errors import count
from mlirun.syntax.affine_parser import parse_affine_map
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.declare import define, family
from mlirun.syntax.directives import check_mixed, mixed
from mlirun.syntax.properties import ALIGNMENT_I32, EXTENTS, Property

RESHAPES = ("memref.expand_shape", "memref.collapse_shape", "memref.cast")

_VIEW = Effects(views="source")
_BEYOND = Effects(views="source", reaches_beyond=True)
_SLICE = f"{slices.OPERANDS} -> result: memref"
_OFFSETS, _SIZES, _STRIDES = slices.LISTS
_FROM_TO = "attrs : type($source) to type($result)"
_FROM_INTO = "attrs : type($source) into type($result)"
_KEEP_SIZES = family("memref", "assume_alignment cast memory_space_cast transpose")


class _BareMap(Property):
    def parse(self, parser: AttributeParser) -> AffineMap:
        return parse_affine_map(parser)

    def text(self, value: AffineMap) -> str:
        return value.body


def layout_of(op: Operation, type: t.MemRefType) -> t.StridedLayout:
    layout = type.strided
    if layout is None:
        raise op.error(f"needs a strided layout, which {type} does not have")
    return layout


def _ends(op: Operation) -> tuple[t.MemRefType, t.MemRefType]:
    _verify_same_storage(op)
    return t.as_memref(op.operands[0].type), t.as_memref(op.result.type)


def _verify_same_storage(op: Operation) -> None:
    source, result = t.as_any_memref(op.operands[0].type), t.as_any_memref(op.result.type)
    if source.element is not result.element or source.space != result.space:
        raise op.error(f"cannot change the element type or memory space: {source} to {result}")


def _verify_layout(op: Operation, strides: Sequence[t.Extent], offset: t.Extent) -> None:
    """The result type must not contradict the layout that the op produces."""
    result = t.as_memref(op.result.type)
    declared = layout_of(op, result)
    stepped = [dim for dim, size in enumerate(result.shape) if size != 1]
    if not agree(
        [declared.offset, *(declared.strides[dim] for dim in stepped)],
        [offset, *(strides[dim] for dim in stepped)],
    ) or (offset is None and declared.offset is not None and op.name == "memref.subview"):
        actual = t.StridedLayout(tuple(strides), offset)
        raise op.error(f"gives the layout {actual}, which its result type {result} contradicts")


def _verify_cast(op: Operation) -> None:
    source, result = op.operands[0].type, op.result.type
    _verify_same_storage(op)
    verify_same_elements(op, source, result)
    if isinstance(source, t.MemRefType) and isinstance(result, t.MemRefType):
        if source.layout != result.layout:
            layout = layout_of(op, source)
            _verify_layout(op, layout.strides, layout.offset)
    elif type(source) is type(result):
        raise op.error("cannot cast one unranked memref to another")


def _verify_space_cast(op: Operation) -> None:
    source, result = (vars(value.type) | {"space": None} for value in (op.operands[0], op.result))
    if source != result:
        raise op.error("can change only the memory space")


def kept_dimensions(op: Operation) -> list[int] | None:
    """The source dimensions that a subview's result keeps; it may drop those of size 1."""
    source, result = t.as_memref(op.operands[0].type), t.as_memref(op.result.type)
    sizes = op["static_sizes"]
    strides = _subview_strides(op, source)
    declared = layout_of(op, result).strides
    for match_strides in (True, False):
        kept: list[int] = []
        for dim, size in enumerate(sizes):
            at = len(kept)
            fits = at < result.rank and result.shape[at] == size
            if fits and (size != 1 or not match_strides or declared[at] == strides[dim]):
                kept.append(dim)
            elif size != 1:
                break
        else:
            if len(kept) == result.rank:
                return kept
    return None


def _subview_strides(op: Operation, source: t.MemRefType) -> list[t.Extent]:
    pairs = zip(layout_of(op, source).strides, op["static_strides"], strict=True)
    return [t.product(pair) for pair in pairs]


def _verify_subview(op: Operation) -> None:
    source, result = _ends(op)
    slices.verify_slice(op, source)
    kept = kept_dimensions(op)
    if kept is None:
        raise op.error(f"has sizes that do not give the shape of {result}")
    layout = layout_of(op, source)
    skipped = [
        0 if start == 0 else t.product([start, stride])
        for start, stride in zip(op["static_offsets"], layout.strides, strict=True)
    ]
    terms = [term for term in (layout.offset, *skipped) if term is not None]
    strides = _subview_strides(op, source)
    offset = sum(terms) if len(terms) > source.rank else None
    _verify_layout(op, [strides[dim] for dim in kept], offset)
    declared = layout_of(op, result).strides
    for at, dim in enumerate(kept):
        if strides[dim] is None and declared[at] is not None and result.shape[at] != 1:
            raise op.error(f"gives dimension {at} a dynamic stride, which {result} contradicts")


def _verify_reinterpret(op: Operation) -> None:
    _verify_same_storage(op)
    result = t.as_memref(op.result.type)
    for group, wanted in zip(slices.GROUPS, (1, result.rank, result.rank), strict=True):
        check_mixed(op, group, f"static_{group}")
        if len(op[f"static_{group}"]) != wanted:
            raise op.error(f"needs {wanted} {group} for {result}")
    if not agree(op["static_sizes"], result.shape):
        raise op.error(f"has sizes that do not give the shape of {result}")
    _verify_layout(op, op["static_strides"], op["static_offsets"][0])


def _verify_grouping(op: Operation, fine: t.MemRefType, coarse: t.MemRefType) -> None:
    if slices.grouped(op, fine, coarse.rank) != coarse.shape:
        raise op.error(f"cannot group the dimensions of {fine} into those of {coarse}")


def _verify_expand(op: Operation) -> None:
    source, result = _ends(op)
    _verify_grouping(op, result, source)
    slices.verify_output_shape(op)
    layout = layout_of(op, source)
    strides = slices.expanded_strides(op, layout.strides)
    _verify_layout(op, strides, layout.offset)


def _verify_collapse(op: Operation) -> None:
    source, result = _ends(op)
    _verify_grouping(op, source, result)
    layout = layout_of(op, source)
    strides = []
    for group in op["reassociation"]:
        stepped = [dim for dim in group if source.shape[dim] != 1] or group[:1]
        for outer, inner in pairwise(stepped):
            dense = t.product([layout.strides[inner], source.shape[inner]])
            if not agree([layout.strides[outer]], [dense]):
                raise op.error(f"cannot merge dimensions {outer} and {inner} of {source}")
        strides.append(layout.strides[stepped[-1]])
    _verify_layout(op, strides, layout.offset)


def _verify_transpose(op: Operation) -> None:
    source, result = _ends(op)
    order = [expr.position for expr in op["permutation"].results if isinstance(expr, Dim)]
    if sorted(order) != list(range(source.rank)) or len(op["permutation"].results) != source.rank:
        raise op.error(f"needs a permutation of the dimensions of {source}")
    if tuple(source.shape[dim] for dim in order) != result.shape:
        raise op.error(f"does not give the shape of {result}")
    layout = layout_of(op, source)
    _verify_layout(op, [layout.strides[dim] for dim in order], layout.offset)


def _verify_view(op: Operation) -> None:
    source, result = t.as_memref(op.operands[0].type), t.as_memref(op.result.type)
    if source.element is not t.i8 or source.rank != 1 or source.layout or result.layout:
        raise op.error("needs a plain memref of i8 of rank 1, and gives a plain memref")
    if source.space != result.space:
        raise op.error("cannot change the memory space")
    if len(op.group("sizes")) != result.shape.count(None):
        raise op.error(f"needs {count(result.shape.count(None), 'dynamic size')} for {result}")


def _verify_reshape(op: Operation) -> None:
    _verify_same_storage(op)
    if any(getattr(value.type, "layout", None) for value in (op.operands[0], op.result)):
        raise op.error("needs memrefs without a layout")
    slices.verify_shape_operand(op)


def _verify_metadata(op: Operation) -> None:
    source = t.as_memref(op.operands[0].type)
    layout_of(op, source)
    base = t.MemRefType((), source.element, None, source.space)
    expect_types(op, "results", types_of(op.results), [base, *[t.index] * (1 + 2 * source.rank)])


def _size_given(op: Operation, dim: int) -> Value | int | None:
    """A dynamic size of the memref that `op` makes, if one of its operands gives it."""
    if op.name == "memref.subview":
        kept = kept_dimensions(op)
        return mixed(op, "sizes", "static_sizes")[kept[dim]] if kept else None
    if op.name == "memref.reinterpret_cast":
        return mixed(op, "sizes", "static_sizes")[dim]
    if op.name == "memref.expand_shape":
        return mixed(op, "output_shape", "static_output_shape")[dim]
    group = {"memref.view": "sizes", "memref.realloc": "size"}.get(op.name, "dynamicSizes")
    if group not in op.definition.positions:
        return None
    return op.group(group)[t.as_memref(op.result.type).shape[:dim].count(None)]


def _fold_dim(op: Operation, constants: Sequence[Attribute | None]) -> Value | Attribute | None:
    source, dim = op.operands[0], integer_of(constants[1])
    while dim is not None:
        type, maker = source.type, source.op
        if isinstance(type, t.MemRefType):
            if not 0 <= dim < type.rank:
                break
            size = type.shape[dim]
            given = _size_given(maker, dim) if size is None and maker else size
            if given is not None:
                return given if isinstance(given, Value) else IntegerAttr(given, t.index)
        if maker is None or maker.name not in _KEEP_SIZES:
            break
        if maker.name == "memref.transpose":
            dim = maker["permutation"].results[dim].position
        source = maker.operands[0]
    return None


def _elements_spanned(type: Type) -> range | None:
    """From the lowest element to the highest, counted from the start of the buffer."""
    layout = type.strided if isinstance(type, t.MemRefType) else None
    if layout is None or layout.offset is None:
        return None
    low = high = layout.offset
    for size, stride in zip(t.as_memref(type).shape, layout.strides, strict=True):
        if not size or stride is None:
            return None
        low, high = low + min(0, (size - 1) * stride), high + max(0, (size - 1) * stride)
    return range(low, high + 1)


def _reinterpreting(op: Operation) -> Effects:
    if patterns.WITHIN in op.attrs:
        return _VIEW
    outer, inner = (_elements_spanned(x.type) for x in (op.operands[0], op.result))
    return _VIEW if outer and inner and inner[0] in outer and inner[-1] in outer else _BEYOND


def _taking_apart(op: Operation) -> Effects:
    return _reinterpreting(op) if op.result.users else _VIEW


def _join_subviews(s: Simplifier, op: Operation) -> bool:
    inner = op.operands[0].made_by(op.name)
    kept = kept_dimensions(inner) if inner else None
    if inner is None or kept is None:
        return False

    def apply(name: str, lhs: Value | int, rhs: Value | int) -> Value | int:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return lhs + rhs if name == "addi" else lhs * rhs
        return s(
            f"arith.{name}",
            *(x if isinstance(x, Value) else s.constant(x, t.index) for x in (lhs, rhs)),
        )

    starts, sizes, steps = map(list, Slice.of(inner))
    own = zip(kept, *Slice.of(op), strict=True)
    for dim, start, size, step in own:
        skipped = 0 if start == 0 else apply("muli", start, steps[dim])
        starts[dim] = apply("addi", starts[dim], skipped)
        sizes[dim], steps[dim] = size, apply("muli", steps[dim], step)
    groups, props = Slice(starts, sizes, steps).spelt()
    return patterns.replace_view(s, op, op.name, inner.operands[0], *groups, **props)


define(
    "memref.dim",
    "source: buffer, index: index -> result: index",
    "attrs $source , $index : type($source)",
    traits="pure",
    fold=_fold_dim,
    effects=Effects(inspects="source"),
    indexing=lambda op, size, _: within(size, 0, highest(t.index)),
)
define(
    "memref.rank",
    "memref: buffer -> result: index",
    "$memref attrs : type($memref)",
    traits="pure",
    effects=Effects(inspects="memref"),
    fold=slices.fold_rank,
)
define(
    "memref.extract_aligned_pointer_as_index",
    "source: buffer -> result: index",
    "$source : type($source) -> type($result) attrs",
    traits="pure",
    effects=Effects(exposes="source"),
)
define(
    "memref.extract_strided_metadata",
    "source: memref -> base: memref, extents*: index",
    "$source : type($source) -> type(results) attrs",
    traits="pure",
    verify=_verify_metadata,
    effects=_taking_apart,
)
define(
    "memref.assume_alignment",
    "source: MemRef -> result: MemRef",
    "$source , $alignment attrs : type($source)",
    props={"alignment": ALIGNMENT_I32},
    traits="pure",
    effects=_VIEW,
)
define(
    "memref.cast",
    "source: buffer -> result: buffer",
    f"$source {_FROM_TO}",
    traits="pure",
    verify=_verify_cast,
    effects=_VIEW,
    patterns=[patterns.join_casts],
)
define(
    "memref.memory_space_cast",
    "source: memref -> result: memref",
    f"$source {_FROM_TO}",
    traits="pure",
    verify=_verify_space_cast,
    effects=_VIEW,
    patterns=[patterns.join_casts],
)
define(
    "memref.subview",
    f"source: memref, {_SLICE}",
    f"$source ~ {_OFFSETS} {_SIZES} {_STRIDES} {_FROM_TO}",
    props=slices.PROPERTIES,
    traits="pure",
    verify=_verify_subview,
    effects=_VIEW,
    patterns=[patterns.drop_whole_subview, _join_subviews],
)
define(
    "memref.reinterpret_cast",
    f"source: buffer, {_SLICE}",
    f"$source to offset ~ : {_OFFSETS} , sizes ~ : {_SIZES} , strides ~ : {_STRIDES} {_FROM_TO}",
    props=slices.PROPERTIES,
    traits="pure",
    verify=_verify_reinterpret,
    effects=_reinterpreting,
    patterns=[patterns.reinterpret_source],
)
define(
    "memref.expand_shape",
    "source: memref, output_shape*: index -> result: memref",
    f"{slices.EXPANSION} {_FROM_INTO}",
    props={**slices.GROUPING, "static_output_shape": EXTENTS},
    traits="pure",
    verify=_verify_expand,
    effects=_VIEW,
    patterns=[patterns.join_reshapes],
)
define(
    "memref.collapse_shape",
    "source: memref -> result: memref",
    f"$source $reassociation {_FROM_INTO}",
    props=slices.GROUPING,
    traits="pure",
    verify=_verify_collapse,
    effects=_VIEW,
    patterns=[patterns.join_reshapes],
)
define(
    "memref.transpose",
    "source: memref -> result: memref",
    f"$source $permutation {_FROM_TO}",
    props={"permutation": _BareMap("an affine map", AffineMap)},
    traits="pure",
    verify=_verify_transpose,
    effects=_VIEW,
    patterns=[patterns.join_transposes],
)
define(
    "memref.view",
    "source: memref, byte_shift: index, sizes*: index -> result: memref",
    f"$source ~ [ $byte_shift ] ~ [ $sizes ] {_FROM_TO}",
    traits="pure",
    verify=_verify_view,
    effects=_VIEW,
)
define(
    "memref.reshape",
    "source: buffer, shape: memref -> result: buffer",
    "$source ~ ( $shape ) attrs : signature",
    verify=_verify_reshape,
    effects=Effects(views="source", reads="shape"),
)
