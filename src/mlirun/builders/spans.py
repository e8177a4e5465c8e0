"""The addresses that a memref's elements lie between."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from mlirun.builders import emit
from mlirun.builders.memrefs import metadata
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value


class Span(NamedTuple):
    start: Value
    end: Value  # One byte past the last. An empty memref may get any span.


def has_span(value: Value) -> bool:
    type = value.type
    if not isinstance(type, t.MemRefType) or type.strided is None:
        return False
    return t.is_number(t.scalar_of(type.element)) or isinstance(type.element, t.ComplexType)


def span_of(b: Builder, user: Operation, memref: Value) -> Span:
    parts, base = metadata(b, user, memref), b("mlirun.address_of", memref)
    reaches = [
        emit.multiply(b, emit.add(b, size, -1), stride)
        for size, stride in zip(parts.sizes, parts.strides, strict=True)
    ]
    size, ends = t.byte_size(t.as_memref(memref.type).element), []
    for extreme, pick, past in (("minsi", min, 0), ("maxsi", max, 1)):  # A stride may be negative.
        steps = (
            pick(reach, 0) if isinstance(reach, int) else emit.arith(b, extreme, reach, 0)
            for reach in reaches
        )
        end = reduce(lambda x, y: emit.add(b, x, y), steps, emit.add(b, parts.offset, past))
        ends.append(emit.arith(b, "addi", base, emit.multiply(b, end, size)))
    return Span(*ends)


def are_apart(b: Builder, first: Span, second: Span) -> Value:
    is_before = emit.compare(b, "ule", first.end, second.start)
    return emit.arith(b, "ori", is_before, emit.compare(b, "ule", second.end, first.start))
