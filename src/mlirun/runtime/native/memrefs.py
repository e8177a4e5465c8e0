"""Reading the descriptors that programs pass."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import product
from math import prod
from operator import mul
from typing import NamedTuple

from mlirun.runtime.native import bridge


class MemRef(NamedTuple):
    aligned: int
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def at(descriptor: int, rank: int) -> MemRef:
        layout = struct.Struct(f"PPq{2 * rank}q")
        _, aligned, offset, *extents = layout.unpack(bridge.memory(descriptor, layout.size))
        return MemRef(aligned, offset, tuple(extents[:rank]), tuple(extents[rank:]))

    @staticmethod
    def unranked_at(address: int) -> MemRef:
        rank, descriptor = struct.unpack("qP", bridge.memory(address, 16))
        return MemRef.at(descriptor, rank)

    @property
    def element_count(self) -> int:
        return prod(self.sizes)

    def bounds(self, element_size: int) -> tuple[int, int]:
        """The lowest address of any element, and the one past the highest."""
        if not self.element_count:
            return 0, 0
        reaches = [
            (size - 1) * stride for size, stride in zip(self.sizes, self.strides, strict=True)
        ]
        low = self.offset + sum(min(each, 0) for each in reaches)
        high = self.offset + sum(max(each, 0) for each in reaches)
        return self.aligned + low * element_size, self.aligned + (high + 1) * element_size

    def rows(self, element_size: int) -> tuple[int, list[tuple[int, int]]]:
        """The bytes that lie together, and the count and distance of each of their repeats."""
        pairs = zip(self.sizes, self.strides, strict=True)
        steps = sorted((abs(stride) * element_size, n) for n, stride in pairs if n > 1 and stride)
        width = element_size
        while steps and steps[0][0] <= width:
            distance, count = steps.pop(0)
            width += distance * (count - 1)
        return width, [(count, distance) for distance, count in steps]

    def positions(self) -> Iterator[int]:
        """Each element's distance from `aligned`, in elements, in row-major order."""
        for indices in product(*map(range, self.sizes)):
            yield self.offset + sum(map(mul, indices, self.strides))

    def elements(self, size: int) -> Iterator[memoryview]:
        start, end = self.bounds(size)
        whole = bridge.memory(start, end - start)
        for position in self.positions():
            at = self.aligned + position * size - start
            yield whole[at : at + size]
