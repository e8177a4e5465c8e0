"""The memory that one call's kernels can be given, and what becomes of it when the call ends."""

from __future__ import annotations

import ctypes

from mlirun.runtime.native import abi, bridge
from mlirun.runtime.native.regions import EVERYTHING, Regions
from mlirun.runtime.session.allocations import ALL_STATES, Allocations
from mlirun.runtime.session.arena import Arena
from mlirun.runtime.session.caller import Caller
from mlirun.runtime.session.extents import Extent, Extents
from mlirun.runtime.session.mirrors import Mirrors
from mlirun.support.errors import RunError


class Memory:
    def __init__(self, caller: Caller, allocations: Allocations) -> None:
        self._caller, self._allocations = caller, allocations
        self.regions = Regions(caller.state)
        self.extents = Extents(caller.state)
        self.arena = Arena(caller, allocations)
        self.mirrors = Mirrors(caller, self.regions, allocations)

    def allocate(self, size: int, is_shared: bool, stream: int) -> int:
        if size < 0:
            raise RunError("cannot allocate this memref: a size is negative or too large")
        start, shift = self._allocations.allocate(self._caller, size, is_shared, stream)
        self._add(
            abi.Region(start=start, end=start + size, shift=shift, tracked=ALL_STATES * is_shared)
        )
        return start

    def upload_constant(self, address: int, size: int) -> int:
        """A copy that lasts as long as the program. Gives the address by which kernels know it."""
        start, shift = self._allocations.allocate(self._caller, size)
        self._caller.copy(start, address, size if address else 0)
        return start + shift

    def _add(self, region: abi.Region) -> None:
        self._remove(region.start, region.end)  # Another thread may have freed what was here.
        self._allocations.regions[region.start] = region
        self.regions.add(region)

    def _remove(self, start: int, end: int) -> None:
        for region in self.regions.overlapping(start, end):
            if not region.mirror:
                self.regions.remove(region)

    def free(self, start: int) -> None:
        if start:
            if start in self._allocations.registered or not self._allocations.forget(start):
                raise RunError("this memory is not from 'gpu.alloc', or has been freed already")
            self._remove(start, start + 1)
            self._allocations.free(self._caller, start)

    def register(self, start: int, end: int) -> None:
        device = self._caller.device
        if not device.maps_host_memory:
            return
        self.mirrors.evict(start, end)
        others = self.regions.overlapping(start, end)
        if start < end and not others:
            if device.register(start, end - start):
                self._allocations.registered[start] = device
                shift = device.alias(start) - start
                self._add(abi.Region(start=start, end=end, shift=shift, tracked=ALL_STATES))
        elif start < end and not any(x.start <= start and end <= x.end for x in others):
            raise RunError("this memory partly overlaps memory that is registered already")

    def unregister(self, start: int) -> None:
        if start in self._allocations.registered:
            self._caller.wait()
            self._allocations.forget(start)
            self._remove(start, start + 1)
            self._allocations.registered.pop(start).unregister(start)

    def adopt_lasting(self) -> None:
        """Learn of what earlier calls have left."""
        for start in list(self._allocations.lasting):
            if region := self._allocations.regions.get(start):
                self._adopt(region)

    def _adopt(self, region: abi.Region) -> bool:
        is_new = not self.regions.overlapping(region.start, region.end)
        if is_new:
            self.regions.add(region)
        return is_new

    def cover(self, start: int, end: int, base: int, first: int, is_blank: bool) -> None:
        """Give a range a region: a mirror, unless a call that is still running has allocated it."""
        region = self._allocations.regions.get(base)
        if not (region and region.start <= start and end <= region.end and self._adopt(region)):
            self.mirrors.add(start, end, base, first, is_blank)

    def extent_at(self, base: int) -> Extent | None:
        """That of the allocation into which an aligned pointer points, if it is known."""
        for region in self.regions.overlapping(base, base + 1):
            if not region.mirror:
                return region.start, region.end
        return self.extents.find(base)

    def owns(self, start: int) -> bool:
        return start in self._allocations.regions and start not in self._allocations.registered

    def is_on_device(self, address: int) -> bool:
        """Whether the device allocated an address. This is slow, and meant for profiling."""
        return self._allocations.holds(address) or any(
            region.mirror and region.mirror <= address < region.mirror + region.end - region.start
            for region in self.regions.overlapping(*EVERYTHING)
        )

    def release(self, start: int, end: int) -> None:
        """The host is about to free this range."""
        self.extents.drop(start, end)
        self.mirrors.drop(start, end)
        for region in self.regions.overlapping(start, end):
            self.unregister(region.start)

    def owned(self) -> list[int]:
        """The allocations that no later call can reach, as `native/owned.ll` lists them."""
        state = self._caller.state
        return (
            list(bridge.memory(state.owned, 8 * state.owned_count).cast("Q")) if state.owned else []
        )

    def free_buffer(self, allocated: int) -> None:
        """One from the heap, or from `gpu.alloc`."""
        self._caller.run(bridge.library()["mlirunDisown"], allocated)
        if self.owns(allocated):
            self.free(allocated)
        else:
            self._caller.run(bridge.library()["mlirunReleaseHeap"], allocated)
            bridge.libc.free(ctypes.c_void_p(allocated))

    def free_owned(self) -> None:
        self.arena.clear()
        owned, self._caller.state.owned_count = self.owned(), 0
        for entry in owned:
            if not entry & 1 or self.owns(entry - 1):
                self.free_buffer(entry & ~1)

    def end_call(self) -> None:
        """Leave the rest to the program. No buffer that is taken for blank outlasts a call."""
        self.mirrors.has_evicted = False
        self.extents.drop_those_of_caller()
        for region in (
            self.regions.overlapping(*EVERYTHING) if self._caller.state.region_count else ()
        ):
            if not region.mirror:
                self.regions.remove(region)
                if region.start in self._allocations.regions:
                    self._allocations.lasting.add(region.start)

    def close(self) -> None:
        self.free_owned()
        self.mirrors.drop()
        self.arena.close()
        owned, self._caller.state.owned = self._caller.state.owned, None
        bridge.libc.free(ctypes.c_void_p(owned))
