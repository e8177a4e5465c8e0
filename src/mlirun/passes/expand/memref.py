"""Expansions of memref ops: views as arithmetic on strides, and compound ops as loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from mlirun.dialects.memref.views import kept_dimensions, layout_of
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter
from mlirun.passes import emit
from mlirun.syntax.directives import mixed, unmixed

Size: TypeAlias = Value | int

VIEWS = Patterns()  # To extract_strided_metadata and reinterpret_cast.
COMPOUND = Patterns()  # realloc and generic_atomic_rmw.
COPY = Patterns()  # For code that cannot call the runtime.


class Metadata(NamedTuple):
    base: Value
    offset: Size
    sizes: list[Size]
    strides: list[Size]


def metadata(b: Builder, user: Operation, memref: Value) -> Metadata:
    """A memref's parts, as Python numbers where its type gives them."""
    type = t.as_memref(memref.type)
    layout = layout_of(user, type)
    types = [t.MemRefType((), type.element, None, type.space), *[t.index] * (1 + 2 * type.rank)]
    base, *values = b.op("memref.extract_strided_metadata", memref, to=types).results
    static = (layout.offset, *type.shape, *layout.strides)
    parts: list[Size] = [
        value if known is None else known for known, value in zip(static, values, strict=True)
    ]
    return Metadata(base, parts[0], parts[1 : 1 + type.rank], parts[1 + type.rank :])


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


def product(b: Builder, sizes: Sequence[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = emit.multiply(b, total, size)
    return total


def dense_strides(b: Builder, sizes: Sequence[Size], innermost: Size = 1) -> list[Size]:
    strides = [innermost]
    for size in sizes[:0:-1]:
        strides.append(emit.multiply(b, strides[-1], size))
    return strides[::-1][: len(sizes)]


@VIEWS("memref.subview")
def _subview(rw: Rewriter, op: Operation) -> Value:
    source = metadata(rw, op, op.operands[0])
    starts, sizes, steps = (mixed(op, x, f"static_{x}") for x in ("offsets", "sizes", "strides"))
    offset = source.offset
    for start, stride in zip(starts, source.strides, strict=True):
        offset = emit.add(rw, offset, emit.multiply(rw, start, stride))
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


def sizes_of(b: Builder, memref: Value) -> list[Value]:
    return [
        b("memref.dim", memref, emit.constant(b, dim)) if size is None else emit.constant(b, size)
        for dim, size in enumerate(t.as_memref(memref.type).shape)
    ]


def for_each_index(
    b: Builder, sizes: Sequence[Value], body: Callable[[list[Value]], object], *outer: Value
) -> None:
    if len(outer) == len(sizes):
        body(list(outer))
    else:
        emit.for_(b, 0, sizes[len(outer)], lambda at: for_each_index(b, sizes, body, *outer, at))


def copy_elements(b: Builder, source: Value, target: Value, sizes: Sequence[Value]) -> None:
    for_each_index(
        b, sizes, lambda at: b.op("memref.store", b("memref.load", source, at), target, at)
    )


@COPY("memref.copy")
def _copy(rw: Rewriter, op: Operation) -> Replacement:
    source, target = op.operands
    if not all(isinstance(value.type, t.MemRefType) for value in op.operands):
        return KEEP
    copy_elements(rw, source, target, sizes_of(rw, source))
    return None


@COMPOUND("memref.realloc")
def _realloc(rw: Rewriter, op: Operation) -> Value:
    old = op.operands[0]
    new = rw("memref.alloc", op.group("size"), to=op.result.type, **op.props)
    copy_elements(rw, old, new, [emit.arith(rw, "minui", *sizes_of(rw, old), *sizes_of(rw, new))])
    rw.op("memref.dealloc", old)
    return new


def combined(b: Builder, kind: str, old: Value, value: Value) -> Value:
    """What a `memref.atomic_rmw` of this kind stores where it found `old`."""
    mnemonic = kind + "i" * (kind[-1] in "su")
    return value if kind == "assign" else emit.arith(b, mnemonic, old, value)


def update_atomically(b: Builder, op: Operation, update: Callable[[Value], Value]) -> Value:
    """Retry `update` on the element that `op` names until nobody interferes; gives the old one."""
    place = op.operand("memref"), op.group("indices")
    type = op.result.type
    attempt, again = Block([type]), Block([type])
    with b.at(attempt):
        old = attempt.args[0]
        found, swapped = b.op("mlirun.compare_and_swap", *place, old, update(old)).results
        b.op("scf.condition", emit.arith(b, "xori", swapped, 1), [found])
    with b.at(again):
        b.op("scf.yield", again.args)
    regions = [Region([attempt]), Region([again])]
    return b("scf.while", [b("memref.load", *place)], to=type, regions=regions)


def copy_body(rw: Rewriter, block: Block, *arguments: Value) -> list[Value]:
    """Build a copy of a block's ops, and give the values that its terminator would pass on."""
    mapping = dict(zip(block.args, arguments, strict=True))
    *body, exit = block.ops()
    for op in body:
        for inner in rw.insert(op.clone(mapping)).walk()[1:]:
            rw.revisit(inner)
    return [mapping.get(value, value) for value in exit.operands]


@COMPOUND("memref.generic_atomic_rmw")
def _generic_atomic(rw: Rewriter, op: Operation) -> Value:
    return update_atomically(rw, op, lambda old: copy_body(rw, op.body, old)[0])
