"""One program's checker: the memory that native code works in, and the answers that it needs."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import addressof, c_int64, c_void_p
from math import gcd
from typing import Any

from mlirun.runtime.check import native, records
from mlirun.runtime.check.atomics import Handovers
from mlirun.runtime.check.blocks import Blocks
from mlirun.runtime.check.order import Order
from mlirun.runtime.check.records import Answer, Buffer, Call, Fault, List, Sample
from mlirun.runtime.check.reports import Report, Reports
from mlirun.runtime.native.bridge import libc
from mlirun.runtime.native.memrefs import MemRef
from mlirun.support.errors import RunError
from mlirun.targets.cpu import checking
from mlirun.targets.cpu.checking import Event, Site
from mlirun.targets.llvm import GLOBAL_MEMORY, HOST_ARRAY

_EVENT_NAMES = {event.value: event.name.lower() for event in Event}
_ARRAYS = ("blocks", "atomics", "readers", "kept")


class Stop(RunError):
    """The run cannot go on after a fault that has been reported."""


class Checker:
    def __init__(self, sites: Sequence[Site], lanes: int, callback: int) -> None:
        self._sites = sites
        arrays: dict[str, Any] = {
            "answers": (Answer * records.ANSWERS)(),
            "counts": (c_int64 * records.FAULT_COUNT * len(sites))(),
            "samples": (c_int64 * records.SAMPLE_WORDS * len(sites))(),
            **{name: (c_int64 * len(sites))() for name in ("statics", "carried")},
            "agents": (c_int64 * len(sites))(*(checking.AGENTS.get(x.what, 0) for x in sites)),
            "recent": (c_int64 * (1 << 64 - records.RECENT_SHIFT))(),
            **{name: List() for name in (*_ARRAYS, "freed_heap", "freed_stack")},
        }
        self._arrays = arrays
        self.state = records.Checker(
            python=callback,
            site_count=len(sites),
            lanes=lanes,
            **{name: addressof(array) for name, array in arrays.items()},
        )
        self._borrowed: dict[tuple[int, int, int], Buffer] = {}
        self._blocks = Blocks(self.state)
        weakref.finalize(self, _free, self.state, arrays, self._blocks).atexit = False

    def begin(self) -> None:
        state, arrays = self.state, self._arrays
        native.function("select", 1)(addressof(state))
        for name in ("counts", "answers"):
            ctypes.memset(arrays[name], 0, ctypes.sizeof(arrays[name]))
        self._order = Order(state, arrays["answers"])
        self._handovers = Handovers(state, arrays["atomics"], self._order)
        self._reports = Reports(self._sites, self._order, self._blocks)
        self._blocks.reset()
        self._has_given_up = False

    def conclude(self, excused: str = "") -> list[RunError]:
        """The reports of the call, except those of one kind. Its arrays go back to the caller."""
        for buffer in self._borrowed.values():
            if buffer.owner == HOST_ARRAY:
                native.function("forget", 1)(addressof(buffer))
        self._borrowed.clear()
        self._reports.found = [each for each in self._reports.found if each.kind != excused]
        return self._reports.errors(self._times)

    def _times(self, report: Report) -> int:
        return int(self._arrays["counts"][report.site][report.fault]) or 1

    def answer(self, call: int, first: int, second: int, third: int) -> int | None:
        if call == Event.DONE:
            self._end_launch()
        if call == Event.BORROW:
            self._borrow(native.place(first))
        elif call in _EVENT_NAMES:
            answer: int | None = getattr(self._order, _EVENT_NAMES[call])(*native.place(first))
            return answer
        elif call == Call.FOLLOWS:
            return self._order.follows(first)
        elif call == Call.IS_HANDED_OVER:
            return self._handovers.lead_here_from(first)
        elif call == Call.REPORT:
            self._report(first, Fault(second), third)
        elif call == Call.SWITCH:
            self._blocks.switch(first, self._order)
        elif call == Call.GIVE_UP:
            self._reports.add_deadlock(self.state)
            self._has_given_up = True
        elif call == Call.TOO_MANY_BARRIERS:
            raise RunError(f"a block can be checked with up to {records.MOST_THREADS} mbarriers")
        else:
            raise Stop("the run was ended early")
        return None

    def _end_launch(self) -> None:
        if self._has_given_up:
            raise Stop("the run was ended early")
        self._blocks.reset()

    def _report(self, site: int, fault: Fault, detail: int) -> None:
        words = self._arrays["samples"][site if fault == Fault.USED else 0]
        sample = Sample.from_buffer(words)
        place = words[-records.SAMPLED_WORDS :][: 2 * sample.rank]
        self._reports.add(site, fault, detail, sample, place)

    def _borrow(self, numbers: list[int]) -> None:
        """Give records to memrefs from outside. Those that overlap are one buffer."""
        spans = []
        for at in range(0, len(numbers), 5):
            site, rank, descriptor, element_size, scalar_size = numbers[at : at + 5]
            start, end = MemRef.at(descriptor, rank).bounds(element_size)
            spans.append((start, end, site, scalar_size, descriptor))
        spans.sort(reverse=True)
        while spans:
            group = [spans.pop()]
            start, end, site, _, descriptor = group[0]
            while spans and spans[-1][0] < end:
                group.append(spans.pop())
                end = max(end, group[-1][1])
            unit = gcd(*(x for low, _, _, size, _ in group for x in (low - start, size)))
            owner = c_void_p.from_address(descriptor).value or 0
            buffer = self._record(site, owner, start, end, (unit & -unit).bit_length() - 1)
            for *_, descriptor in group:
                c_void_p.from_address(descriptor).value = addressof(buffer)

    def _record(self, site: int, owner: int, start: int, end: int, shift: int) -> Buffer:
        known = self._borrowed.get((start, end, shift))
        if known is None or known.flags & checking.FREED:
            flags = 0 if owner in (HOST_ARRAY, GLOBAL_MEMORY) else checking.FROM_ALLOC
            address = native.function("watch", 6)(site, flags, owner, start, end - start, shift)
            known = self._borrowed[start, end, shift] = Buffer.from_address(address)
        return known


def _free(state: records.Checker, arrays: dict[str, Any], blocks: Blocks) -> None:
    """What the program leaves on the host's heap stays there, as in a run that is not checked."""
    owned = checking.FROM_GPU_ALLOC | checking.ON_STACK | checking.WORKGROUP
    lists = [*(arrays[name] for name in _ARRAYS), *(block.barriers for block in blocks.every)]
    addresses = [*native.words_of(arrays["kept"]), *(each.first for each in lists)]
    record = state.buffers
    while record:
        buffer = Buffer.from_address(record)
        if not buffer.flags & checking.FREED:
            addresses += [
                buffer.shadow,
                buffer.overflow,
                buffer.owner if buffer.flags & owned else None,
            ]
        addresses.append(record)
        record = buffer.next
    for address in addresses:
        libc.free(c_void_p(address))
