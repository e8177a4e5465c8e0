"""An open Vulkan device. It lasts as long as the process."""

from __future__ import annotations

import atexit
from collections.abc import Sequence
from contextlib import suppress
from ctypes import POINTER, addressof, c_uint64, c_void_p
from typing import Any

from mlirun.runtime.devices.base import Allocation, Device, HeldLaunch
from mlirun.runtime.devices.vulkan import instance
from mlirun.runtime.devices.vulkan.bindings import BoundKernel
from mlirun.runtime.devices.vulkan.clock import Clock
from mlirun.runtime.devices.vulkan.heap import Heap
from mlirun.runtime.devices.vulkan.kernels import GeneralKernel, Module
from mlirun.runtime.devices.vulkan.physical import Physical
from mlirun.runtime.devices.vulkan.queue import Queue
from mlirun.runtime.native import abi, bridge
from mlirun.support.errors import RunError


class VulkanDevice(Device):
    kind = "vulkan"
    maps_host_memory = False
    has_ordered_memory = True

    def __init__(self, ordinal: int, physical: Physical) -> None:
        super().__init__(ordinal)
        self.physical = physical
        self.target = physical.target
        self.has_own_clock = physical.timestamp_bits > 0
        self._handle = physical.open()
        self._heap = Heap(physical, self._handle, self.name)
        self.queue = Queue(physical, self._handle, self._heap, self.name)
        self._heap.wait = self.queue.synchronize
        self._clock = Clock(physical, self._handle, self.queue)
        self._kernels: dict[int, Any] = {}
        launch = c_void_p, POINTER(abi.Launch)
        self.queue.record.prepare = self.callback(self._prepare, *launch)
        self.queue.record.launch_bound = self.callback(
            self._launch_bound, *launch, POINTER(POINTER(c_uint64))
        )
        self.calls = self.queue.calls
        if instance.is_validated():
            self.calls.synchronize = self.callback(self._synchronize_and_check, c_void_p)
        atexit.register(self._rest)

    def _rest(self) -> None:
        """A driver that is unloaded while it works may crash."""
        if not (self.is_inherited or self.unfinished) and self.turn.acquire(blocking=False):
            with suppress(RunError):
                self.queue.synchronize()
            self.turn.release()

    def load(self, code: bytes, level: int | None) -> Module:
        return Module(self.physical, self._handle, self.name, code)

    def unload(self, module: Module) -> None:
        with suppress(RunError):  # A lost device's objects must still be destroyed.
            self.queue.synchronize()
        for kernel in module.kernels.values():
            del self._kernels[kernel.limits.handle]
        module.close()
        instance.raise_complaints()

    def kernel(self, module: Module, name: str) -> abi.Kernel:
        if name not in module.kernels:
            point = module.interface.entry_points.get(name)
            if point is None or point.model != "GLCompute":
                raise RunError(f"the binary has no kernel '{name}'")
            kernel = module.kernels[name] = (
                GeneralKernel(module, point, self.queue)
                if point.layout
                else BoundKernel(module, point, self._heap, self.queue)
            )
            self._kernels[addressof(kernel.entry)] = kernel
        return abi.Kernel.from_buffer_copy(module.kernels[name].limits)

    def _prepare(self, handle: int, launch: Any) -> None:
        self._kernels[handle].prepare(launch[0])

    def _launch_bound(self, handle: int, launch: Any, parameters: Any) -> None:
        clock = self._clock if self.reports_launch_times and self.has_own_clock else None
        times = self._kernels[handle].launch(launch[0], parameters, clock)
        if self.reports_launch_times:
            bridge.current.session.write(times.report().encode())

    def _synchronize_and_check(self, stream: int | None) -> None:
        self.queue.synchronize()
        instance.raise_complaints()

    def allocate(self, size: int, is_shared: bool) -> Allocation:
        return self._heap.allocate(size, is_shared)

    def free(self, address: int) -> None:
        self.free_on(None, address)

    def allocate_on(self, stream: int | None, size: int) -> Allocation:
        return self._heap.allocate(size, is_shared=False)

    def free_on(self, stream: int | None, address: int) -> None:
        self._heap.recycle(address)
        self.trim()

    def trim(self) -> None:
        if self.queue.is_idle:
            self._heap.trim()

    def record(self, launches: Sequence[HeldLaunch]) -> int | None:
        return self.queue.record_run(launches)

    def forget(self, recording: int) -> None:
        self.queue.forget_run(recording)

    def explain(self, status: int) -> RunError:
        return self.queue.explain(status)

    def stamp(self, stream: int | None) -> Any:
        return self._clock.stamp() if self.has_own_clock else super().stamp(stream)

    def seconds(self, stamp: Any) -> float:
        return self._clock.seconds(stamp) if self.has_own_clock else super().seconds(stamp)

    def resources(self, kernel: int) -> dict[str, int]:
        return {"shared_bytes": self._kernels[kernel].point.shared_bytes}
