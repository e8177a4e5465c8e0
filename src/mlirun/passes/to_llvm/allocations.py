"""Patterns for the memref ops that allocate and free."""

from __future__ import annotations

from functools import partial
from math import prod

from mlirun.analysis.lifetimes import may_outlive_iteration
from mlirun.builders.blocks import copy_body
from mlirun.builders.emit import Size
from mlirun.dialects.llvm.types import StructType, ptr
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.passes.to_llvm import descriptor
from mlirun.passes.to_llvm.converter import Converter

PATTERNS = Patterns()
EXPANSIONS = Patterns()

_MALLOC_ALIGNMENT = 16
_MOST_BYTES = 4096  # Of an element that is a memref.


def allocation(rw: Converter, op: Operation) -> tuple[t.MemRefType, list[Size], Size]:
    """The type and sizes of what an op allocates, and how many elements its layout spans.

    If a size is negative or the bytes overflow, that number is negative, so allocating fails.
    """
    type = t.as_memref(op.result.type)
    sizes = descriptor.shape(rw, type, op.group("dynamicSizes"))
    if type.layout is None:
        return type, sizes, _unless_too_large(rw, op, descriptor.dense_strides(rw, sizes)[1], sizes)
    offset, *strides = _static_layout(op, type)
    span: Size = offset + 1
    for size, stride in zip(sizes, strides, strict=True):
        span = rw.add(span, rw.multiply(rw.add(size, -1), stride))
    bound: list[Size] = [*(x for x in sizes if isinstance(x, Value)), offset + sum(strides) + 1]
    return type, sizes, 0 if type.count == 0 else _unless_too_large(rw, op, span, bound)


def _unless_too_large(rw: Converter, op: Operation, count: Size, factors: list[Size]) -> Size:
    """Their product is at least `count`."""
    element = rw.size_of(rw.convert(t.as_memref(op.result.type).element))
    most = (1 << t.bit_width(rw.index) - 1) // (
        element if isinstance(element, int) else _MOST_BYTES
    ) - 1
    dynamic = [x for x in factors if isinstance(x, Value)]
    if isinstance(count, int):
        if count > most:
            raise op.error(f"of {op.result.type} is too large: its size in bytes overflows")
        return count
    total, is_beyond = dynamic[0], rw.constant(0, t.i1)
    for factor in dynamic[1:]:
        pair = rw("llvm.intr.umul.with.overflow", total, factor, to=StructType((rw.index, t.i1)))
        total, is_beyond = rw.member(pair, 0), rw("llvm.or", is_beyond, rw.member(pair, 1))
    limit = rw.constant(most // prod(x for x in factors if isinstance(x, int) and x))
    is_beyond = rw("llvm.or", is_beyond, rw("llvm.icmp", total, limit, predicate="ugt"))
    return rw("llvm.select", is_beyond, rw.constant(-most // 2), count)


def _static_layout(op: Operation, type: t.MemRefType) -> list[int]:
    layout = type.strided
    extents = [layout.offset, *layout.strides] if layout else [None]
    known = [extent for extent in extents if extent is not None and extent >= 0]
    if len(known) < len(extents):
        raise op.error(f"of {type} is not supported: a layout needs static, positive strides")
    return known


def allocated(
    rw: Converter, op: Operation, start: Value, aligned: Value, sizes: list[Size]
) -> Value:
    type = t.as_memref(op.result.type)
    pointers = [rw.to_space(each, rw.pointer_into(type)) for each in (start, aligned)]
    if type.layout is None:
        return descriptor.dense(rw, type, pointers[0], pointers[1], sizes)
    offset, *strides = _static_layout(op, type)
    return descriptor.pack(rw, type, [*pointers, offset, *sizes, *strides])


@PATTERNS("memref.alloc")
def allocate(rw: Converter, op: Operation, allocator: str = "malloc") -> Value:
    type, sizes, count = allocation(rw, op)
    element_size = rw.size_of(rw.convert(type.element))
    alignment = max(op["alignment"] or 1, element_size if isinstance(element_size, int) else 1)
    slack = alignment if alignment > _MALLOC_ALIGNMENT else 0
    size = rw.constant(rw.add(rw.multiply(count, element_size), slack))
    start = aligned = rw.call(allocator, rw.resize(size, t.i64), to=ptr)
    if slack:
        negated = rw("llvm.sub", rw.constant(0), rw("llvm.ptrtoint", start, to=rw.index))
        aligned = rw.step(start, t.i8, rw("llvm.and", negated, rw.constant(alignment - 1)))
    return allocated(rw, op, start, aligned, sizes)


def _allocate_aligned(rw: Converter, op: Operation, allocator: str) -> Value:
    """The allocator takes only sizes that are multiples of the alignment."""
    type, sizes, count = allocation(rw, op)
    element_size = rw.size_of(rw.convert(type.element))
    own = element_size if isinstance(element_size, int) else 1
    alignment = max(op["alignment"] or 1, own, _MALLOC_ALIGNMENT)
    padded = rw.constant(rw.add(rw.multiply(count, element_size), alignment - 1))
    size = rw.resize(rw("llvm.and", padded, rw.constant(-alignment)), t.i64)
    start = rw.call(allocator, rw.constant(alignment, t.i64), size, to=ptr)
    return allocated(rw, op, start, start, sizes)


def heap_patterns(is_aligned: bool, is_generic: bool) -> Patterns:
    """Those for the other functions that upstream can allocate with."""
    prefix = "_mlir_memref_to_llvm_" * is_generic
    alloc = partial(allocate, allocator=f"{prefix}alloc" if is_generic else "malloc")
    if is_aligned:
        alloc = partial(_allocate_aligned, allocator=f"{prefix}aligned_alloc")
    return Patterns(
        {"memref.alloc": alloc, "memref.dealloc": partial(_dealloc, by=f"{prefix}free")}
    )


@PATTERNS("memref.alloca")
def allocate_on_stack(rw: Converter, op: Operation) -> Value:
    type, sizes, count = allocation(rw, op)
    element = rw.convert(type.element)
    if isinstance(count, int) and not may_outlive_iteration(op.result):
        start = rw.slot(element, count, **op.props)  # A loop then does not eat the stack.
    else:
        start = rw("llvm.alloca", rw.constant(count), to=ptr, elem_type=element, **op.props)
    return allocated(rw, op, start, start, sizes)


@EXPANSIONS("memref.alloca_scope")
def _alloca_scope(rw: Rewriter, op: Operation) -> list[Value]:
    allocas = op.find("memref.alloca", "llvm.alloca")
    grows = any(each.operands or may_outlive_iteration(each.result) for each in allocas)
    saved = [rw("llvm.intr.stacksave", to=ptr)] if grows else []
    results = copy_body(rw, op.body)
    for top in saved:
        rw.op("llvm.intr.stackrestore", top)
    return results


def pointer_of(rw: Converter, memref: Value, field: int) -> Value:
    if isinstance(memref.type, t.MemRefType):
        return rw.member(rw.converted(memref), field)
    return descriptor.unranked_part(rw, memref, field)


@PATTERNS("memref.dealloc")
def _dealloc(rw: Converter, op: Operation, by: str = "free") -> None:
    rw.call(by, rw.to_space(pointer_of(rw, op.operands[0], descriptor.ALLOCATED)))
