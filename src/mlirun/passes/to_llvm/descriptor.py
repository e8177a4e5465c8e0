"""Memrefs as upstream's structs, and the ways in which calls pass them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mlirun.builders.emit import Size
from mlirun.dialects.llvm.types import member_type
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Value
from mlirun.passes.to_llvm.converter import Converter
from mlirun.support.errors import CompileError

ALLOCATED, ALIGNED, OFFSET, SIZES, STRIDES = range(5)

_INBOUNDS = frozenset({"inbounds", "nusw"})


def _positions(type: t.AnyMemRefType) -> list[tuple[int, ...]]:
    if isinstance(type, t.UnrankedMemRefType):
        return [(0,), (1,)]
    extents = [(field, dim) for field in (SIZES, STRIDES) for dim in range(type.rank)]
    return [(ALLOCATED,), (ALIGNED,), (OFFSET,), *extents]


class Descriptor:
    """A converted ranked memref. Parts that its type fixes come as Python numbers."""

    def __init__(self, rw: Converter, memref: Value) -> None:
        self.rw = rw
        self.type = t.as_memref(memref.type)
        self.value = rw.converted(memref)
        self.element = rw.convert(self.type.element)
        layout = self.type.strided
        assert layout is not None
        self._layout = layout

    def _part(self, known: int | None, *position: int) -> Size:
        return self.rw.member(self.value, *position) if known is None else known

    @property
    def allocated(self) -> Value:
        return self.rw.member(self.value, ALLOCATED)

    @property
    def aligned(self) -> Value:
        return self.rw.member(self.value, ALIGNED)

    @property
    def offset(self) -> Size:
        return self._part(self._layout.offset, OFFSET)

    @property
    def sizes(self) -> list[Size]:
        return [self._part(size, SIZES, dim) for dim, size in enumerate(self.type.shape)]

    @property
    def strides(self) -> list[Size]:
        return [self._part(step, STRIDES, dim) for dim, step in enumerate(self._layout.strides)]

    @property
    def count(self) -> Size:
        return dense_strides(self.rw, self.sizes)[1]

    @property
    def bytes(self) -> Value:
        return self.rw.constant(self.rw.multiply(self.count, self.rw.size_of(self.element)))

    def address(self, indices: Sequence[Value] = ()) -> Value:
        """The address of an element; without indices, of the first."""
        rw = self.rw
        first = rw.step(self.aligned, self.element, self.offset)
        distance: Size = 0
        for index, stride in zip(indices, self.strides if indices else (), strict=True):
            distance = rw.add(distance, rw.multiply(rw.converted(index), stride))
        return rw.step(first, self.element, distance, noWrapFlags=_INBOUNDS)


def dense_strides(rw: Converter, sizes: Sequence[Size]) -> tuple[list[Size], Size]:
    """Row-major strides, and the number of elements."""
    products: list[Size] = [1]
    for size in reversed(sizes):
        products.append(rw.multiply(products[-1], size))
    return products[-2::-1], products[-1]


def pack(rw: Converter, type: t.AnyMemRefType, parts: Sequence[Size]) -> Value:
    packed = rw("llvm.mlir.poison", to=rw.convert(type))
    for position, part in zip(_positions(type), parts, strict=True):
        packed = rw("llvm.insertvalue", packed, rw.constant(part), position=position)
    return packed


def dense(
    rw: Converter, type: t.MemRefType, allocated: Value, aligned: Value, sizes: Sequence[Size]
) -> Value:
    return pack(rw, type, [allocated, aligned, 0, *sizes, *dense_strides(rw, sizes)[0]])


def shape(rw: Converter, type: t.MemRefType, dynamic: Sequence[Value]) -> list[Size]:
    values = iter(rw.all_converted(dynamic))
    return [next(values) if size is None else size for size in type.shape]


def from_pointer(rw: Converter, type: Type, pointer: Value) -> Value:
    """A memref whose type says everything about it but where it is."""
    layout = type.strided if isinstance(type, t.MemRefType) else None
    extents = [layout.offset, *t.as_memref(type).shape, *layout.strides] if layout else [None]
    known = [extent for extent in extents if extent is not None]
    if len(known) < len(extents):
        raise CompileError(f"a bare pointer cannot stand for {type}, which is not static", rw.loc)
    return pack(rw, t.as_memref(type), [pointer, pointer, *known])


def slot_types(rw: Converter, type: Type, bare: bool) -> list[Type]:
    """The types of the parameters through which a value of `type` is passed."""
    if not isinstance(type, t.AnyMemRefType):
        return [rw.convert(type)]
    if bare:
        return [rw.pointer_into(type)]
    return [member_type(rw.convert(type), position) for position in _positions(type)]


def to_slots(rw: Converter, value: Value, bare: bool) -> list[Value]:
    if bare and isinstance(value.type, t.UnrankedMemRefType):
        raise CompileError(f"a bare pointer cannot stand for {value.type}", rw.loc)
    return spread(rw, value.type, rw.converted(value), bare)


def spread(rw: Converter, type: Type, converted: Value, bare: bool = False) -> list[Value]:
    if not isinstance(type, t.AnyMemRefType):
        return [converted]
    return [rw.member(converted, *at) for at in ([(ALIGNED,)] if bare else _positions(type))]


def from_slots(rw: Converter, type: Type, slots: Iterator[Value], bare: bool) -> Value:
    if not isinstance(type, t.AnyMemRefType):
        return next(slots)
    if bare:
        return from_pointer(rw, type, next(slots))
    return pack(rw, type, [next(slots) for _ in _positions(type)])


def unranked(rw: Converter, memref: Value) -> Value:
    """A converted memref of either kind as the struct of its rank and its descriptor's address."""
    converted = rw.converted(memref)
    if isinstance(memref.type, t.MemRefType):
        return rw.pack([rw.constant(memref.type.rank), rw.spill(converted)])
    return converted


def unranked_part(rw: Converter, memref: Value, field: int, dim: Size = 0) -> Value:
    """A pointer, the offset or a size of a memref whose rank is not known."""
    pointer = rw.pointer_into(t.as_any_memref(memref.type))
    address = rw.step(rw.member(rw.converted(memref), 1), pointer, min(field, OFFSET))
    if field < OFFSET:
        return rw("llvm.load", address, to=pointer)
    return rw("llvm.load", rw.step(address, rw.index, rw.add(field - OFFSET, dim)), to=rw.index)
