"""Ops that look at a memref's shape, or show the same memory in another."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from mlirun.dialects.memref.storage import agree, verify_same_elements
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.folding import integer_of
from mlirun.ir.verifier import expect_types
from mlirun.support.errors import count
from mlirun.syntax.affine_parser import parse_affine_map
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.declare import define
from mlirun.syntax.directives import check_mixed
from mlirun.syntax.properties import ALIGNMENT_I32, EXTENTS, I64, ListOf, Property

# Ops whose first result is their first operand's memory.
VIEWS = frozenset(
    f"memref.{name}"
    for name in (
        "assume_alignment", "cast", "collapse_shape", "expand_shape", "extract_strided_metadata",
        "memory_space_cast", "reinterpret_cast", "reshape", "subview", "transpose", "view",
    )
)  # fmt: skip

_SLICE = "offsets*: index, sizes*: index, strides*: index -> result: memref"
_SLICE_GROUPS = ("offsets", "sizes", "strides")
_SLICE_PROPERTIES = {f"static_{group}": EXTENTS for group in _SLICE_GROUPS}
_OFFSETS, _SIZES, _STRIDES = (f"index_list(${group},$static_{group})" for group in _SLICE_GROUPS)
_FROM_TO = "attrs : type($source) to type($result)"
_FROM_INTO = "attrs : type($source) into type($result)"
_GROUPING = {"reassociation": ListOf(ListOf(I64))}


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
    for group in _SLICE_GROUPS:
        check_mixed(op, group, f"static_{group}")
        if len(op[f"static_{group}"]) != source.rank:
            raise op.error(f"needs {source.rank} {group} for {source}")
    slices = zip(source.shape, *(op[f"static_{group}"] for group in _SLICE_GROUPS), strict=True)
    for dim, (extent, start, size, step) in enumerate(slices):
        if None not in (extent, start, size, step) and size:
            ends = (start, start + (size - 1) * step)
            if size < 0 or min(ends) < 0 or max(ends) >= extent:
                raise op.error(f"reaches outside dimension {dim} of {source}")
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
    for group, wanted in zip(_SLICE_GROUPS, (1, result.rank, result.rank), strict=True):
        check_mixed(op, group, f"static_{group}")
        if len(op[f"static_{group}"]) != wanted:
            raise op.error(f"needs {wanted} {group} for {result}")
    if not agree(op["static_sizes"], result.shape):
        raise op.error(f"has sizes that do not give the shape of {result}")
    _verify_layout(op, op["static_strides"], op["static_offsets"][0])


def _verify_grouping(op: Operation, fine: t.MemRefType, coarse: t.MemRefType) -> None:
    groups = op["reassociation"]
    in_order = [dim for group in groups for dim in group] == list(range(fine.rank))
    is_all_ones = not groups and fine.count == 1
    if len(groups) != coarse.rank or not all(groups) or not (in_order or is_all_ones):
        raise op.error(f"needs {count(coarse.rank, 'group')} that list the dimensions of {fine}")
    if tuple(t.product([fine.shape[dim] for dim in group]) for group in groups) != coarse.shape:
        raise op.error(f"cannot group the dimensions of {fine} into those of {coarse}")


def _verify_expand(op: Operation) -> None:
    source, result = _ends(op)
    _verify_grouping(op, result, source)
    check_mixed(op, "output_shape", "static_output_shape")
    if not agree(op["static_output_shape"], result.shape):
        raise op.error(f"has an output_shape that is not the shape of {result}")
    layout = layout_of(op, source)
    strides = [
        t.product([stride, *(result.shape[inner] for inner in group[at + 1 :])])
        for stride, group in zip(layout.strides, op["reassociation"], strict=True)
        for at in range(len(group))
    ]
    _verify_layout(op, strides, layout.offset)


def _verify_collapse(op: Operation) -> None:
    source, result = _ends(op)
    _verify_grouping(op, source, result)
    layout = layout_of(op, source)
    strides = []
    for group in op["reassociation"]:
        stepped = [dim for dim in group if source.shape[dim] != 1] or group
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
    shape, result = t.as_memref(op.operands[1].type), t.as_memref(op.result.type)
    if getattr(op.operands[0].type, "layout", None) or result.layout:
        raise op.error("needs memrefs without a layout")
    if shape.shape != (result.rank,) or not isinstance(shape.element, t.IntegerType | t.IndexType):
        raise op.error(f"needs a shape of {count(result.rank, 'integer')}")


def _verify_metadata(op: Operation) -> None:
    source = t.as_memref(op.operands[0].type)
    layout_of(op, source)
    base = t.MemRefType((), source.element, None, source.space)
    expect_types(op, "results", types_of(op.results), [base, *[t.index] * (1 + 2 * source.rank)])


def _fold_dim(op: Operation, constants: Sequence[Attribute | None]) -> Value | Attribute | None:
    source, dim = op.operands[0], integer_of(constants[1])
    while cast := source.made_by("memref.cast"):
        if not isinstance(source.type, t.MemRefType) or None in source.type.shape:
            source = cast.operands[0]
        else:
            break
    type = source.type
    if dim is None or not isinstance(type, t.MemRefType) or not 0 <= dim < type.rank:
        return None
    if (size := type.shape[dim]) is not None:
        return IntegerAttr(size, t.index)
    allocation = source.made_by("memref.alloc", "memref.alloca", "gpu.alloc")
    return allocation.group("dynamicSizes")[type.shape[:dim].count(None)] if allocation else None


define(
    "memref.dim",
    "source: buffer, index: index -> result: index",
    "attrs $source , $index : type($source)",
    traits="pure",
    fold=_fold_dim,
)
define(
    "memref.rank", "memref: buffer -> result: index", "$memref attrs : type($memref)", traits="pure"
)
define(
    "memref.extract_aligned_pointer_as_index",
    "source: buffer -> result: index",
    "$source : type($source) -> type($result) attrs",
    traits="pure",
)
define(
    "memref.extract_strided_metadata",
    "source: memref -> base: memref, extents*: index",
    "$source : type($source) -> type(results) attrs",
    traits="pure",
    verify=_verify_metadata,
)
define(
    "memref.assume_alignment",
    "source: MemRef -> result: MemRef",
    "$source , $alignment attrs : type($source)",
    props={"alignment": ALIGNMENT_I32},
    traits="pure",
)
define(
    "memref.cast",
    "source: buffer -> result: buffer",
    f"$source {_FROM_TO}",
    traits="pure",
    verify=_verify_cast,
    fold=lambda op, _: op.operands[0] if op.operands[0].type is op.result.type else None,
)
define(
    "memref.memory_space_cast",
    "source: memref -> result: memref",
    f"$source {_FROM_TO}",
    traits="pure",
    verify=_verify_space_cast,
)
define(
    "memref.subview",
    f"source: memref, {_SLICE}",
    f"$source ~ {_OFFSETS} {_SIZES} {_STRIDES} {_FROM_TO}",
    props=_SLICE_PROPERTIES,
    traits="pure",
    verify=_verify_subview,
)
define(
    "memref.reinterpret_cast",
    f"source: buffer, {_SLICE}",
    f"$source to offset ~ : {_OFFSETS} , sizes ~ : {_SIZES} , strides ~ : {_STRIDES} {_FROM_TO}",
    props=_SLICE_PROPERTIES,
    traits="pure",
    verify=_verify_reinterpret,
)
define(
    "memref.expand_shape",
    "source: memref, output_shape*: index -> result: memref",
    "$source $reassociation output_shape index_list($output_shape,$static_output_shape)"
    f" {_FROM_INTO}",
    props={**_GROUPING, "static_output_shape": EXTENTS},
    traits="pure",
    verify=_verify_expand,
)
define(
    "memref.collapse_shape",
    "source: memref -> result: memref",
    f"$source $reassociation {_FROM_INTO}",
    props=_GROUPING,
    traits="pure",
    verify=_verify_collapse,
)
define(
    "memref.transpose",
    "source: memref -> result: memref",
    f"$source $permutation {_FROM_TO}",
    props={"permutation": _BareMap("an affine map", AffineMap)},
    traits="pure",
    verify=_verify_transpose,
)
define(
    "memref.view",
    "source: memref, byte_shift: index, sizes*: index -> result: memref",
    f"$source ~ [ $byte_shift ] ~ [ $sizes ] {_FROM_TO}",
    traits="pure",
    verify=_verify_view,
)
define(
    "memref.reshape",
    "source: buffer, shape: memref -> result: memref",
    "$source ~ ( $shape ) attrs : signature",
    traits="reads",
    verify=_verify_reshape,
)
