"""Shorthand for tensors, and for the linalg ops on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.dialects.linalg import bodies
from mlirun.dialects.linalg.model import inferred_nest, selection
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Region, Value, tensors, types_of

# An operand, and the loop that walks each of its dimensions.
Walked: TypeAlias = tuple[Value, Sequence[int]]


def size(b: Builder, array: Value, dim: int) -> Size:
    """Of a tensor or memref."""
    known = t.as_array(array.type).shape[dim]
    name = "tensor.dim" if t.is_tensor(array.type) else "memref.dim"
    return b(name, array, emit.constant(b, dim)) if known is None else known


def sizes(b: Builder, array: Value) -> list[Size]:
    return [size(b, array, dim) for dim in range(t.as_array(array.type).rank)]


def dynamic_sizes(b: Builder, type: Type, extents: Sequence[Size]) -> list[Value]:
    pairs = zip(t.as_array(type).shape, extents, strict=True)
    return [emit.constant(b, extent) for known, extent in pairs if known is None]


def shape_of(extents: Sequence[Size]) -> tuple[t.Extent, ...]:
    return tuple(extent if isinstance(extent, int) else None for extent in extents)


def empty(b: Builder, extents: Sequence[Size], element: Type) -> Value:
    return empty_of(b, t.TensorType(shape_of(extents), element), extents)


def empty_of(b: Builder, type: Type, extents: Sequence[Size]) -> Value:
    return b("tensor.empty", dynamic_sizes(b, type, extents), to=type)


def cast(b: Builder, value: Value, type: Type) -> Value:
    """Of a tensor or memref."""
    name = "tensor.cast" if t.is_tensor(type) else "memref.cast"
    return value if value.type is type else b(name, value, to=type)


def _assign(b: Builder, name: str, source: Value, target: Value) -> list[Value]:
    body = bodies.build(b.loc, [t.element_of(target.type)] * 2, lambda _, value, old: value)
    return b.op(name, [source], [target], to=types_of(tensors([target])), regions=[body]).results


def fill(b: Builder, value: Value, tensor: Value) -> Value:
    return _assign(b, "linalg.fill", value, tensor)[0]


def copy(b: Builder, source: Value, tensor: Value) -> Value:
    return _assign(b, "linalg.copy", source, tensor)[0]


def copy_in_kernel(b: Builder, source: Value, target: Value) -> None:
    """Unlike a `memref.copy`, it runs where the other linalg ops do."""
    _assign(b, "linalg.copy", source, target)


def generic(
    b: Builder,
    ins: Sequence[Walked],
    outs: Sequence[Walked],
    compute: Callable[..., Value | Sequence[Value]],
) -> list[Value]:
    """`compute` builds with `b`. The loops that the last output leaves out are reductions."""
    loops = max((loop + 1 for _, walk in (*ins, *outs) for loop in walk), default=0)
    nest = inferred_nest([selection(loops, walk) for _, walk in (*ins, *outs)])
    body = Block(t.element_of(value.type) for value, _ in (*ins, *outs))
    with b.at(body):
        b.op("linalg.yield", compute(*body.args))
    return b.op(
        "linalg.generic",
        *([value for value, _ in group] for group in (ins, outs)),
        to=[value.type for value, _ in outs],
        regions=[Region([body])],
        indexing_maps=tuple(nest.maps),
        iterator_types=tuple("parallel" if each else "reduction" for each in nest.is_parallel),
    ).results


def whole(tensor: Value) -> Walked:
    return tensor, range(t.as_tensor(tensor.type).rank)


def tabulate(b: Builder, tensor: Value, element_at: Callable[[list[Value]], Value]) -> Value:
    """The tensor with each element replaced by what `element_at` gives for its indices."""
    dims = range(t.as_tensor(tensor.type).rank)
    return generic(
        b, (), [whole(tensor)], lambda _: element_at([b("linalg.index", dim=x) for x in dims])
    )[0]


def extract_slice(b: Builder, tensor: Value, part: Slice, type: Type) -> Value:
    groups, props = part.spelt()
    return b("tensor.extract_slice", tensor, *groups, to=type, **props)


def insert_at(b: Builder, source: Value, dest: Value, offsets: Sequence[Size]) -> Value:
    groups, props = Slice(offsets, sizes(b, source), [1] * len(offsets)).spelt()
    return b("tensor.insert_slice", source, dest, *groups, **props)
