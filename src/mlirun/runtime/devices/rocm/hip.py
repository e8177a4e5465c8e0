"""The HIP runtime's library, and the constants of `hip_runtime_api.h` that are used."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from typing import Any

from mlirun.runtime.devices import drivers
from mlirun.runtime.devices.base import CHECK_HINT, Absent
from mlirun.support.errors import RunError

CONSTANTS = {
    "hipErrorOutOfMemory": 2,
    "hipErrorNotFound": 500,
    "hipErrorIllegalAddress": 700,
    "hipErrorLaunchTimeOut": 702,
    "hipErrorAssert": 710,
    "hipErrorHostMemoryAlreadyRegistered": 712,
    "hipErrorLaunchFailure": 719,
    "hipDeviceAttributeMaxBlockDimX": 26,  # Then y and z, and the same three of the grid.
    "hipDeviceAttributeMaxGridDimX": 29,
    "hipDeviceAttributeMaxSharedMemoryPerBlock": 74,
    "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK": 0,
    "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES": 1,
    "HIP_FUNC_ATTRIBUTE_NUM_REGS": 4,
    "hipHostMallocMapped": 2,
    "hipHostMallocCoherent": 1 << 30,
    "hipHostRegisterMapped": 2,
    "hipMemAttachGlobal": 1,
}
_FAULTS_IN_KERNELS = (
    "hipErrorIllegalAddress",
    "hipErrorLaunchTimeOut",
    "hipErrorAssert",
    "hipErrorLaunchFailure",
)
_NAMES = [f"libamdhip64.so{version}" for version in ("", ".7", ".6", ".5")]


@cache
def library() -> ctypes.CDLL:
    root = os.environ.get("ROCM_PATH")
    paths = [os.path.join(root, "lib", name) for name in _NAMES] if root else []
    has_driver = os.path.exists("/dev/kfd") or os.path.exists("/dev/dxg")
    if has_driver:  # The library takes long to load, so it is not searched for in vain.
        paths += [*_NAMES, *(f"/opt/rocm/lib/{name}" for name in _NAMES)]
    if not has_driver and not any(map(os.path.exists, paths)):
        raise Absent("there is no /dev/kfd; an AMD card needs the amdgpu driver and ROCm")
    return drivers.open_library(paths, "install ROCm, or set ROCM_PATH", ctypes.RTLD_GLOBAL)


def function(name: str) -> Any:
    drivers.require(library(), [name])
    return getattr(library(), name)


def error(status: int, during: str) -> RunError:
    name = function("hipGetErrorName")
    name.restype = ctypes.c_char_p
    failure = RunError(f"{during} failed with {(name(status) or b'%d' % status).decode()}")
    if status in (CONSTANTS[name] for name in _FAULTS_IN_KERNELS):
        failure.note("kernels run while the host goes on, so the fault may be in an earlier launch")
        failure.note(CHECK_HINT)
    return failure


def call(name: str, *arguments: Any) -> None:
    if status := function(name)(*arguments):
        raise error(status, name)


def fetch(type: Any, name: str, *arguments: Any) -> int:
    """Call a function that gives its result through its first parameter."""
    result = type()
    call(name, ctypes.byref(result), *arguments)
    return result.value or 0
