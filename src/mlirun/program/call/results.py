"""Turning what an entry returns into Python values that own their memory."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

from mlirun.program.call import tensors
from mlirun.program.call.arrays import Frame
from mlirun.program.compile.compiled import Parameter
from mlirun.program.compile.elements import ELEMENTS, numpy_dtype
from mlirun.runtime.native import bridge
from mlirun.runtime.native.memrefs import MemRef
from mlirun.runtime.session.session import Session
from mlirun.targets.llvm import DEVICE_ARRAY, GLOBAL_MEMORY, HOST_ARRAY


def _size(result: Parameter) -> int:
    if result.kind == "scalar":
        return ELEMENTS[result.element].size
    return 8 * result.slot_count


class Results:
    """Room for the struct of one call's results."""

    def __init__(self, results: Sequence[Parameter], frame: Frame) -> None:
        self._results, self._frame = results, frame
        self._memory = (ctypes.c_int64 * sum(_size(each) // 8 + 1 for each in results))()
        self.address = ctypes.addressof(self._memory)
        self.values: list[Any] = []

    def collect(self, session: Session, may_hold: Callable[[int, int], bool]) -> None:
        """Copy the values out. The buffers are the caller's to free, unless a global has them."""
        at, owned = self.address, set()
        private = {entry & ~1 for entry in session.memory.owned()}
        for result in self._results:
            at += -at % min(_size(result), 8)
            if result.kind == "scalar":
                self.values.append(_scalar(result.element, at))
            else:
                rank, descriptor = len(result.shape), at
                if result.kind == "unranked":
                    rank, descriptor = struct.unpack("qP", bridge.memory(at, 16))
                    owned.add(descriptor)
                allocated = ctypes.c_void_p.from_address(descriptor).value or 0
                is_remote = allocated == DEVICE_ARRAY or session.memory.owns(allocated)
                memref = MemRef.at(descriptor, rank)
                if result.is_tensor:
                    self.values.append(self._tensor(session, memref, result.element))
                else:
                    self.values.append(_array(session, memref, result.element, is_remote))
                if allocated in private or not may_hold(allocated, memref.aligned):
                    owned.add(allocated)
            at += _size(result)
        for allocated in owned - {DEVICE_ARRAY, HOST_ARRAY, GLOBAL_MEMORY}:
            session.memory.free_buffer(allocated)

    def _tensor(self, session: Session, memref: MemRef, element: str) -> Any:
        """Its buffer is the program's own, and has no gaps."""
        model = tensors.model_among(self._frame.arguments)
        blank = tensors.blank_like(model, memref.sizes, element, self._frame)
        session.memory.mirrors.copy_out(blank.address, *memref.bounds(ELEMENTS[element].size))
        return blank.finish()


def _scalar(element: str, address: int) -> Any:
    size, _, code = ELEMENTS[element]
    data = bytes(bridge.memory(address, size))
    if element == "i1":
        return bool(data[0] & 1)
    if code:
        return struct.unpack(code, data)[0]
    from mlirun.ir.numbers import bits_to_float
    from mlirun.ir.types import FLOATS

    return bits_to_float(int.from_bytes(data, "little"), FLOATS[element])


def _array(session: Session, memref: MemRef, element: str, is_remote: bool) -> Any:
    import numpy as np

    dtype = numpy_dtype(element)
    start, end = memref.bounds(dtype.itemsize)
    if start == end:
        return np.empty(memref.sizes, dtype)
    if is_remote:
        data = np.empty(end - start, np.uint8)
        session.copy(data.ctypes.data, start, end - start)
    else:
        session.claim(start, end, writes=False)
        data = np.frombuffer(bridge.memory(start, end - start), np.uint8)
    first = memref.aligned + memref.offset * dtype.itemsize - start
    strides = [stride * dtype.itemsize for stride in memref.strides]
    return np.ndarray(memref.sizes, dtype, data, first, strides).copy()
