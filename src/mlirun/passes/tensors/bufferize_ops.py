"""Patterns that bufferise the ops of the tensor and bufferization dialects."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise, product

from mlirun.builders import buffers, emit, tensors
from mlirun.dialects.mlirun import LOAD_INSIDE, ONE_ELEMENT
from mlirun.dialects.slices import Slice, agree, expanded_strides, kept_of
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, IntegerAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import allocation_kind
from mlirun.ir.rewrite import Patterns
from mlirun.passes.tensors.bufferizer import Bufferizer
from mlirun.passes.tensors.storage import INSERTIONS, Placed
from mlirun.passes.tensors.temporaries import temporary

PATTERNS = Patterns()  # Each replaces its op.


def _allocate(bz: Bufferizer, op: Operation, sizes: Sequence[Value]) -> Value:
    type, space = t.as_tensor(op.result.type), op.props.get("memory_space")
    memref = t.MemRefType(
        type.shape, type.element, None, None if space == IntegerAttr(0) else space
    )
    buffer = bz.aligned(temporary(bz("memref.alloc", sizes, to=memref)))
    bz.places[op.result] = bz.new(buffer)
    return buffer


@PATTERNS("tensor.empty", "bufferization.alloc_tensor")
def _empty(bz: Bufferizer, op: Operation) -> None:
    if original := op.optional("copy") if "copy" in op.definition.positions else None:
        source = bz.memref(original)
        sizes = tensors.dynamic_sizes(bz, source.type, tensors.sizes(bz, source))
        bz.copy_into(source, _allocate(bz, op, sizes))
    else:
        _allocate(bz, op, op.group("dynamicSizes"))


@PATTERNS("ub.poison")
def _poison(bz: Bufferizer, op: Operation) -> None:
    type = op.result.type
    shape = type.shape if isinstance(type, t.TensorType) else ()
    sizes = [emit.constant(bz, 0)] * shape.count(None)
    buffer = temporary(bz("memref.alloc", sizes, to=t.MemRefType(shape, t.element_of(type))))
    bz.places[op.result] = bz.new(tensors.cast(bz, buffer, buffers.plain_type(type)))


@PATTERNS("tensor.from_elements")
def _from_elements(bz: Bufferizer, op: Operation) -> None:
    shape = [size or 0 for size in t.as_tensor(op.result.type).shape]
    buffer, numbers = _allocate(bz, op, ()), [emit.constant(bz, x) for x in range(max([0, *shape]))]
    for value, at in zip(op.operands, product(*(numbers[:size] for size in shape)), strict=True):
        bz.op("memref.store", value, buffer, at)


@PATTERNS("arith.constant")
def _constant(bz: Bufferizer, op: Operation) -> None:
    type = buffers.plain_type(op.result.type)
    memref = bz("memref.get_global", to=type, name=bz.shared.constant(op))
    bz.places[op.result] = bz.new(memref, is_own=False, is_writable=False)


@PATTERNS("tensor.dim", "tensor.rank", "tensor.extract")
def _look(bz: Bufferizer, op: Operation) -> None:
    memref, indices = bz.memref(op.operands[0]), op.operands[1:]
    if op.name == "tensor.extract":
        value = bz("memref.load", memref, indices, attrs={ONE_ELEMENT: UNIT})
    else:
        value = bz(op.name.replace("tensor", "memref"), memref, *indices)
    op.result.replace_uses(value)


@PATTERNS(LOAD_INSIDE)
def _load_inside(bz: Bufferizer, op: Operation) -> None:
    op.result.replace_uses(bz(op.name, bz.memref(op.operands[0]), to=op.result.type, **op.props))


@PATTERNS("tensor.insert")
def _insert(bz: Bufferizer, op: Operation) -> None:
    target = bz.places[op.result] = bz.writable(op, 1)
    bz.op("memref.store", op.operands[0], target.memref, op.group("indices"))


# Views


def _layout(memref: Value) -> t.StridedLayout:
    layout = t.as_memref(memref.type).strided
    assert layout is not None
    return layout


def _like(memref: Value, shape: Sequence[t.Extent], layout: t.StridedLayout | None) -> Type:
    type = t.as_any_memref(memref.type)
    return t.MemRefType(tuple(shape), type.element, layout, type.space)


def _with_shape(bz: Bufferizer, memref: Value, shape: Sequence[t.Extent]) -> Value:
    has_layout = t.as_memref(memref.type).layout is not None
    return tensors.cast(bz, memref, _like(memref, shape, _layout(memref) if has_layout else None))


@PATTERNS("tensor.cast")
def _cast(bz: Bufferizer, op: Operation) -> None:
    source, type = bz.memref(op.operands[0]), op.result.type
    if cast := source.made_by("memref.cast"):
        inner = cast.operands[0].type
        shape = getattr(type, "shape", None)
        if isinstance(inner, t.MemRefType) and (shape is None or agree(inner.shape, shape)):
            source = cast.operands[0]  # It may know more of the layout.
    space = t.as_any_memref(source.type).space
    if not isinstance(type, t.TensorType):
        memref = tensors.cast(bz, source, t.UnrankedMemRefType(t.element_of(type), space))
    elif isinstance(source.type, t.MemRefType):
        memref = _with_shape(bz, source, type.shape)
    else:
        layout = t.StridedLayout((None,) * type.rank, None)
        memref = tensors.cast(bz, source, _like(source, type.shape, layout))
    bz.view(op.result, memref, op.operands[0])


def _subview(bz: Bufferizer, whole: Value, op: Operation, part: Value) -> Value:
    layout, shape = _layout(whole), t.as_tensor(part.type).shape
    starts = zip(op["static_offsets"], layout.strides, strict=True)
    terms = [layout.offset, *(0 if 0 in pair else t.product(pair) for pair in starts)]
    offset = None if None in terms else sum(term or 0 for term in terms)
    kept = kept_of(op["static_sizes"], shape) or ()
    strides = tuple(t.product([layout.strides[dim], op["static_strides"][dim]]) for dim in kept)
    groups, props = Slice.of(op).spelt()
    type = _like(whole, shape, t.StridedLayout(strides, offset))
    return bz("memref.subview", whole, *groups, to=type, **props)


@PATTERNS("tensor.extract_slice")
def _extract_slice(bz: Bufferizer, op: Operation) -> None:
    source = op.operands[0]
    bz.view(op.result, _subview(bz, bz.memref(source), op, op.result), source)


@PATTERNS(*INSERTIONS)
def _insert_slice(bz: Bufferizer, op: Operation) -> None:
    source, dest = (bz.places[each] for each in op.operands[:2])
    if bz.places.is_slice_of(source.memref, op):  # It was updated in place.
        target = Placed(dest.memref, dest.storage.merge(source.storage))
    else:
        target, part = bz.writable(op, 1, ignored=0) if op.results else dest, source.memref
        if target.storage is source.storage:  # The two parts may overlap.
            part = bz.duplicate(part)
        bz.copy_into(part, _subview(bz, target.memref, op, op.operands[0]))
    for result in op.results:
        bz.places[result] = target


def _counts_as_plain(memref: Value) -> bool:
    """For upstream's verifier of reshapes, so does a layout that spells the identity map."""
    return t.as_memref(memref.type).layout in (
        None,
        t.StridedLayout((1,), 0),
        t.StridedLayout((), 0),
    )


