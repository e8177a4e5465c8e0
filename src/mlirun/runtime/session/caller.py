"""One thread's way into native code, and the way out after a failure."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any

from mlirun.runtime.devices.base import Device
from mlirun.runtime.native import abi, bridge
from mlirun.support.errors import Error, RunError
from mlirun.support.location import Position
from mlirun.support.text import from_bytes

_POINTER = ctypes.c_void_p


@cache
def _enter() -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int32, *[_POINTER] * 3)(bridge.library()["mlirunEnter"])


class Caller:
    polls = True  # So that it can leave a wait. A command ends the process instead.

    def __init__(self, device: Device) -> None:
        self.state = abi.State(stdout=_POINTER.in_dll(bridge.libc, "stdout"))
        self._streams: dict[Device, Any] = {}
        self._use(device)
        self._enter, self._pointer = _enter(), ctypes.byref(self.state)
        self.queue = bridge.built_in("mlirunQueueFromPython", ctypes.addressof(self.state))
        bridge.sessions[ctypes.addressof(self.state)] = self

    def _use(self, device: Device) -> None:
        self.device = device
        self.state.push, self.state.pop, self.state.context = device.scope or (None,) * 3
        query, self.state.is_capturing = device.stream_queries
        self.state.query = query if self.polls else None
        self.state.encode_map = device.encode_map
        ctypes.memmove(
            ctypes.byref(self.state), ctypes.byref(device.calls), ctypes.sizeof(abi.Calls)
        )
        streams = self._streams.setdefault(device, (_POINTER * abi.STREAM_COUNT)())
        self.state.streams = ctypes.addressof(streams)

    def run(self, function: int, argument: int | bytes = 0) -> None:
        """Call a native function of one pointer. Whatever ends it early is raised here."""
        self.device.check_process()
        if self._enter(self._pointer, function, argument):
            raise self.failure()

    def failure(self) -> BaseException:
        """What has just ended a native function early."""
        error, bridge.current.error = bridge.current.error, None
        if error is None:
            self.state.is_interrupted = 0  # Cleaning up goes on undisturbed.
            return KeyboardInterrupt()
        if isinstance(error, Error) and error.where is None and self.state.site:
            error.where = Position.parse(from_bytes(ctypes.string_at(self.state.site)))
        return error

    def within(self, action: Callable[[], object]) -> None:
        """Do something with the device from outside the program."""
        self.run(bridge.library()["mlirunAct"], id(action))

    def wait(self) -> None:
        if self.state.is_busy:
            self.run(bridge.library()["mlirunWait"])

    def claim(self, start: int, end: int, writes: bool = True) -> None:
        """Let the host read, and perhaps write, a range of addresses."""
        bounds = (ctypes.c_int64 * 3)(start, end, writes)
        self.run(bridge.library()["mlirunClaimRange"], ctypes.addressof(bounds))

    def queue_copy(self, target: int, source: int, size: int) -> None:
        parts = (ctypes.c_int64 * 3)(target, source, size)
        self.run(bridge.library()["mlirunCopy"], ctypes.addressof(parts))

    def copy(self, target: int, source: int, size: int) -> None:
        self.queue_copy(target, source, size)
        self.wait()

    def destroy_event(self, event: int | None) -> None:
        if event:
            self.run(bridge.library()["mgpuEventDestroy"], event)

    def write(self, data: bytes) -> None:
        """Print, in order with what native code prints."""
        stream = _POINTER(self.state.stdout)
        bridge.libc.fwrite(data, ctypes.c_size_t(1), ctypes.c_size_t(len(data)), stream)
        if bridge.libc.ferror(stream):
            raise self.print_failure(ctypes.get_errno())

    def flush(self) -> None:
        if bridge.libc.fflush(_POINTER(self.state.stdout)):
            raise self.print_failure(ctypes.get_errno())

    def print_failure(self, number: int) -> BaseException:
        """Why printing has just failed: what a `Capture` raised, or else the errno `number`."""
        bridge.libc.clearerr(_POINTER(self.state.stdout))
        error, bridge.current.error = bridge.current.error, None
        return error or RunError(f"cannot write the program's output: {os.strerror(number)}")
