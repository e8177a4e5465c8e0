"""The blocks that have started and not ended. There are several if one waits for a later one."""

from __future__ import annotations

from array import array
from collections import defaultdict
from ctypes import addressof, c_int64, c_void_p
from typing import Any

from mlirun.runtime.check.order import Order
from mlirun.runtime.check.records import MOST_THREADS, Checker, List, Thread

# The fields of `Checker` that are of the block which runs, and that native code changes.
_SAVED = (
    "block",
    "phase",
    "block_number",
    "paused",
    "released",
    "last_barrier",
    "last_proxy_fence",
)
_WIDEST_SUBGROUP = 64


class Block:
    """The memory that native code needs for one, with room for so many threads."""

    def __init__(self, room: int, site_count: int) -> None:
        self.room, self.threads, self.barriers = room, (Thread * room)(), List()
        self._parts: dict[str, Any] = {
            "threads": self.threads,
            "barriers": self.barriers,
            "clocks": c_void_p(),
            "shared": (c_void_p * site_count)(),
            **{name: (c_int64 * room)() for name in ("met", "fenced")},
        }
        self.turns, self.saved = array("q"), dict.fromkeys(_SAVED, 0)

    def install(self, state: Checker) -> None:
        for name, part in self._parts.items():
            setattr(state, name, addressof(part))
        state.turns, state.turn_count = self.turns.buffer_info()


class Blocks:
    def __init__(self, state: Checker) -> None:
        self._state = state
        self.current = self._first = Block(MOST_THREADS, state.site_count)
        self.every = [self._first]
        self.waiting: dict[int, Block] = {}  # By their numbers.
        self._spare: defaultdict[int, list[Block]] = defaultdict(list)
        self.current.install(state)

    def reset(self) -> None:
        """After a launch, however it has ended."""
        self._state.paused = 0
        if len(self.every) > 1:
            self.waiting.clear()
            self._spare.clear()
            for block in self.every:
                del block.turns[:]
                self._spare[block.room] += [block] * (block is not self._first)
            self.current = self._first
            self.current.install(self._state)

    def switch(self, number: int, order: Order) -> None:
        """To the block of this number, which may be a new one."""
        state, left = self._state, self.current
        state.time += 1
        if state.paused:
            left.saved = {name: getattr(state, name) for name in _SAVED}
            left.turns.append(state.time)
            self.waiting[state.block_number] = left
        else:
            del left.turns[:]
            self._spare[left.room].append(left)
        if number in self.waiting:
            self.current = self.waiting.pop(number)
            self.current.turns.append(state.time)
            for name, value in self.current.saved.items():
                setattr(state, name, value)
            state.is_intricate = 1
            order.note_return()
        else:
            self.current, state.paused = self._unused(), 0
        self.current.install(state)

    def _unused(self) -> Block:
        room = self._state.thread_count + -self._state.thread_count % _WIDEST_SUBGROUP
        if self._spare[room]:
            return self._spare[room].pop()
        self.every.append(Block(room, self._state.site_count))
        return self.every[-1]
