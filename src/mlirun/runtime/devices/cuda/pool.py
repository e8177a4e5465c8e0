"""Device memory that is allocated and freed in the order of a stream, so that nobody waits."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from mlirun.runtime.devices.cuda import driver
from mlirun.runtime.devices.cuda.driver import CONSTANTS, call, fetch

FIRST_FUNCTION = "cuMemPoolCreate"  # Drivers before 11.2 have none of them.

_KEPT_BYTES = 256 << 20


class Properties(ctypes.Structure):
    """`CUmemPoolProps`"""

    _fields_ = (
        *((name, c_int) for name in ("type", "handle_types", "place", "ordinal")),
        ("rest", c_uint64 * 9),
    )


class Pool:
    def __init__(self, ordinal: int) -> None:
        pinned, on_device = (
            CONSTANTS["CU_MEM_ALLOCATION_TYPE_PINNED"],
            CONSTANTS["CU_MEM_LOCATION_TYPE_DEVICE"],
        )
        properties = Properties(type=pinned, place=on_device, ordinal=ordinal)
        self.handle = c_void_p(fetch(c_void_p, FIRST_FUNCTION, byref(properties)))
        # To reuse what another stream has yet to free, the driver would wait for that stream.
        settings = {
            "RELEASE_THRESHOLD": c_uint64(_KEPT_BYTES),
            "REUSE_ALLOW_INTERNAL_DEPENDENCIES": c_int(0),
        }
        for name, value in settings.items():
            call(
                "cuMemPoolSetAttribute",
                self.handle,
                CONSTANTS[f"CU_MEMPOOL_ATTR_{name}"],
                byref(value),
            )

    def allocate(self, address: c_void_p, size: int, stream: int | None) -> int:
        """Gives the driver's status."""
        function = driver.function("cuMemAllocFromPoolAsync")
        status: int = function(byref(address), c_size_t(size), self.handle, c_void_p(stream))
        return status

    def free(self, address: int, stream: int | None) -> None:
        call("cuMemFreeAsync", c_void_p(address), c_void_p(stream))

    def trim(self) -> None:
        call("cuMemPoolTrimTo", self.handle, c_size_t(0))
