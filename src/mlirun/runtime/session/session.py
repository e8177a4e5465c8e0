"""One thread's run of a program: its device, its memory and its kernels' output."""

from __future__ import annotations

import atexit
import ctypes
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

from mlirun.runtime.devices.base import Device
from mlirun.runtime.devices.drivers import skip_exit_handlers
from mlirun.runtime.native.memrefs import MemRef
from mlirun.runtime.session.allocations import Allocations
from mlirun.runtime.session.caller import Caller
from mlirun.runtime.session.memory import Memory
from mlirun.runtime.session.modules import Modules
from mlirun.runtime.session.output import KernelOutput
from mlirun.runtime.session.runs import Runs
from mlirun.support.errors import RunError

# Told of each `mlirun.watch`: the memref, the size of its elements, and the op's facts.
Watch: TypeAlias = Callable[["Session", MemRef, int, bytes], None]

_FAILURES = Exception, KeyboardInterrupt  # The one that came first is the one to tell.


def _leave_at_once_if_busy(device: Device) -> None:
    if device.unfinished:
        skip_exit_handlers()


class Session(Caller):
    def __init__(
        self,
        device: Device,
        modules: Modules,
        allocations: Allocations,
        find_symbol: Callable[[str], int | None],
    ) -> None:
        """`find_symbol` looks in the program's own libraries."""
        super().__init__(device)
        self.modules, self.find_symbol = modules, find_symbol
        self.memory = Memory(self, allocations)
        self.output: KernelOutput | None = None
        self.watcher: Watch | None = None
        self.state.driver_prints = modules.may_print
        self.runs = Runs(self) if device.calls.replay else None
        self.state.run = self.runs and self.runs.address

    def load(self, code: bytes, level: int | None) -> int:
        handle = self.modules.load(self.device, code, level)
        self.state.driver_prints = self.modules.may_print
        return handle

    def switch_to(self, device: Device) -> None:
        if device is not self.device:
            self.wait()
            self.memory.mirrors.evict()
            self._close_output()
            self._use(device)
            device.enter()
            self.modules.move_to(device)

    def attempt(self, function: int) -> bool:
        """Run a function of the program while it loads. A call will meet any failure again."""
        try:
            self.run(function)
            self.wait()
        except RunError:
            self.recover(self.memory.free_owned)
            return False
        finally:
            self.memory.mirrors.drop()
        return True

    def recover(self, *steps: Callable[[], object]) -> None:
        """Clean up, as far as a failed device still allows. What kernels printed is shown."""
        self.state.is_busy |= self.state.is_stuck
        self.state.is_stuck = 0
        self._attempt(self.wait)
        self._attempt(self.salvage_output)
        for step in steps:
            if not self.state.is_stuck:
                self._attempt(step)
        with suppress(*_FAILURES):
            self.flush()

    def _attempt(self, step: Callable[[], object]) -> None:
        with suppress(*_FAILURES):
            self.within(step)

    def leave_running(self, kept: object) -> None:
        """Mark the device busy. This session, and `kept`, live until its kernel has ended."""

        def finish(_: object = kept) -> bool:
            self.state.gives_up = 1
            self.recover(self.memory.free_owned, self.memory.mirrors.drop, self.memory.end_call)
            if not self.state.is_stuck:
                self.close()
            return not self.state.is_stuck

        self.device.unfinished.append(finish)
        atexit.register(_leave_at_once_if_busy, self.device)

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

    def forget_stream(self) -> None:
        """The caller may have destroyed it. Unloading a module waits for its kernels anyway."""
        if self.device.dlpack_type:
            self.state.main_stream, self.state.is_busy = None, 0

    def close(self) -> None:
        """Free what the program left behind."""
        self.recover(self.memory.close, self._close_output, self._destroy_queues)

    def _destroy_queues(self) -> None:
        if self.runs:
            self.runs.close()
        event, self.state.reports = self.state.reports, None
        self.destroy_event(event)
        for device, streams in self._streams.items():
            for stream in filter(None, streams):
                device.destroy_stream(stream)
