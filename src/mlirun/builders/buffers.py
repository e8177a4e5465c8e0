"""Shorthand for allocating, copying and handing on whole buffers, with or without a rank."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mlirun.builders import emit
from mlirun.builders.memrefs import size_of
from mlirun.ir import types as t
from mlirun.ir.base import Attribute, Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Region, Value, types_of
from mlirun.support.limits import HIGHEST_DYNAMIC_RANK

# Builds the test whether two memrefs show the same allocation.
SameTest: TypeAlias = Callable[[Builder, Value, Value], Value]


def plain_type(type: Type) -> t.AnyMemRefType:
    """The memref without a layout that suits a tensor or memref."""
    if isinstance(type, t.ArrayLikeType):
        return t.MemRefType(type.shape, type.element)
    return t.UnrankedMemRefType(t.element_of(type))


def any_layout_type(type: Type) -> t.AnyMemRefType:
    """The memref that suits a tensor or memref, whatever its strides and offset."""
    if not isinstance(type, t.ArrayLikeType):
        return plain_type(type)
    return t.MemRefType(type.shape, type.element, t.StridedLayout((None,) * type.rank, None))


def strided_type(rank: int, element: Type, space: Attribute | None = None) -> t.MemRefType:
    """The type that suits any sizes, strides and offset."""
    unknown = (None,) * rank
    return t.MemRefType(unknown, element, t.StridedLayout(unknown, None), space)


def any_of_rank(like: Value, rank: int) -> t.MemRefType:
    """The strided type with this memref's elements and space."""
    old = t.as_any_memref(like.type)
    return strided_type(rank, old.element, old.space)


def always_casts(source: Type, target: Type) -> bool:
    """Whether each memref of one type has the memory space and layout of another of its shape."""
    if t.as_any_memref(source).space != t.as_any_memref(target).space:
        return False
    if source is target or not isinstance(target, t.MemRefType):
        return True
    has, needs = t.as_memref(source).strided, target.strided
    if has is None or needs is None or target.layout is None:
        return t.as_memref(source).layout is target.layout is None
    pairs = zip((has.offset, *has.strides), (needs.offset, *needs.strides), strict=True)
    return all(needed in (None, given) for given, needed in pairs)


def for_each_rank(b: Builder, rank: Value, make: Callable[[int], Sequence[Value]]) -> list[Value]:
    """What `make` builds for the one rank that a value has at run time."""
    message = f"this needs a rank of at most {HIGHEST_DYNAMIC_RANK}, since its type has none"
    b.op("cf.assert", emit.compare(b, "ule", rank, HIGHEST_DYNAMIC_RANK), msg=message)
    blocks = [Block() for _ in range(HIGHEST_DYNAMIC_RANK + 1)]
    for number, block in enumerate(blocks):
        with b.at(block):
            b.op("scf.yield", make(number))
    return b.op(
        "scf.index_switch",
        rank,
        to=types_of(blocks[0].terminator.operands),
        regions=[Region([block]) for block in blocks],
        cases=tuple(range(1, len(blocks))),
    ).results


def allocate_like(b: Builder, memref: Value, type: Type) -> Value:
    shape = t.as_memref(type).shape
    dynamic = [size_of(b, memref, dim) for dim, size in enumerate(shape) if size is None]
    return b("memref.alloc", dynamic, to=type)


def through_ranked(b: Builder, memref: Value, make: Callable[[Value], Value]) -> Value:
    """`make` of a memref. One without a rank is cast to a ranked one, and the result back."""
    type = t.as_any_memref(memref.type)
    if isinstance(type, t.MemRefType):
        return make(memref)
    if cast := memref.made_by("memref.cast"):
        return b("memref.cast", make(cast.operands[0]), to=type)

    def of_rank(rank: int) -> list[Value]:
        ranked = b("memref.cast", memref, to=any_of_rank(memref, rank))
        return [b("memref.cast", make(ranked), to=type)]

    return for_each_rank(b, b("memref.rank", memref), of_rank)[0]


def clone(b: Builder, memref: Value, type: Type) -> Value:
    """A copy of the given type on the heap."""

    def ranked_copy(source: Value) -> Value:
        has = t.as_memref(source.type)
        plain = t.MemRefType(has.shape, has.element, None, t.as_any_memref(type).space)
        fresh = allocate_like(b, source, plain if always_casts(plain, type) else type)
        b.op("memref.copy", source, fresh)
        return fresh

    fresh = through_ranked(b, memref, ranked_copy)
    return fresh if fresh.type is type else b("memref.cast", fresh, to=type)


def same_pointer(b: Builder, first: Value, second: Value) -> Value:
    """A `SameTest` in upstream's ops."""
    addresses = (b("memref.extract_aligned_pointer_as_index", each) for each in (first, second))
    return emit.compare(b, "eq", *addresses)


def same_allocation(b: Builder, first: Value, second: Value) -> Value:
    """A `SameTest` that shows no address, so analyses can still follow both memrefs."""
    return b("mlirun.same_allocation", first, second)


def free_if(b: Builder, condition: Value, memref: Value) -> None:
    def free() -> None:
        b.op("memref.dealloc", memref)

    emit.if_(b, condition, free)
