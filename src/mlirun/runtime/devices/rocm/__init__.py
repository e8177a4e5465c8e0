"""AMD's cards, through the HIP runtime."""

from __future__ import annotations

import ctypes
import re
from ctypes import byref, c_int, c_size_t, c_void_p
from functools import cache

from mlirun.runtime.devices import drivers
from mlirun.runtime.devices.base import Absent, Allocation, Device, Listing, out_of_memory
from mlirun.runtime.devices.rocm import hip
from mlirun.runtime.devices.rocm.hip import CONSTANTS, call, fetch
from mlirun.runtime.native import abi, jit
from mlirun.support.errors import RunError
from mlirun.support.text import to_bytes
from mlirun.targets import known

NAME_SIZE, PROPERTIES_ROOM = 256, 8192


def _name_and_chip(ordinal: int) -> tuple[str, str]:
    """The properties start with the name. Releases move the chip, so it is searched for."""
    properties = ctypes.create_string_buffer(PROPERTIES_ROOM)
    newer = "hipGetDevicePropertiesR0600"
    call(newer if hasattr(hip.library(), newer) else "hipGetDeviceProperties", properties, ordinal)
    chip = re.search(rb"gfx[0-9a-f]{3,4}(?=[:\0])", properties.raw[NAME_SIZE:])
    if chip is None:
        raise Absent(f"HIP names no chip for card {ordinal}")
    return properties.value.decode(errors="replace"), chip[0].decode()


@cache
def find() -> list[Listing]:
    count = c_int()
    if hip.function("hipGetDeviceCount")(byref(count)) or not count.value:
        raise Absent("HIP sees no card; check HIP_VISIBLE_DEVICES and your access to /dev/kfd")
    return [Listing(", ".join(_name_and_chip(ordinal))) for ordinal in range(count.value)]


def open(ordinal: int) -> Device:
    return _Card(ordinal)


@cache
def _library() -> jit.Library:
    text = jit.read_sources(__file__, "calls.ll")
    return jit.own_library(text, drivers.addresses(hip.library(), drivers.declared(text, "hip")))


def _function_attribute(function: c_void_p, name: str) -> int:
    return fetch(c_int, "hipFuncGetAttribute", CONSTANTS[f"HIP_FUNC_ATTRIBUTE_{name}"], function)


class _Card(Device):
    kind = "rocm"

    def __init__(self, ordinal: int) -> None:
        super().__init__(ordinal)
        self.target = known.rocm(_name_and_chip(ordinal)[1])
        self._pinned: set[int] = set()
        self._registered: dict[int, tuple[int, int]] = {}  # A range's size and device address.
        hot = _library()
        given = (name for name, *_ in abi.Calls._fields_[1:] if name not in ("replay", "update"))
        self.calls = abi.Calls(**{name: hot[f"mlirun_rocm_{name}"] for name in given})
        self.stream_queries = drivers.optional(hip.library(), "hipStreamQuery"), None
        self.scope = hot["mlirun_rocm_push"], hot["mlirun_rocm_pop"], ordinal

    def enter(self) -> None:
        call("hipSetDevice", self.ordinal)

    def _attribute(self, name: str, step: int = 0) -> int:
        number = CONSTANTS[f"hipDeviceAttribute{name}"] + step
        return fetch(c_int, "hipDeviceGetAttribute", number, self.ordinal)

    def load(self, code: bytes, level: int | None) -> c_void_p:
        if level is not None:
            raise RunError("HIP cannot load assembly; give 'gpu-module-to-binary' the format bin")
        try:
            return c_void_p(fetch(c_void_p, "hipModuleLoadData", code))
        except RunError as error:
            raise error.note(f"{self.name} needs code for the chip {self.target.chip}") from None

    def unload(self, module: c_void_p) -> None:
        call("hipModuleUnload", module)

    def kernel(self, module: c_void_p, name: str) -> abi.Kernel:
        function = c_void_p()
        status = hip.function("hipModuleGetFunction")(byref(function), module, to_bytes(name))
        if status == CONSTANTS["hipErrorNotFound"]:
            raise RunError(f"the binary has no kernel '{name}'")
        if status:
            raise hip.error(status, "hipModuleGetFunction")
        sizes = [
            self._attribute(f"Max{level}DimX", axis) % 2**32  # Some releases overflow an int.
            for level in ("Grid", "Block")
            for axis in range(3)
        ]
        shared = self._attribute("MaxSharedMemoryPerBlock")
        shared -= _function_attribute(function, "SHARED_SIZE_BYTES")
        threads = _function_attribute(function, "MAX_THREADS_PER_BLOCK")
        return abi.Kernel(
            *sizes, 1, 1, 1, shared, handle=function, threads=threads, extent=2**32 - 1
        )

    def resources(self, kernel: int) -> dict[str, int]:
        asked = {"registers": "NUM_REGS", "shared_bytes": "SHARED_SIZE_BYTES"}
        return {key: _function_attribute(c_void_p(kernel), name) for key, name in asked.items()}

    def _allocate(self, function: str, size: int, *flags: int) -> int:
        address = c_void_p()
        status = hip.function(function)(byref(address), c_size_t(size), *flags)
        if status == CONSTANTS["hipErrorOutOfMemory"]:
            raise out_of_memory(self.name, size)
        if status:
            raise hip.error(status, f"allocating {size} bytes")
        return address.value or 0

    def allocate(self, size: int, is_shared: bool) -> Allocation:
        if is_shared:
            flags = CONSTANTS["hipMemAttachGlobal"]
            return Allocation(self._allocate("hipMallocManaged", size, flags))
        return Allocation(self._allocate("hipMalloc", size))

    def allocate_log(self, size: int) -> Allocation:
        flags = CONSTANTS["hipHostMallocMapped"] | CONSTANTS["hipHostMallocCoherent"]
        address = self._allocate("hipHostMalloc", size, flags)
        self._pinned.add(address)
        return Allocation(address, _device_pointer(address) - address)

    def free(self, address: int) -> None:
        is_pinned = address in self._pinned
        self._pinned.discard(address)
        call("hipHostFree" if is_pinned else "hipFree", c_void_p(address))

    def register(self, address: int, size: int) -> bool:
        flags = CONSTANTS["hipHostRegisterMapped"]
        status = hip.function("hipHostRegister")(c_void_p(address), c_size_t(size), flags)
        if status == CONSTANTS["hipErrorHostMemoryAlreadyRegistered"]:
            return False
        if status:
            raise hip.error(status, f"registering {size} bytes")
        self._registered[address] = size, _device_pointer(address)
        return True

    def unregister(self, address: int) -> None:
        del self._registered[address]
        call("hipHostUnregister", c_void_p(address))

    def alias(self, address: int) -> int:
        for start, (size, on_device) in self._registered.items():
            if start <= address < start + size:
                return on_device + address - start
        return address

    def destroy_stream(self, stream: int) -> None:
        call("hipStreamDestroy", c_void_p(stream))

    def explain(self, status: int) -> RunError:
        return hip.error(status, f"work on {self.name}")


def _device_pointer(address: int) -> int:
    return fetch(c_void_p, "hipHostGetDevicePointer", c_void_p(address), 0)
