"""A session's memory on its device: allocations, registered host memory, and mirrors."""

from __future__ import annotations

from mlirun.runtime.devices.base import Device
from mlirun.runtime.native import abi
from mlirun.runtime.native.regions import EVERYTHING, Regions
from mlirun.runtime.session.caller import Caller
from mlirun.runtime.session.extents import Extent, Extents
from mlirun.support.errors import RunError

_ALIGNMENT = 256
_ALL_STATES = abi.ON_DEVICE | abi.HOST_IS_STALE


class Memory:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self.regions = Regions(caller.state)
        self.extents = Extents(caller.state)
        self._has_evicted = False  # Then the host may hold what only kernels have written.
        self._allocations: dict[int, Device] = {}
        self._registered: dict[int, Device] = {}
        self._mirrors: dict[int, int] = {}  # The allocation behind each, by its start on the host.
        self._borrowed: set[int] = set()

    def allocate(self, size: int, is_shared: bool) -> int:
        if size < 0:
            raise RunError(f"cannot allocate {size} bytes: a size is negative or too large")
        if size == 0:
            return 0
        device = self._caller.device
        start, shift = device.allocate(size, is_shared)
        self._allocations[start] = device
        tracked = _ALL_STATES if is_shared else 0
        self.regions.add(abi.Region(start=start, end=start + size, shift=shift, tracked=tracked))
        return start

    def free(self, start: int) -> None:
        if start:
            if start not in self._allocations:
                raise RunError("this memory is not from 'gpu.alloc', or has been freed already")
            self._forget(start)
            self._allocations.pop(start).free(start)

    def register(self, start: int, end: int) -> None:
        if not self._caller.device.maps_host_memory:
            return
        self.evict(start, end)
        if start < end and not self.regions.overlapping(start, end):
            if not self._caller.device.register(start, end - start):
                return
            self._registered[start] = self._caller.device
            shift = self._caller.device.alias(start) - start
            self.regions.add(abi.Region(start=start, end=end, shift=shift, tracked=_ALL_STATES))
        elif start < end and not self._is_inside_one(start, end):
            raise RunError("this memory partly overlaps memory that is registered already")

    def unregister(self, start: int) -> None:
        if start in self._registered:
            self._forget(start)
            self._registered.pop(start).unregister(start)

    def _is_inside_one(self, start: int, end: int) -> bool:
        return any(x.start <= start and end <= x.end for x in self.regions.overlapping(start, end))

    def _forget(self, start: int) -> None:
        self._caller.wait()
        for region in self.regions.overlapping(start, start + 1):
            self.regions.remove(region)

    def extent_at(self, base: int) -> Extent | None:
        """That of the allocation into which an aligned pointer points, if it is known."""
        for region in self.regions.overlapping(base, base + 1):
            if not region.mirror:
                return region.start, region.end
        return self.extents.find(base)

    def mirror(self, start: int, end: int, base: int, is_blank: bool) -> None:
        """Give a range of host memory one copy on the device, which absorbs those it overlaps."""
        others = self.regions.overlapping(start, end)
        if any(not region.mirror or region.start in self._borrowed for region in others):
            raise RunError("a memref that is passed to this kernel reaches outside its allocation")
        if others:
            start, end = min(start, others[0].start), max(end, others[-1].end)
            self._bring_back(start, end)
        # A memref's base is aligned fully, for speed. Several may have different bases, and then
        # whatever is aligned on the host is aligned just as well on the device.
        lead = (start - (0 if others else base)) % _ALIGNMENT
        if self._caller.device.checks_pointers and start - base > lead:
            lead += _ALIGNMENT * -((lead - start + base) // _ALIGNMENT)
        address, shift = self._caller.device.allocate(lead + end - start, is_shared=False)
        self._mirrors[start] = address
        self.regions.add(
            abi.Region(
                mirror=address + lead,
                start=start,
                end=end,
                shift=address + lead + shift - start,
                state=abi.ON_DEVICE if is_blank and not (others or self._has_evicted) else 0,
                tracked=_ALL_STATES,
            )
        )

    def borrow(self, start: int, end: int, on_device: int) -> None:
        """Let host memory stand for a caller's device memory, which is copied only if touched."""
        self._borrowed.add(start)
        shift = on_device - start
        self.regions.add(abi.Region(on_device, start, end, shift, _ALL_STATES, _ALL_STATES))

    def give_back(self, start: int, end: int) -> None:
        """End a loan, with whatever the host wrote."""
        for region in self.regions.overlapping(start, end):
            if not region.state & abi.ON_DEVICE:
                self._caller.copy(region.mirror, start, end - start)
        self.drop_mirrors(start, end)

    def owns(self, start: int) -> bool:
        return start in self._allocations

    def is_on_device(self, address: int) -> bool:
        """Whether the device allocated an address. This is slow, and meant for profiling."""
        return any(
            region.mirror <= address < region.mirror + region.end - region.start
            if region.mirror
            else region.start <= address < region.end and region.start in self._allocations
            for region in self.regions.overlapping(*EVERYTHING)
        )

    def evict(self, start: int = EVERYTHING[0], end: int = EVERYTHING[1]) -> None:
        """Bring mirrored memory back to the host, and drop its mirrors."""
        self._has_evicted = True
        self._bring_back(start, end)

    def end_call(self) -> None:
        """No buffer that the compiler takes for blank outlasts a call."""
        self._has_evicted = False
        self.extents.drop_those_of_caller()

    def _bring_back(self, start: int, end: int) -> None:
        for region in self.regions.overlapping(start, end):
            if region.start not in self._borrowed:
                self._caller.claim(region.start, region.end)
                self.drop_mirrors(region.start, region.end)

    def drop_mirrors(self, start: int = EVERYTHING[0], end: int = EVERYTHING[1]) -> None:
        for region in self.regions.overlapping(start, end):
            if region.mirror:
                self._caller.wait()
                self.regions.remove(region)
                if region.start in self._borrowed:
                    self._borrowed.remove(region.start)
                else:
                    self._caller.device.free(self._mirrors.pop(region.start))

    def release(self, start: int, end: int) -> None:
        """The host is about to free this range."""
        self.extents.drop(start, end)
        self.drop_mirrors(start, end)
        for region in self.regions.overlapping(start, end):
            self.unregister(region.start)

    def close(self) -> None:
        self.release(*EVERYTHING)
        for start in list(self._allocations):
            self.free(start)
        self._caller.device.trim()
