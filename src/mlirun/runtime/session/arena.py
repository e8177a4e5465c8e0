"""The memory for a thread's temporaries, which outlasts each call. `native/arena.ll` deals it out.

What does not fit is allocated by itself. Once no temporary is left, the arena grows to hold them
all, so the next such call allocates nothing.
"""

from __future__ import annotations

import ctypes
from contextlib import suppress

from mlirun.runtime.native import abi, bridge
from mlirun.runtime.session.allocations import Allocations
from mlirun.runtime.session.caller import Caller
from mlirun.support.errors import RunError

_MOST_SPILLS = 1000  # A loop that has had so many gets a larger arena at once.


class Arena:
    def __init__(self, caller: Caller, allocations: Allocations) -> None:
        self._caller, self._allocations = caller, allocations
        self.record = abi.Arena()
        self._blocks: list[int] = []  # The last is in use. Earlier ones may still hold temporaries.
        self._spilt: dict[int, int] = {}  # By the address that kernels use.
        self._spills = 0
        caller.state.arena = ctypes.addressof(self.record)

    def spill(self, size: int, end: int) -> int:
        """Memory for a temporary that would reach to `end`."""
        if size < 0:
            raise RunError("cannot allocate this memref: a size is negative or too large")
        address, shift = self._allocations.allocate(self._caller, size)
        self._spilt[address + shift] = address
        if self.record.usable >= 0:
            self.record.high, self._spills = max(self.record.high, end), self._spills + 1
            if self._spills == _MOST_SPILLS:
                self._grow()
        return address + shift

    def end_spill(self, address: int | None) -> None:
        if address is not None:
            self._allocations.free(self._caller, self._spilt.pop(address))
        if self.record.high and not self.record.count and self.record.usable >= 0:
            self._free_blocks()
            self._grow()
            self.record.high = self._spills = 0

    def _grow(self) -> None:
        record = self.record
        with suppress(RunError):  # Its parts may fit where the whole does not.
            address, shift = self._allocations.allocate(self._caller, record.high)
            self._blocks.append(address)
            record.base, record.room, record.usable = address + shift, record.high, record.high

    def _free_blocks(self) -> None:
        self.record.room = self.record.usable = 0
        while self._blocks:
            self._allocations.free(self._caller, self._blocks.pop())

    def clear(self) -> None:
        """After a call that has ended early."""
        self.record.count = self._spills = 0
        while self._spilt:
            self._allocations.free(self._caller, self._spilt.popitem()[1])

    def close(self) -> None:
        """Its blocks go with all the program's memory."""
        parts, self.record.parts, self.record.capacity = self.record.parts, None, 0
        bridge.libc.free(ctypes.c_void_p(parts))
        event, self.record.event = self.record.event, None
        self._caller.destroy_event(event)
