"""The host's check that a launch suits a variant."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from mlirun.analysis.bounds import Product, Quantity
from mlirun.builders import emit
from mlirun.builders.emit import Size, product
from mlirun.builders.memrefs import metadata
from mlirun.builders.spans import are_apart, span_of
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes.variants.buffers import ALIGNMENT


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
        self._b = Builder.before(call)
        self._sizes, self._arguments = {"grid": grid, "block": block}, arguments
        self._parts = cache(lambda at: metadata(self._b, call, arguments[at]))
        self._span = cache(lambda at: span_of(self._b, call, arguments[at]))

    def conditions(self, assumed: Assumptions) -> Iterator[Value]:
        b = self._b
        for key, most in assumed.limits.items():
            yield emit.compare(b, "ule", product(b, list(map(self._quantity, key))), most)
        for at in assumed.aligned:
            base = b("memref.extract_aligned_pointer_as_index", self._arguments[at])
            yield emit.compare(b, "eq", emit.arith(b, "andi", base, ALIGNMENT - 1), 0)
        for pair in assumed.apart:
            yield are_apart(b, *map(self._span, pair))

    def _quantity(self, quantity: Quantity) -> Size:
        kind, at, extent = quantity
        if kind == "extent":
            parts = self._parts(at)
            return (parts.offset, *parts.sizes, *parts.strides)[extent]
        if kind == "scalar":
            return emit.resize(self._b, self._arguments[at], t.index, signed=True)
        return self._sizes[kind][at]
