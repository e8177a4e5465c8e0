"""The CUDA driver's library, and the constants of `cuda.h` that are used."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

from mlirun.runtime.devices import drivers
from mlirun.runtime.devices.base import CHECK_HINT, FORK_REMEDY, Absent
from mlirun.support.errors import KernelAssertionError, RunError

CONSTANTS = {
    "CUDA_ERROR_OUT_OF_MEMORY": 2,
    "CUDA_ERROR_NOT_INITIALIZED": 3,
    "CUDA_ERROR_STUB_LIBRARY": 34,
    "CUDA_ERROR_NO_DEVICE": 100,
    "CUDA_ERROR_NOT_FOUND": 500,
    "CUDA_ERROR_ASSERT": 710,
    "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED": 712,
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": 803,
    "CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X": 2,  # Then y and z, and the same three of the grid.
    "CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X": 5,
    "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT": 16,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": 75,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": 76,
    "CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS": 89,
    "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 97,
    "CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED": 115,
    "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK": 0,
    "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES": 1,
    "CU_FUNC_ATTRIBUTE_NUM_REGS": 4,
    "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES": 8,
    "CU_JIT_ERROR_LOG_BUFFER": 5,
    "CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES": 6,
    "CU_JIT_OPTIMIZATION_LEVEL": 7,
    "CU_JIT_GENERATE_LINE_INFO": 13,
    "CU_MEM_ATTACH_GLOBAL": 1,
    "CU_MEM_ALLOCATION_TYPE_PINNED": 1,
    "CU_MEM_LOCATION_TYPE_DEVICE": 1,
    "CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES": 3,
    "CU_MEMPOOL_ATTR_RELEASE_THRESHOLD": 4,
    "CU_STREAM_CAPTURE_MODE_RELAXED": 2,
    "CU_MEMORYTYPE_HOST": 1,
    "CU_MEMORYTYPE_DEVICE": 2,
    "CU_POINTER_ATTRIBUTE_MEMORY_TYPE": 2,
    "CU_MEMHOSTALLOC_DEVICEMAP": 2,
    "CU_MEMHOSTREGISTER_DEVICEMAP": 2,
    "CU_MEMHOSTREGISTER_READ_ONLY": 8,
}
_REMEDIES = {
    "CUDA_ERROR_NOT_INITIALIZED": f"if this process is a fork of one that used it, {FORK_REMEDY}",
    "CUDA_ERROR_STUB_LIBRARY": "take the toolkit's folder of stubs out of LD_LIBRARY_PATH",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "after an update of the driver, restart the machine",
}
_FAULTS_IN_KERNELS = (700, 702, *range(714, 720))


@cache
def library() -> ctypes.CDLL:
    # Global, so that programs can call the driver too, as they can under upstream's runtime.
    driver = drivers.open_library(["libcuda.so.1"], "install NVIDIA's driver", ctypes.RTLD_GLOBAL)
    drivers.require(driver, ("cuInit", "cuGetErrorName", "cuGetErrorString"))
    status = driver.cuInit(0)
    if status == CONSTANTS["CUDA_ERROR_NO_DEVICE"]:
        raise Absent("NVIDIA's driver sees no card; check CUDA_VISIBLE_DEVICES")
    if status:
        remedy = next((y for x, y in _REMEDIES.items() if CONSTANTS[x] == status), "reinstall it")
        raise Absent(f"NVIDIA's driver does not start ({_describe(driver, status)}); {remedy}")
    return driver


def function(name: str) -> Any:
    drivers.require(library(), [name])
    return getattr(library(), name)


def _describe(driver: ctypes.CDLL, status: int) -> str:
    name, text = ctypes.c_char_p(), ctypes.c_char_p()
    driver.cuGetErrorName(status, ctypes.byref(name))
    driver.cuGetErrorString(status, ctypes.byref(text))
    parts = [part.decode() for part in (name.value, text.value) if part]
    return ": ".join(parts) or f"status {status}"


def error(status: int, during: str) -> RunError:
    if status == CONSTANTS["CUDA_ERROR_ASSERT"]:
        return KernelAssertionError("an assertion failed in a kernel (CUDA_ERROR_ASSERT)")
    failure = RunError(f"{during} failed with {_describe(library(), status)}")
    if status in _FAULTS_IN_KERNELS:
        failure.note("kernels run while the host goes on, so the fault may be in an earlier launch")
        failure.note("the CUDA context is lost: nothing can run on it until the process restarts")
        failure.note(CHECK_HINT)
    return failure


def call(name: str, *arguments: Any) -> None:
    if status := function(name)(*arguments):
        raise error(status, name.removesuffix("_v2"))


def fetch(type: Any, name: str, *arguments: Any) -> int:
    """Call a function that gives its result through its first parameter."""
    result = type()
    call(name, ctypes.byref(result), *arguments)
    return result.value or 0
