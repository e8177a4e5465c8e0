"""The host's check that a launch suits a variant."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce

from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes import emit
from mlirun.passes.expand.memref import Metadata, Size, metadata, product
from mlirun.passes.tuning.bounds import Product, Quantity
from mlirun.passes.tuning.buffers import ALIGNMENT


@dataclass(frozen=True)
class Assumptions:
    """What a variant takes for granted. Buffers are named by their places among the arguments."""

    limits: dict[Product, int]
    apart: list[tuple[int, int]]
    aligned: list[int]


class Guard:
    """Builds in front of `call`. The rest is as the variant would be launched."""

    def __init__(
        self, call: Operation, grid: list[Value], block: list[Value], arguments: list[Value]
    ) -> None:
        self._b, self._call = Builder.before(call), call
        self._sizes, self._arguments = {"grid": grid, "block": block}, arguments
        self._parts, self._span = cache(self._find_parts), cache(self._find_span)

    def conditions(self, assumed: Assumptions) -> Iterator[Value]:
        b = self._b
        for key, most in assumed.limits.items():
            yield emit.compare(b, "ule", product(b, list(map(self._quantity, key))), most)
        for at in assumed.aligned:
            yield emit.compare(b, "eq", emit.arith(b, "andi", self._base(at), ALIGNMENT - 1), 0)
        for pair in assumed.apart:
            (start, end), (other_start, other_end) = map(self._span, pair)
            is_before = emit.compare(b, "ule", end, other_start)
            yield emit.arith(b, "ori", is_before, emit.compare(b, "ule", other_end, start))

    def _find_parts(self, at: int) -> Metadata:
        return metadata(self._b, self._call, self._arguments[at])

    def _quantity(self, quantity: Quantity) -> Size:
        kind, at, extent = quantity
        if kind == "extent":
            parts = self._parts(at)
            return (parts.offset, *parts.sizes, *parts.strides)[extent]
        if kind == "scalar":
            return emit.resize(self._b, self._arguments[at], t.index, signed=True)
        return self._sizes[kind][at]

    def _base(self, at: int) -> Value:
        return self._b("memref.extract_aligned_pointer_as_index", self._arguments[at])

    def _find_span(self, at: int) -> list[Value]:
        """The addresses from which and up to which a buffer lies. An empty one may get any."""
        b, parts, base = self._b, self._parts(at), self._base(at)
        reaches = [
            emit.multiply(b, emit.add(b, size, -1), stride)
            for size, stride in zip(parts.sizes, parts.strides, strict=True)
        ]
        size, ends = t.byte_size(t.as_memref(self._arguments[at].type).element), []
        for extreme, past in (("minsi", 0), ("maxsi", 1)):  # A stride may be negative.
            steps = (emit.arith(b, extreme, reach, 0) for reach in reaches)
            end = reduce(lambda x, y: emit.add(b, x, y), steps, emit.add(b, parts.offset, past))
            ends.append(emit.arith(b, "addi", base, emit.multiply(b, end, size)))
        return ends