@PATTERNS("tensor.expand_shape")
def _expand_shape(bz: Bufferizer, op: Operation) -> None:
    groups, shape = op["reassociation"], t.as_tensor(op.result.type).shape
    coarse = [t.product([shape[dim] for dim in group]) for group in groups]
    source, layout = _with_shape(bz, bz.memref(op.operands[0]), coarse), None
    if not _counts_as_plain(source):
        strides = tuple(expanded_strides(op, _layout(source).strides))
        layout = t.StridedLayout(strides or (1,) * len(shape), _layout(source).offset)
    type = _like(source, shape, layout)
    memref = bz("memref.expand_shape", source, op.group("output_shape"), to=type, **op.props)
    bz.view(op.result, memref, op.operands[0])


def _merged_layout(memref: Value, groups: Sequence[Sequence[int]]) -> t.StridedLayout | None:
    """None unless the type proves that each group of dimensions lies without gaps."""
    shape, layout, strides = t.as_memref(memref.type).shape, _layout(memref), []
    for group in groups:
        stepped = [dim for dim in group if shape[dim] != 1] or group[:1]
        for outer, inner in pairwise(stepped):
            dense = t.product([layout.strides[inner], shape[inner]])
            if dense is None or layout.strides[outer] != dense:
                return None
        is_certain = shape[stepped[-1]] is not None or stepped[-1] == group[0]
        strides.append(layout.strides[stepped[-1]] if is_certain else None)
    return t.StridedLayout(tuple(strides), layout.offset)


