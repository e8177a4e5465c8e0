"""Where allocations of the host begin and end, for kernels that reach past the view they get."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import TypeAlias

from mlirun.runtime.native import abi

Extent: TypeAlias = tuple[int, int]


class Extents:
    def __init__(self, state: abi.State) -> None:
        self._state = state
        self._own: list[Extent] = []  # Sorted, and apart.
        self._of_caller: dict[int, Extent] = {}  # By their aligned pointers. They may overlap.

    def add(self, base: int, end: int) -> None:
        end = max(end, base)
        self.drop(base, max(end, base + 1))
        self._own.insert(bisect_left(self._own, (base, 0)), (base, end))
        self._state.extent_count = len(self._own)

    def add_of_caller(self, base: int, start: int, end: int) -> None:
        known = self._of_caller.get(base)
        self._of_caller[base] = _hull([(start, end), known or (0, 0)])

    def find(self, base: int) -> Extent | None:
        """That of the allocation into which an aligned pointer points."""
        at = bisect_right(self._own, base, key=lambda extent: extent[0]) - 1
        if at >= 0 and (base < self._own[at][1] or base == self._own[at][0]):
            return self._own[at]
        arrays = [x for own, x in self._of_caller.items() if own == base or x[0] <= base < x[1]]
        return _hull(arrays) if arrays else None

    def drop(self, start: int, end: int) -> None:
        first = bisect_right(self._own, start, key=lambda extent: max(extent[1], extent[0] + 1))
        del self._own[first : bisect_left(self._own, (end, 0))]
        self._state.extent_count = len(self._own)

    def drop_those_of_caller(self) -> None:
        self._of_caller.clear()


def _hull(extents: list[Extent]) -> Extent:
    filled = [each for each in extents if each[0] < each[1]] or [(0, 0)]
    return min(start for start, _ in filled), max(end for _, end in filled)
