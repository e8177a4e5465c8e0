"""A program's memory on its devices. Any of its threads may use it, and free it."""

from __future__ import annotations

from mlirun.runtime.devices.base import Allocation, Device
from mlirun.runtime.native import abi
from mlirun.runtime.session.caller import Caller

ALL_STATES = abi.ON_DEVICE | abi.HOST_IS_STALE


class Allocations:
    def __init__(self, changes_device: bool) -> None:
        self._changes_device = changes_device  # One card could not reach another's ordered memory.
        self._sources: dict[int, tuple[Device, bool, int]] = {}  # Whether it is ordered; its size.
        # What `gpu.alloc` gave and what is registered, by start; and which have outlasted a call.
        self.regions: dict[int, abi.Region] = {}
        self.registered: dict[int, Device] = {}
        self.lasting: set[int] = set()

    def allocate(
        self, caller: Caller, size: int, is_shared: bool = False, stream: int = 0
    ) -> Allocation:
        device = caller.device
        is_ordered = device.has_ordered_memory and not (is_shared or self._changes_device)
        if is_ordered:
            allocation = device.allocate_on(stream or caller.state.main_stream, size)
        else:
            allocation = device.allocate(size, is_shared)
        self._sources[allocation.address] = device, is_ordered, size
        return allocation

    def free(self, caller: Caller, address: int) -> None:
        """Behind all that the caller has queued, on whichever of its streams."""
        device, is_ordered, _ = self._sources[address]
        if is_ordered:
            del self._sources[address]
            device.free_on(caller.state.main_stream, address)
        else:
            caller.wait()
            del self._sources[address]
            device.free(address)

    def holds(self, address: int) -> bool:
        return any(0 <= address - start < x[2] for start, x in list(self._sources.items()))

    def forget(self, start: int) -> abi.Region | None:
        self.lasting.discard(start)
        return self.regions.pop(start, None)

    def close(self) -> None:
        """It uses no stream, since any may be gone, or being captured."""
        while self.registered:
            start, device = self.registered.popitem()
            device.unregister(start)
        while self._sources:
            address, (device, *_) = self._sources.popitem()
            device.free(address)
