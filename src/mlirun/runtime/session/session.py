"""One thread's run of a program: its device, its memory and its kernels' output."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import suppress

from mlirun.runtime.devices.base import Device
from mlirun.runtime.session.caller import Caller
from mlirun.runtime.session.memory import Memory
from mlirun.runtime.session.modules import Modules
from mlirun.runtime.session.output import KernelOutput
from mlirun.support.errors import RunError


class Session(Caller):
    def __init__(self, device: Device, modules: Modules) -> None:
        super().__init__(device)
        self.modules = modules
        self.memory = Memory(self)
        self.output: KernelOutput | None = None

    def switch_to(self, device: Device) -> None:
        if device is not self.device:
            self.wait()
            self.memory.evict()
            self._close_output()
            self._use(device)
            device.enter()
            self.modules.move_to(device)

    def recover(self, *steps: Callable[[], object]) -> None:
        """Clean up, as far as a failed device still allows. What kernels printed is shown."""
        failures = Exception, KeyboardInterrupt  # The one that came first is the one to tell.
        for step in (self.wait, self.salvage_output, *steps):
            with suppress(*failures):
                self.within(step)
        with suppress(*failures):
            self.flush()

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
