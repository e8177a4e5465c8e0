"""Recording the runs of launches that `native/runs.ll` has seen twice."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from mlirun.runtime.devices.base import HeldLaunch
from mlirun.runtime.native import abi
from mlirun.runtime.session.caller import Caller


class Runs:
    def __init__(self, caller: Caller) -> None:
        self._device = caller.device
        self._seen = (abi.Seen * abi.SEEN_RUNS)()
        self._launches = ctypes.c_char.from_buffer(mmap.mmap(-1, abi.RUN_BYTES, mmap.MAP_PRIVATE))
        self._copies: dict[int, Any] = {}
        self._record = abi.Run(ctypes.addressof(self._launches), ctypes.addressof(self._seen))
        self.address = ctypes.addressof(self._record)

    def record(self, place: int, used: int) -> None:
        """Those that are about to start."""
        self._forget(place)
        copy = self._copies[place] = (ctypes.c_int64 * (used // 8))()
        ctypes.memmove(copy, self._record.launches, used)
        seen = self._seen[place]
        seen.launches, seen.used = ctypes.addressof(copy), used
        seen.recording = self._device.record(list(_launches_in(seen.launches, used)))

    def _forget(self, place: int) -> None:
        seen = self._seen[place]
        recording, seen.recording, seen.hash = seen.recording, None, 0
        if recording:
            self._device.forget(recording)

    def close(self) -> None:
        while self._copies:
            self._forget(self._copies.popitem()[0])


def _launches_in(start: int, used: int) -> Iterator[HeldLaunch]:
    end = start + used
    while start < end:
        held = abi.Held.from_address(start)
        sizes = (8 * words for words in (ctypes.c_int32 * held.count).from_address(held.sizes))
        places = accumulate(sizes, initial=start + ctypes.sizeof(held))
        yield HeldLaunch(held, (ctypes.c_void_p * (held.count + 1))(*places))
        start += held.length
