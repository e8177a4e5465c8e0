"""Expansions of memref ops: views as arithmetic on strides, and compound ops as loops."""

from __future__ import annotations

from functools import reduce

from mlirun.builders import emit
from mlirun.builders.atomics import update_atomically
from mlirun.builders.blocks import copy_body
from mlirun.builders.emit import Size, product
from mlirun.builders.memrefs import (
    Metadata,
    copy_elements,
    dense_strides,
    metadata,
    sizes_of,
)
from mlirun.dialects.memref.views import kept_dimensions, layout_of
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter
from mlirun.syntax.directives import mixed, unmixed

VIEWS = Patterns()  # To extract_strided_metadata and reinterpret_cast.
COMPOUND = Patterns()  # realloc and generic_atomic_rmw.
COPY = Patterns()  # For code that cannot call the runtime.


def _reinterpret(rw: Rewriter, op: Operation, parts: Metadata) -> Value:
    type = t.as_memref(op.result.type)
    layout = layout_of(op, type)
    declared = ([layout.offset], type.shape, layout.strides)
    groups, props = [], {}
    computed = ([parts.offset], parts.sizes, parts.strides)
    for name, known, found in zip(("offsets", "sizes", "strides"), declared, computed, strict=True):
        pairs = zip(known, found, strict=True)
        values, static = unmixed([emit.constant(rw, b) if a is None else a for a, b in pairs])
        groups.append(values)
        props[f"static_{name}"] = static
    return rw("memref.reinterpret_cast", parts.base, *groups, to=type, **props)


@VIEWS("memref.subview")
def _subview(rw: Rewriter, op: Operation) -> Value:
    source = metadata(rw, op, op.operands[0])
    starts, sizes, steps = (mixed(op, x, f"static_{x}") for x in ("offsets", "sizes", "strides"))
    offset = emit.strided_offset(rw, source.offset, starts, source.strides)
    kept = kept_dimensions(op) or []
    strides = [emit.multiply(rw, source.strides[dim], steps[dim]) for dim in kept]
    return _reinterpret(rw, op, Metadata(source.base, offset, [sizes[d] for d in kept], strides))


@VIEWS("memref.expand_shape")
def _expand_shape(rw: Rewriter, op: Operation) -> Value:
    source = metadata(rw, op, op.operands[0])
    sizes = mixed(op, "output_shape", "static_output_shape")
    strides: list[Size] = []
    for group, stride in zip(op["reassociation"], source.strides, strict=True):
        strides += dense_strides(rw, [sizes[dim] for dim in group], stride)
    return _reinterpret(rw, op, source._replace(sizes=sizes, strides=strides or [1] * len(sizes)))


@VIEWS("memref.collapse_shape")
def _collapse_shape(rw: Rewriter, op: Operation) -> Value:
    source = metadata(rw, op, op.operands[0])

    def step(stride: Size, dim: int) -> Size:
        """The innermost dimension that has several elements sets the stride."""
        size, own = source.sizes[dim], source.strides[dim]
        if isinstance(size, int):
            return stride if size == 1 else own
        return emit.select(rw, emit.compare(rw, "eq", size, 1), stride, own)

    groups = op["reassociation"]
    sizes = [product(rw, [source.sizes[dim] for dim in group]) for group in groups]
    strides = [reduce(step, group[1:], source.strides[group[0]]) for group in groups]
    return _reinterpret(rw, op, source._replace(sizes=sizes, strides=strides))


@VIEWS("memref.transpose")
def _transpose(rw: Rewriter, op: Operation) -> Value:
    source = metadata(rw, op, op.operands[0])
    order = [expr.position for expr in op["permutation"].results]
    sizes, strides = ([each[dim] for dim in order] for each in (source.sizes, source.strides))
    return _reinterpret(rw, op, source._replace(sizes=sizes, strides=strides))


@VIEWS("memref.reshape")
def _reshape(rw: Rewriter, op: Operation) -> Value:
    source, shape = op.operands

    def read(dim: int) -> Value:
        return emit.resize(rw, rw("memref.load", shape, [emit.constant(rw, dim)]), t.index)

    known = t.as_memref(op.result.type).shape
    sizes: list[Size] = [read(dim) if size is None else size for dim, size in enumerate(known)]
    return _reinterpret(rw, op, Metadata(source, 0, sizes, dense_strides(rw, sizes)))


@COPY("memref.copy")
def _copy(rw: Rewriter, op: Operation) -> Replacement:
    source, target = op.operands
    if not all(isinstance(value.type, t.MemRefType) for value in op.operands):
        return KEEP
    copy_elements(rw, source, target, sizes_of(rw, source))
    return None


@COMPOUND("memref.realloc")
def reallocate(rw: Rewriter, op: Operation, frees: bool = True) -> Value:
    old = op.operands[0]
    new = rw("memref.alloc", op.group("size"), to=op.result.type, **op.props)
    copy_elements(rw, old, new, [emit.arith(rw, "minui", *sizes_of(rw, old), *sizes_of(rw, new))])
    if frees:
        rw.op("memref.dealloc", old)
    return new


@COMPOUND("memref.generic_atomic_rmw")
def _generic_atomic(rw: Rewriter, op: Operation) -> Value:
    return update_atomically(rw, op, lambda old: copy_body(rw, op.body, [old])[0])
