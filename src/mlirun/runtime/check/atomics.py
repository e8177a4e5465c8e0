"""What atomics order: locks, flags, and the counter by which a block knows that it is the last.

Each atomic releases all that precedes it, in its thread and before its block's last barrier, of
any kind. One whose result is used acquires what earlier atomics on that word have released. One
whose result is ignored acquires nothing, since its thread cannot tell if it came first or last.

Native code only logs atomics. The log is searched when two accesses would otherwise race.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from mlirun.runtime.check import native
from mlirun.runtime.check.order import Order
from mlirun.runtime.check.records import TIME_SHIFT, Checker, List, thread_of
from mlirun.targets.cpu.checking import ACQUIRES


class _Atomic(NamedTuple):
    location: Hashable
    time: int
    block: int  # When it began, like `phase`.
    phase: int
    thread: int
    acquires: bool


class Handovers:
    def __init__(self, state: Checker, log: List, order: Order) -> None:
        self._state, self._log, self._order = state, log, order
        self._acquired: dict[Hashable, list[_Atomic]] = {}  # By the current block.
        self._block = self._read_until = 0

    def _since(self, time: int) -> Iterator[_Atomic]:
        words = native.words_of(self._log)
        first = bisect_left(words[1::3], time << TIME_SHIFT)
        for at in range(3 * first, len(words), 3):
            address, stamp, phase = words[at : at + 3]
            _, block = self._order.block_at(phase)
            location = (address, block) if address & 1 else address
            time, acquires = stamp >> TIME_SHIFT, bool(stamp & ACQUIRES)
            yield _Atomic(location, time, block, phase, thread_of(stamp), acquires)

    def _catch_up(self) -> None:
        if self._block != self._state.block:
            self._block = self._read_until = self._state.block
            self._acquired.clear()
        for atomic in self._since(self._read_until):
            self._read_until = atomic.time + 1
            if atomic.acquires and atomic.block == self._block:
                self._acquired.setdefault(atomic.location, []).append(atomic)

    def _has_acquired(self, release: _Atomic) -> bool:
        for atomic in reversed(self._acquired.get(release.location, ())):
            if atomic.time < release.time:
                break
            if atomic.thread == self._state.thread or atomic.phase < self._state.last_barrier:
                return True
        return False

    def lead_here_from(self, stamp: int) -> bool:
        """Spreads word of an access forwards through the log, until it reaches the present."""
        self._catch_up()
        time = stamp >> TIME_SHIFT
        _, block = self._order.block_at(time)
        threads, blocks = {(block, thread_of(stamp))}, {block: time}
        locations: set[Hashable] = set()
        for atomic in self._since(time):
            has_heard = atomic.phase > blocks.get(atomic.block, atomic.phase)
            if has_heard or (atomic.block, atomic.thread) in threads:
                if atomic.location not in locations and self._has_acquired(atomic):
                    return True
                locations.add(atomic.location)
            elif atomic.acquires and atomic.location in locations:
                threads.add((atomic.block, atomic.thread))
                blocks.setdefault(atomic.block, atomic.time)
            elif atomic.block != block and not locations and not self._order.has_interleaved:
                break
        return False
