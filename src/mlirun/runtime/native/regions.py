"""The sorted table of memory that kernels can be given. `native/regions.ll` searches it."""

from __future__ import annotations

import ctypes
from bisect import bisect_left, bisect_right

from mlirun.runtime.native import abi

EVERYTHING = 0, 2**63 - 1

_SIZE = ctypes.sizeof(abi.Region)


class Regions:
    """No call comes between the steps of a change, so no signal's handler can cut one short."""

    def __init__(self, state: abi.State) -> None:
        self._state = state
        self._table = memoryview(b"")
        self._starts: list[int] = []
        self._ends: list[int] = []
        self.add(abi.Region(start=EVERYTHING[1], end=EVERYTHING[1]))  # Ends every search.

    def overlapping(self, start: int, end: int) -> list[abi.Region]:
        """Copies, which stay valid while the table changes."""
        places = range(bisect_right(self._ends, start), bisect_left(self._starts, end))
        return [abi.Region.from_buffer_copy(self._table, at * _SIZE) for at in places]

    def add(self, region: abi.Region) -> None:
        count, at, data = len(self._starts), bisect_left(self._starts, region.start), bytes(region)
        start, end = at * _SIZE, count * _SIZE
        if end == len(self._table):
            larger = (abi.Region * (2 * count + 16))()
            table = memoryview(larger).cast("B")
            table[:end] = self._table
            self._state.regions, self._table = ctypes.addressof(larger), table
        self._table[start + _SIZE : end + _SIZE] = self._table[start:end]
        self._table[start : start + _SIZE] = data
        self._starts[at:at], self._ends[at:at] = [region.start], [region.end]
        self._state.region_count = count

    def remove(self, region: abi.Region) -> None:
        at, end = bisect_left(self._starts, region.start), len(self._starts) * _SIZE
        self._table[at * _SIZE : end - _SIZE] = self._table[(at + 1) * _SIZE : end]
        del self._starts[at], self._ends[at]
        self._state.region_count -= 1