@PATTERNS("tensor.collapse_shape")
def _collapse_shape(bz: Bufferizer, op: Operation) -> None:
    (source, storage), groups, layout = bz.places[op.operands[0]], op["reassociation"], None
    if not _counts_as_plain(source) and not (layout := _merged_layout(source, groups)):
        source, storage = bz.new(bz.duplicate(source))
    shape = t.as_memref(source.type).shape
    if not groups:
        source = _with_shape(bz, source, [1] * len(shape))
    coarse = [t.product([shape[dim] for dim in group]) for group in groups]
    merged = bz("memref.collapse_shape", source, to=_like(source, coarse, layout), **op.props)
    bz.places[op.result] = Placed(
        _with_shape(bz, merged, t.as_tensor(op.result.type).shape), storage
    )


@PATTERNS("tensor.reshape")
def _reshape(bz: Bufferizer, op: Operation) -> None:
    source, storage = bz.places[op.operands[0]]
    if source.type is not buffers.plain_type(source.type):
        source, storage = bz.new(bz.duplicate(source))
    type = buffers.plain_type(op.result.type)
    memref = bz("memref.reshape", source, bz.memref(op.operands[1]), to=type)
    bz.places[op.result] = Placed(memref, storage)


# Between tensors and memrefs


@PATTERNS("bufferization.to_tensor")
def _to_tensor(bz: Bufferizer, op: Operation) -> None:
    memref = op.operands[0]
    if op["restrict"] and getattr(memref.type, "strided", True):
        placed = bz.new(memref, is_own=False, is_writable=op["writable"])
        placed.storage.born = 0  # The memory may be older than any loop around the op.
        bz.places[op.result] = placed
    else:
        bz.places[op.result] = bz.new(bz.duplicate(memref))


@PATTERNS("bufferization.to_buffer")
def _to_buffer(bz: Bufferizer, op: Operation) -> None:
    memref, storage = bz.places[op.operands[0]] if op["read_only"] else bz.writable(op, 0)
    storage.locks += 1  # There is no telling how long the memref is used.
    op.result.replace_uses(bz.as_type(memref, op.result.type))


@PATTERNS("bufferization.materialize_in_destination")
def _materialize(bz: Bufferizer, op: Operation) -> None:
    source = bz.places[op.operands[0]]
    if not op.results:
        # A tensor that shows the memref of somebody else may overlap any other.
        is_shown = source.storage.born == 0 and not source.storage.is_own
        if source.memref is not op.operands[1]:
            bz.copy_into(bz.duplicate(source.memref) if is_shown else source.memref, op.operands[1])
    elif source.memref is bz.memref(op.operands[1]):
        bz.places[op.result] = source
    else:
        target = bz.places[op.result] = bz.writable(op, 1)
        bz.copy_into(source.memref, target.memref)


@PATTERNS("bufferization.dealloc_tensor")
def _dealloc_tensor(bz: Bufferizer, op: Operation) -> None:
    """It is obeyed where that is surely safe. Any other buffer is left to the pass that frees."""
    memref, storage = bz.places[op.operands[0]]
    is_whole = allocation_kind(memref) == "heap" and memref.home is op.block
    is_unread = is_whole and storage.is_own and bz.places.may_write(op, 0)
    if is_unread and bz.options.obeys_deallocations:
        storage.locks += 1
        bz.op("memref.dealloc", memref)
