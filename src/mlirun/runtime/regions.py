"""The sorted table of memory that kernels can be given. `native/regions.ll` searches it."""

from __future__ import annotations

import ctypes
from bisect import bisect_left, bisect_right

from mlirun.runtime import abi

EVERYTHING = 0, 2**63 - 1

_SIZE = ctypes.sizeof(abi.Region)


class Regions:
    def __init__(self, state: abi.State) -> None:
        self._state = state
        self._table = (abi.Region * 0)()
        self._starts: list[int] = []
        self._ends: list[int] = []
        self.add(abi.Region(start=EVERYTHING[1], end=EVERYTHING[1]))  # Ends every search.

    def overlapping(self, start: int, end: int) -> list[abi.Region]:
        """Copies, which stay valid while the table changes."""
        places = range(bisect_right(self._ends, start), bisect_left(self._starts, end))
        return [abi.Region.from_buffer_copy(self._table[at]) for at in places]

    def add(self, region: abi.Region) -> None:
        count = len(self._starts)
        if count == len(self._table):
            larger = (abi.Region * (2 * count + 16))()
            ctypes.memmove(larger, self._table, count * _SIZE)
            self._table = larger
            self._state.regions = ctypes.addressof(larger)
        at = bisect_left(self._starts, region.start)
        self._move_tail(at, at + 1)
        self._table[at] = region
        self._starts.insert(at, region.start)
        self._ends.insert(at, region.end)
        self._state.region_count = count

    def remove(self, region: abi.Region) -> None:
        at = bisect_left(self._starts, region.start)
        self._move_tail(at + 1, at)
        del self._starts[at], self._ends[at]
        self._state.region_count -= 1

    def _move_tail(self, source: int, target: int) -> None:
        base = ctypes.addressof(self._table)
        size = (len(self._starts) - source) * _SIZE
        ctypes.memmove(base + target * _SIZE, base + source * _SIZE, size)
