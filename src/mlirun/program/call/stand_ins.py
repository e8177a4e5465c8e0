"""Device arrays for a function whose host code touches them.

Such a function is given host memory that stands for each array. Kernels still use the array where
it is; only a host access copies it.
"""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Sequence

from mlirun.program.compile.compiled import Parameter
from mlirun.program.compile.elements import ELEMENTS
from mlirun.runtime.native.memrefs import MemRef
from mlirun.runtime.session.session import Session
from mlirun.runtime.session.written import Rows
from mlirun.targets.llvm import DEVICE_ARRAY, HOST_ARRAY


class StandIns:
    def __init__(self, parameters: Sequence[Parameter], slots: bytes) -> None:
        self._words = (ctypes.c_int64 * (len(slots) // 8)).from_buffer_copy(slots)
        self._kept: list[object] = []
        self._ranges: list[tuple[int, int, int, list[Rows]]] = []
        self._written: dict[int, Rows] = {}  # By descriptor.
        self.slots = ctypes.addressof(self._words)
        arrays, at = [], 1
        for parameter in parameters:
            rank, descriptor = len(parameter.shape), self.slots + 8 * at
            if parameter.kind == "unranked":
                rank, descriptor = self._words[at], self._own_copy(at)
            at += parameter.slot_count
            if parameter.kind != "scalar" and _head(descriptor)[0] == DEVICE_ARRAY:
                memref, size = MemRef.at(descriptor, rank), ELEMENTS[parameter.element].size
                arrays += [(*memref.bounds(size), descriptor)] if memref.element_count else []
                if "written" in parameter.effects:
                    self._written[descriptor] = Rows.of(memref, size)
        self._redirect(sorted(arrays))

    def _own_copy(self, at: int) -> int:
        """A bound call uses its descriptors again, so they must stay as they are."""
        type = ctypes.c_int64 * (3 + 2 * self._words[at])
        copy = type.from_buffer_copy(type.from_address(self._words[at + 1]))
        self._kept.append(copy)
        self._words[at + 1] = ctypes.addressof(copy)
        return ctypes.addressof(copy)

    def _redirect(self, arrays: list[tuple[int, int, int]]) -> None:
        while arrays:
            start, end, descriptor = arrays.pop(0)
            descriptors = [descriptor]
            while arrays and arrays[0][0] < end:  # Overlapping arrays stay one piece of memory.
                _, further, descriptor = arrays.pop(0)
                end = max(end, further)
                descriptors.append(descriptor)
            lead = start % mmap.PAGESIZE
            pages = (ctypes.c_char * (lead + end - start)).from_buffer(
                mmap.mmap(-1, lead + end - start)
            )
            host = ctypes.addressof(pages) + lead
            self._kept.append(pages)
            written = filter(None, map(self._written.get, descriptors))
            rows = [each._replace(start=each.start + host - start) for each in written]
            self._ranges.append((host, host + end - start, start, rows))
            for head in map(_head, descriptors):
                head[0], head[1] = HOST_ARRAY, head[1] + host - start

    def begin(self, session: Session) -> None:
        for loan in self._ranges:
            session.memory.mirrors.borrow(*loan)

    def end(self, session: Session) -> None:
        for start, end, *_ in self._ranges:
            session.memory.mirrors.give_back(start, end)


def _head(descriptor: int) -> ctypes.Array[ctypes.c_int64]:
    """Its `allocated` and `aligned` pointers."""
    return (ctypes.c_int64 * 2).from_address(descriptor)
