"""Loads and stores at a point: one instruction for a vector where that is possible."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter import vectors
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.formulas import Condition
from mlirun.passes.schedule.emitter.spaces import Point
from mlirun.passes.schedule.nests.model import Access
from mlirun.passes.schedule.nests.operands import ALIGNMENT
from mlirun.passes.schedule.nests.sizes import Size, divides, highest, least, lowest


def alignment(code: Code, type: Type) -> int | None:
    """What a vector must be aligned to. The CPU does not care."""
    size = t.as_vector(type).count * t.byte_size(t.scalar_of(type))
    return None if code.is_cpu else min(size & -size, ALIGNMENT)


def starts_aligned(code: Code, access: Access) -> Condition:
    assert access.memref is not None
    start = 0 if access.is_aligned else code.address(access.memref)
    return code.equal((start + access.offset * t.byte_size(access.element)) % ALIGNMENT, 0)


def read(code: Code, buffer: Value, index: Size, width: int = 1) -> Value:
    """From a buffer of one dimension, in which a vector is aligned."""
    if width == 1:
        return code("memref.load", buffer, [code.value(index)])
    type = t.VectorType((width,), t.as_memref(buffer.type).element)
    return code(
        "vector.load", buffer, [code.value(index)], to=type, alignment=alignment(code, type)
    )


def write(code: Code, value: Value, buffer: Value, index: Size) -> None:
    if value.type is t.as_memref(buffer.type).element:
        code.op("memref.store", value, buffer, [code.value(index)])
    else:
        aligned = alignment(code, value.type)
        code.op("vector.store", value, buffer, [code.value(index)], alignment=aligned)


class _Edge(NamedTuple):
    """A guard along a vector: its number in the first lane, and the step from lane to lane."""

    first: Size
    step: Size
    limit: int

    def ends(self, width: int) -> tuple[Size, Size]:
        last = self.first + self.step * (width - 1)
        return (self.first, last) if lowest(self.step) > 0 else (last, self.first)

    def is_never_crossed(self, width: int) -> bool:
        low, high = self.ends(width)
        return lowest(low) >= 0 and highest(high) < self.limit


class Place:
    def __init__(self, code: Code, access: Access, point: Point) -> None:
        self.code, self.access, self.point = code, access, point
        axes = access.axes
        self._axes: frozenset[int] | None = axes  # Whose bounds count.
        self.steps = {x: stride * point.counters.get(x, 0) for x, stride in access.strides.items()}
        self.index = sum(self.steps.values(), access.offset)
        self.stride = 0 if point.axis is None else access.strides.get(point.axis, 0)
        self.width = point.width if point.axis in axes else 1
        self.room = point.room if self.width > 1 else None
        self.type = vectors.of(access.element, self.width)
        guards = [(Place(code, each.number, point), each.limit) for each in access.guards]
        self._fixed = [(x.index, limit) for x, limit in guards if x.stride == 0]
        # The guards that change along the vector, where some of its lanes may be outside.
        self._moving = [
            _Edge(x.index, x.stride, limit)
            for x, limit in guards
            if x.stride != 0 and not _Edge(x.index, x.stride, limit).is_never_crossed(self.width)
        ]

    @property
    def _row(self) -> Value:
        assert self.access.memref is not None
        return self.code.row(self.access.memref)

    @property
    def _exists(self) -> Condition:
        inside = (self.code.within(number, limit) for number, limit in self._fixed)
        return self.code.all([self.point.exists(self.code, self._axes), *inside])

    def _is_plain(self) -> Condition:
        """Whether the whole vector exists, and one instruction can move it."""
        code, access = self.code, self.access
        tests = [self._exists, code.equal(self.stride, 1)]
        tests.append(self.room is None or code.less(self.width - 1, self.room))
        for edge in self._moving:
            low, high = edge.ends(self.width)
            tests += code.less(-1, low), code.less(high, edge.limit)
        if False not in tests and (aligned := alignment(code, self.type)):
            size = t.byte_size(access.element)
            count, start = max(aligned // size, 1), access.offset
            tests.append(access.element is not t.i1)
            for axis, step in self.steps.items():
                stride = access.strides[axis]
                if axis == self.point.axis:
                    tests.append(divides(count, self.point.counters[axis]))
                elif isinstance(step, int):
                    start += step
                elif not divides(count, step):  # The same test for all threads.
                    tests.append(code.equal(stride % count, 0))
            assert access.memref is not None
            address = 0 if access.is_aligned else code.address(access.memref)
            if access in code.aligned:
                address, start = 0, start - access.offset
            tests.append(False not in tests and code.equal((address + start * size) % aligned, 0))
        return code.all(tests)

    def _mask(self) -> Value:
        code, width = self.code, self.width
        lanes = vectors.mask(code, self._exists, width if self.room is None else self.room, width)
        for edge in self._moving:
            lanes = code.pure("arith.andi", lanes, vectors.within(code, *edge, width))
        return lanes

    def number(self) -> Value:
        """What an access without a memref gives."""
        if self.access.guards:
            return self._mask() if self.width > 1 else self.code.flag(self._exists)
        first = self.code.value(self.index)
        if self.width == 1:
            return first
        steps = [self.code.value(self.stride * lane) for lane in range(self.width)]
        offsets = self.code("vector.from_elements", steps, to=self.type)
        return self.code("arith.addi", vectors.spread(self.code, first, self.width), offsets)

    def load(self) -> Value:
        """What does not exist is 0, or else a neighbour that does. Windows share their loads."""
        key = (
            self.access,
            self.index,
            self.stride,
            self.width,
            self.room,
            self._exists,
            *self._moving,
        )
        loaded: Value = self.code.recall(key) or self._load()
        self.code.remember(key, loaded)
        return loaded

    def _load(self) -> Value:
        code = self.code
        if self.width == 1:
            return self._or_zero(self._exists, lambda: read(code, self._row, self.index))
        is_plain = self._is_plain()
        # SPIR-V would take a vector of narrow elements apart to pass it on.
        size = self.width * t.byte_size(self.access.element)
        is_narrow = 8 <= t.bit_width(self.type) < 32 and not size % 4
        in_words = is_narrow and isinstance(is_plain, Value) and code.target.takes_spirv
        passed = vectors.of(t.i32, size // 4, True) if in_words else self.type

        def whole() -> Values:
            return [vectors.cast(code, read(code, self._row, self.index, self.width), passed)]

        def pieces() -> Values:
            with self._apart(is_plain, is_narrow):
                return [vectors.cast(code, self._pieces(), passed)]

        [loaded] = code.when(is_plain, whole, pieces)
        return vectors.cast(code, loaded, self.type)

    @contextmanager
    def _apart(self, is_plain: Condition, is_packed: bool = False) -> Iterator[None]:
        """LLVM would join the pieces, and then use that unaligned access for both branches.

        Under predicates, packing narrow pieces would wait for the other branch's loads.
        """
        is_needed = isinstance(is_plain, Value) and self.code.target.kind == "cuda"
        if is_needed:
            self.code.op("mlirun.keep_apart", branches=is_packed)
        yield
        if is_needed:
            self.code.op("mlirun.keep_apart")

    def _or_zero(self, exists: Condition, make: vectors.Maker) -> Value:
        code = self.code
        return code.when(exists, lambda: [make()], lambda: [vectors.zero(code, self.type)])[0]

    def _pieces(self) -> Value:
        code, room = self.code, self.room
        if (room is not None or self._moving) and self.stride == 1:
            start, zeros = [code.value(self.index)], vectors.zero(code, self.type)
            return code("vector.maskedload", self._row, start, self._mask(), zeros)
        if code.is_cpu and self.stride == 2 and t.bit_width(self.type) >= 32:
            return self._every_other()
        if self._moving:
            places = (Place(code, self.access, self.point.lane(x)) for x in range(self.width))
            return code("vector.from_elements", [each.load() for each in places], to=self.type)

        def gather() -> Value:
            lanes = (x if room is None or not x else least(x, room - 1) for x in range(self.width))
            elements = [read(code, self._row, self.index + self.stride * x) for x in lanes]
            return code("vector.from_elements", elements, to=self.type)

        has_one = room is None or code.less(0, room)
        return self._or_zero(code.all([self._exists, has_one]), gather)

    def _every_other(self) -> Value:
        """A masked load of twice the width, which touches nothing in between."""
        code, width, lanes = self.code, self.width, self._mask()
        gaps = [each for lane in range(width) for each in (lane, width)]
        mask = code("vector.shuffle", lanes, vectors.zero(code, lanes.type), mask=tuple(gaps),
                    to=vectors.of(t.i1, 2 * width))  # fmt: skip
        zeros = vectors.zero(code, vectors.of(self.access.element, 2 * width))
        both = code("vector.maskedload", self._row, [code.value(self.index)], mask, zeros)
        return vectors.picked(code, range(0, 2 * width, 2), both)

    def store(self, value: Value) -> None:
        code, self._axes = self.code, None
        if self.width == 1:
            code.when(self._exists, lambda: write(code, value, self._row, self.index))
            return
        value, is_plain = vectors.spread(code, value, self.width), self._is_plain()

        def pieces() -> None:
            with self._apart(is_plain):
                if self.room is not None and self.stride == 1:
                    start = [code.value(self.index)]
                    code.op("vector.maskedstore", self._row, start, self._mask(), value)
                else:
                    code.when(self._exists, scatter)

        def scatter() -> None:
            for lane in range(self.width):
                element, index = (
                    vectors.picked(code, [lane], value),
                    self.index + self.stride * lane,
                )
                exists = self.room is None or code.less(lane, self.room)
                code.when(exists, partial(write, code, element, self._row, index))

        code.when(is_plain, lambda: write(code, value, self._row, self.index), pieces)
