"""The device's copies of host memory. `native/regions.ll` keeps them in step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mlirun.runtime.native import abi
from mlirun.runtime.native.regions import EVERYTHING, Regions
from mlirun.runtime.session.allocations import ALL_STATES, Allocations
from mlirun.runtime.session.caller import Caller
from mlirun.runtime.session.written import Rows, Written
from mlirun.support.errors import RunError

_ALIGNMENT = 256
_KEPT_ALIGNMENT = 16  # Of a view's first element, if it has that. Also in `native/regions.ll`.
_FETCH_BYTES = 1 << 15  # About as quick to copy as one element. Also in `native/regions.ll`.


class _Room(NamedTuple):
    """An allocation whose first byte stands for the host's address `low`."""

    address: int
    shift: int  # From the host's addresses to those that kernels use.
    low: int
    high: int
    first_size: int  # Of the mirror from which it has grown.


class Mirrors:
    def __init__(self, caller: Caller, regions: Regions, allocations: Allocations) -> None:
        self._caller, self._regions, self._allocations = caller, regions, allocations
        self.written = Written(caller)
        self.has_evicted = False  # Then the host may hold what only kernels have written.
        self._rooms: dict[int, _Room] = {}  # By the start of their regions.
        self._fetched: dict[int, int] = {}  # Likewise: the bytes that `fetch` could have copied.

    def add(self, start: int, end: int, base: int, first: int, is_blank: bool) -> None:
        """Give a range of host memory one copy on the device, which absorbs those it overlaps.

        It is for a view with the aligned pointer `base`, whose first element is at `first`.
        """
        others = self._regions.overlapping(start, end)
        if any(region.start not in self._rooms for region in others):
            raise RunError("a memref that is passed to this kernel reaches outside its allocation")
        if not others:
            # A memref's base is aligned fully, for speed, unless that misaligns its first element.
            aligned = first if base % _KEPT_ALIGNMENT and not first % _KEPT_ALIGNMENT else base
            room = self._new_room(start, end, base, aligned, end - start)
            is_there = is_blank and not self.has_evicted
            self._enter(start, end, room, abi.ON_DEVICE * is_there)
            return
        start, end = min(start, others[0].start), max(end, others[-1].end)
        if any(region.state for region in others):
            try:
                room = self._room_for(start, end, base, others)
            except RunError:  # The old and the new do not fit side by side.
                self.evict(start, end)
            else:
                self._gather(start, end, room, others)
                return
        self.drop(start, end)
        self._enter(start, end, self._new_room(start, end, base, 0, end - start), 0)

    def _new_room(self, start: int, end: int, base: int, aligned: int, first_size: int) -> _Room:
        """`aligned` is an address of the host that becomes an aligned one."""
        low = min(start, base) if self._caller.device.checks_pointers else start
        low -= (low - aligned) % _ALIGNMENT
        address, shift = self._allocations.allocate(self._caller, end - low)
        return _Room(address, address + shift - low, low, end, first_size)

    def _room_for(self, start: int, end: int, base: int, others: list[abi.Region]) -> _Room:
        """One that keeps the host's alignment, and has as much to spare as it has grown by."""
        low = min(start, base) if self._caller.device.checks_pointers else start
        rooms = [self._rooms[region.start] for region in others]
        for room in rooms:
            if room.low <= low and end <= room.high and not room.shift % _ALIGNMENT:
                return room
        first_size = max(room.first_size for room in rooms)
        spare = end - start - first_size
        start, end = start - spare * (start < others[0].start), end + spare * (end > others[-1].end)
        return self._new_room(start, end, base, 0, first_size)

    def _gather(self, start: int, end: int, room: _Room, others: list[abi.Region]) -> None:
        """Fill the room with what the device has of the range, and else with the host's."""
        offset, filled = room.address - room.low, start
        for region in (*(x for x in others if x.state), abi.Region(start=end, end=end)):
            if filled < region.start:
                self._caller.claim(filled, region.start, writes=False)
                self._caller.queue_copy(filled + offset, filled, region.start - filled)
            if region.mirror and region.mirror != region.start + offset:
                self._caller.queue_copy(
                    region.start + offset, region.mirror, region.end - region.start
                )
            filled = region.end
        self.written.merge(start, others)
        for region in others:
            self._regions.remove(region)
        old = [self._rooms.pop(region.start) for region in others]
        self._enter(start, end, room, max(region.state for region in others))
        for each in old:
            if each is not room:
                self._allocations.free(self._caller, each.address)

    def _enter(self, start: int, end: int, room: _Room, state: int) -> None:
        self._rooms[start] = room
        mirror = room.address + start - room.low
        self._regions.add(
            abi.Region(mirror, start, end, room.shift, state, ALL_STATES, gaps=abi.GAPS_DOWN)
        )

    def borrow(self, start: int, end: int, on_device: int, written: Iterable[Rows]) -> None:
        """Let host memory stand for a caller's device memory, which is copied only if touched."""
        self.written.add(start, written)
        shift = on_device - start
        self._regions.add(
            abi.Region(on_device, start, end, shift, ALL_STATES, ALL_STATES, gaps=abi.GAPS_UP)
        )

    def give_back(self, start: int, end: int) -> None:
        """End a loan, with whatever the host wrote."""
        for region in self._regions.overlapping(start, end):
            if not region.state & abi.ON_DEVICE:
                self.written.upload(region)
        self._caller.wait()
        self.drop(start, end)

    def fetch(self, start: int, end: int) -> None:
        """Let the host read an element of a large mirror, until all of it would be cheaper."""
        [region] = self._regions.overlapping(start, end)
        fetched = self._fetched[region.start] = self._fetched.get(region.start, 0) + _FETCH_BYTES
        if fetched < region.end - region.start:
            self._caller.copy(start, region.mirror + start - region.start, end - start)
        else:
            del self._fetched[region.start]
            self._caller.claim(start, end, writes=False)

    def copy_out(self, target: int, start: int, end: int) -> None:
        """Copy a range of the host's to memory of either side, each part from where it is."""
        at, shift = start, target - start
        for region in self._regions.overlapping(start, end):
            if region.mirror and region.state & abi.HOST_IS_STALE:
                first, last = max(region.start, start), min(region.end, end)
                self._caller.queue_copy(at + shift, at, first - at)
                self._caller.queue_copy(
                    first + shift, region.mirror + first - region.start, last - first
                )
                at = last
        self._caller.copy(at + shift, at, end - at)

    def copy_views(self, start: int) -> None:
        [region] = self._regions.overlapping(start, start + 1)
        (self.written.upload if region.gaps == abi.GAPS_UP else self.written.download)(region)

    def evict(self, start: int = EVERYTHING[0], end: int = EVERYTHING[1]) -> None:
        """Bring mirrored memory back to the host, and drop its mirrors."""
        self.has_evicted = True
        for region in self._regions.overlapping(start, end):
            if region.gaps != abi.GAPS_UP:
                self._caller.claim(region.start, region.end)
                self.drop(region.start, region.end)

    def drop(self, start: int = EVERYTHING[0], end: int = EVERYTHING[1]) -> None:
        for region in self._regions.overlapping(start, end):
            if region.mirror:
                self._caller.wait()
                self._regions.remove(region)
                self.written.drop(region.start)
                self._fetched.pop(region.start, None)
                if room := self._rooms.pop(region.start, None):
                    self._allocations.free(self._caller, room.address)
