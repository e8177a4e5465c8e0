"""Copying only the elements of some views, since others may be using the memory between them."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from itertools import product
from math import gcd
from typing import NamedTuple

from mlirun.runtime.native import abi, bridge
from mlirun.runtime.native.memrefs import MemRef
from mlirun.runtime.session.caller import Caller


class Rows(NamedTuple):
    """`width` bytes at `start`, and again at each sum of multiples of the distances."""

    start: int
    width: int
    repeats: tuple[tuple[int, int], ...] = ()  # Counts and distances, the shortest first.

    @staticmethod
    def of(memref: MemRef, element_size: int) -> Rows:
        width, repeats = memref.rows(element_size)
        return Rows(memref.bounds(element_size)[0], width, tuple(repeats))


class Written:
    """The views that may have changed in each region, which is known by its start."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._rows: dict[int, set[Rows]] = {}
        self._table: ctypes.Array[ctypes.c_int64] | None = None

    def note(self, region: abi.Region, view: abi.View, slot: int) -> bool:
        """Says whether the view fills the region. `native/regions.ll` describes the table."""
        memref = MemRef.at(view.descriptor, view.rank)
        rows = Rows.of(memref, view.element_size)
        if rows == (region.start, region.end - region.start, ()):
            return True
        self.add(region.start, [rows] if memref.element_count else [])
        words = [view.element_size, view.rank, *memref[:2], *memref.sizes, *memref.strides]
        if len(words) <= abi.WRITTEN_WORDS:
            self._table = (
                self._table or (ctypes.c_int64 * (abi.WRITTEN_SLOTS * abi.WRITTEN_WORDS))()
            )
            self._table[slot * abi.WRITTEN_WORDS : slot * abi.WRITTEN_WORDS + len(words)] = words
            self._caller.state.written = ctypes.addressof(self._table)
        return False

    def add(self, start: int, rows: Iterable[Rows]) -> None:
        self._rows.setdefault(start, set()).update(rows)

    def merge(self, start: int, regions: list[abi.Region]) -> None:
        """The regions become one. The largest set stays, so that many merges take linear time."""
        sets = [self._rows.pop(region.start, set()) for region in regions]
        self._rows[start] = largest = max(sets, key=len)
        largest.update(*(each for each in sets if each is not largest))
        largest.update(Rows(x.start, x.end - x.start) for x in regions if not x.gaps)

    def drop(self, start: int) -> None:
        if self._rows.pop(start, None):
            self._caller.state.written = self._table = None

    def download(self, region: abi.Region) -> None:
        size = region.end - region.start
        fetched = (ctypes.c_char * size)()
        self._caller.copy(ctypes.addressof(fetched), region.mirror, size)
        shift = ctypes.addressof(fetched) - region.start
        for start, width, repeats in self._rows.get(region.start, ()):
            counts, distances = zip(*repeats[::-1], (1, 0), strict=True)
            # As memrefs whose elements are rows. Their strides count in the largest common unit.
            unit = gcd(width, *distances)
            extents = *counts[:-1], width // unit, *(x // unit for x in distances[:-1]), 1
            ends = [
                (ctypes.c_int64 * (3 + len(extents)))(0, at, 0, *extents)
                for at in (start + shift, start)
            ]
            parts = (ctypes.c_int64 * 5)(
                unit, *(x for end in ends for x in (len(counts), ctypes.addressof(end)))
            )
            self._caller.run(bridge.library()["mlirunCopyMemref"], ctypes.addressof(parts))

    def upload(self, region: abi.Region) -> None:
        caller = self._caller
        caller.state.is_busy = 1
        for start, width, repeats in self._rows.get(region.start, ()):
            (count, pitch), *outer = repeats or [(1, width)]
            for steps in product(*(range(0, n * distance, distance) for n, distance in outer)):
                source = start + sum(steps)
                target = region.mirror + source - region.start
                caller.device.upload_rows(
                    target, source, width, count, pitch, caller.state.main_stream
                )
