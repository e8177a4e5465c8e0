"""One thread's run of a program: its device, its memory, and the way out after a failure."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from mlirun.runtime import abi, native
from mlirun.runtime.device import Device
from mlirun.runtime.memory import Memory
from mlirun.runtime.modules import Modules
from mlirun.runtime.output import KernelOutput
from mlirun.support.errors import Error, RunError
from mlirun.support.location import Position
from mlirun.support.text import from_bytes

_POINTER = ctypes.c_void_p


@cache
def _enter() -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int32, *[_POINTER] * 3)(native.library()["mlirunEnter"])


class Session:
    def __init__(self, device: Device, modules: Modules) -> None:
        self.state = abi.State(stdout=_POINTER.in_dll(native.libc, "stdout"))
        self.modules = modules
        self.memory = Memory(self)
        self.output: KernelOutput | None = None
        self._streams: dict[Device, Any] = {}
        self._use(device)
        self._enter, self.pointer = _enter(), ctypes.byref(self.state)
        native.sessions[ctypes.addressof(self.state)] = self

    def _use(self, device: Device) -> None:
        self.device = device
        self.state.push, self.state.pop, self.state.context = device.scope or (None,) * 3
        ctypes.memmove(
            ctypes.byref(self.state), ctypes.byref(device.calls), ctypes.sizeof(abi.Calls)
        )
        streams = self._streams.setdefault(device, (_POINTER * abi.STREAM_COUNT)())
        self.state.streams = ctypes.addressof(streams)

    def switch_to(self, device: Device) -> None:
        if device is not self.device:
            self.wait()
            self.memory.evict()
            self._close_output()
            self._use(device)
            device.enter()
            self.modules.move_to(device)

    def run(self, function: int, argument: int | bytes = 0) -> None:
        """Call a native function of one pointer. Whatever ends it early is raised here."""
        self.device.check_process()
        if self._enter(self.pointer, function, argument):
            raise self.failure()

    def failure(self) -> BaseException:
        """What has just ended a native function early."""
        error, native.current.error = native.current.error, None
        if error is None:
            self.state.is_interrupted = 0  # Cleaning up goes on undisturbed.
            return KeyboardInterrupt()
        if isinstance(error, Error) and error.where is None and self.state.site:
            error.where = Position.parse(from_bytes(ctypes.string_at(self.state.site)))
        return error

    def within(self, action: Callable[[], object]) -> None:
        """Do something with the device from outside the program."""
        self.run(native.library()["mlirunAct"], id(action))

    def wait(self) -> None:
        if self.state.is_busy:
            self.run(native.library()["mlirunWait"])

    def claim(self, start: int, end: int, writes: bool = True) -> None:
        """Let the host read, and perhaps write, a range of addresses."""
        bounds = (ctypes.c_int64 * 3)(start, end, writes)
        self.run(native.library()["mlirunClaimRange"], ctypes.addressof(bounds))

    def copy(self, target: int, source: int, size: int) -> None:
        parts = (ctypes.c_int64 * 3)(target, source, size)
        self.run(native.library()["mlirunCopy"], ctypes.addressof(parts))
        self.wait()

    def recover(self, *steps: Callable[[], object]) -> None:
        """Clean up, as far as a failed device still allows. What kernels printed is shown."""
        failures = Exception, KeyboardInterrupt  # The one that came first is the one to tell.
        for step in (self.wait, self.salvage_output, *steps):
            with suppress(*failures):
                self.within(step)
        with suppress(*failures):
            self.flush()

    def write(self, data: bytes) -> None:
        """Print, in order with what native code prints."""
        stream = _POINTER(self.state.stdout)
        native.libc.fwrite(data, ctypes.c_size_t(1), ctypes.c_size_t(len(data)), stream)
        if native.libc.ferror(stream):
            raise self.print_failure(ctypes.get_errno())

    def flush(self) -> None:
        if native.libc.fflush(_POINTER(self.state.stdout)):
            raise self.print_failure(ctypes.get_errno())

    def print_failure(self, number: int) -> BaseException:
        """Why printing has just failed: what a `Capture` raised, or else the errno `number`."""
        native.libc.clearerr(_POINTER(self.state.stdout))
        error, native.current.error = native.current.error, None
        return error or RunError(f"cannot write the program's output: {os.strerror(number)}")

    def salvage_output(self) -> None:
        """Show what kernels have printed, though they may never end, or their device has failed."""
        if self.output:
            with suppress(RunError):
                self.output.show(self)

    def open_output(self, sites: int) -> None:
        self.wait()
        self._close_output()
        self.output = output = KernelOutput(self.device, ctypes.string_at(sites))
        address, shift = output.allocation
        self.state.output, self.state.device_output = address, address + shift
        self.state.output_words, self.state.sites = output.words, sites

    def _close_output(self) -> None:
        output, self.output = self.output, None
        self.state.output = self.state.sites = None
        if output:
            output.close()

    def close(self) -> None:
        """Free what the program left behind."""
        self.recover(self.memory.close, self._close_output, self._destroy_streams)

    def _destroy_streams(self) -> None:
        for device, streams in self._streams.items():
            for stream in filter(None, streams):
                device.destroy_stream(stream)
