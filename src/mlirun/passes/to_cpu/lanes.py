"""Patterns for the loads and stores of widened kernels."""

from __future__ import annotations

from mlirun.dialects.mlirun import STREAM_ALIGNMENT
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.descriptor import Descriptor
from mlirun.passes.to_llvm.memref import element_address

PATTERNS = Patterns()

_CACHE_LINE, _PREFETCH_DISTANCE = 64, 1024


class _Access:
    """Its address is not marked as in bounds, since that of an inactive lane need not be."""

    def __init__(self, rw: Converter, op: Operation, vector: Type) -> None:
        memref, offset = Descriptor(rw, op.operand("memref")), rw.converted(op.operand("offset"))
        self.size = t.byte_size(memref.element)
        is_integer = isinstance(memref.element, t.IntegerType)
        self.type = t.shaped_like(
            vector, t.IntegerType(8 * self.size) if is_integer else memref.element
        )
        self.is_scattered = isinstance(offset.type, t.VectorType)
        self.mask = op.optional("mask")
        if self.is_scattered:
            self.mask = self.mask or rw.constant(1, t.shaped_like(vector, t.i1))
        start = memref.address()
        self.address = rw(
            "llvm.getelementptr",
            start,
            [offset],
            to=t.shaped_like(offset.type, start.type),
            elem_type=memref.element,
            rawConstantIndices=(None,),
        )


@PATTERNS("mlirun.load_lanes")
def _load(rw: Converter, op: Operation) -> Value:
    access = _Access(rw, op, op.result.type)
    if op["streams"]:
        for line in range(0, access.size * t.as_vector(access.type).count, _CACHE_LINE):
            ahead = rw.step(access.address, t.i8, _PREFETCH_DISTANCE + line)
            rw.op("llvm.intr.prefetch", ahead, rw=0, hint=3, cache=1)
    name, masking = "llvm.load", []
    if access.mask:
        name = "llvm.intr.masked." + ("gather" if access.is_scattered else "load")
        masking = [access.mask, rw.constant(0, access.type)]
    loaded = rw(name, access.address, *masking, to=access.type, alignment=access.size)
    return rw.resize(loaded, rw.convert(op.result.type))


@PATTERNS("mlirun.store_lanes")
def _store(rw: Converter, op: Operation) -> None:
    access = _Access(rw, op, op.operands[0].type)
    value = rw.resize(rw.converted(op.operands[0]), access.type)
    if access.mask:
        name = "llvm.intr.masked." + ("scatter" if access.is_scattered else "store")
        rw.op(name, value, access.address, access.mask, alignment=access.size)
    elif op["streams"]:
        rw.op("llvm.store", value, access.address, alignment=STREAM_ALIGNMENT, nontemporal=True)
    else:
        rw.op("llvm.store", value, access.address, alignment=access.size)


@PATTERNS("mlirun.load_again")
def _load_again(rw: Converter, op: Operation) -> Value:
    return rw("llvm.load", element_address(rw, op), to=rw.convert(op.result.type), volatile_=True)
