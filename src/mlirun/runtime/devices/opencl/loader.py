"""The system's OpenCL loader, and the functions and constants of `cl.h` that are used."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any

from mlirun.runtime.devices import drivers
from mlirun.support.errors import RunError

CONSTANTS = {
    "CL_DEVICE_TYPE_CPU": 2,
    "CL_DEVICE_TYPE_ALL": 0xFFFFFFFF,
    "CL_DEVICE_TYPE": 0x1000,
    "CL_DEVICE_MAX_WORK_ITEM_SIZES": 0x1005,
    "CL_DEVICE_ADDRESS_BITS": 0x100D,
    "CL_DEVICE_MAX_MEM_ALLOC_SIZE": 0x1010,
    "CL_DEVICE_SINGLE_FP_CONFIG": 0x101B,
    "CL_DEVICE_GLOBAL_MEM_SIZE": 0x101F,
    "CL_DEVICE_LOCAL_MEM_SIZE": 0x1023,
    "CL_DEVICE_NAME": 0x102B,
    "CL_DEVICE_VERSION": 0x102F,
    "CL_DEVICE_EXTENSIONS": 0x1030,
    "CL_DEVICE_SVM_CAPABILITIES": 0x1053,
    "CL_DEVICE_IL_VERSION": 0x105B,
    "CL_DEVICE_SVM_FINE_GRAIN_BUFFER": 2,
    "CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT": 128,
    "CL_MEM_READ_WRITE": 1,
    "CL_MEM_SVM_FINE_GRAIN_BUFFER": 1024,
    "CL_PROGRAM_BUILD_LOG": 0x1183,
    "CL_KERNEL_WORK_GROUP_SIZE": 0x11B0,
    "CL_EVENT_COMMAND_EXECUTION_STATUS": 0x11D3,
}
ERRORS = {
    -2: "CL_DEVICE_NOT_AVAILABLE",
    -3: "CL_COMPILER_NOT_AVAILABLE",
    -4: "CL_MEM_OBJECT_ALLOCATION_FAILURE",
    -5: "CL_OUT_OF_RESOURCES",
    -6: "CL_OUT_OF_HOST_MEMORY",
    -8: "CL_MEM_COPY_OVERLAP",
    -11: "CL_BUILD_PROGRAM_FAILURE",
    -14: "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
    -30: "CL_INVALID_VALUE",
    -33: "CL_INVALID_DEVICE",
    -34: "CL_INVALID_CONTEXT",
    -36: "CL_INVALID_COMMAND_QUEUE",
    -42: "CL_INVALID_BINARY",
    -45: "CL_INVALID_PROGRAM_EXECUTABLE",
    -46: "CL_INVALID_KERNEL_NAME",
    -50: "CL_INVALID_ARG_VALUE",
    -51: "CL_INVALID_ARG_SIZE",
    -52: "CL_INVALID_KERNEL_ARGS",
    -54: "CL_INVALID_WORK_GROUP_SIZE",
    -55: "CL_INVALID_WORK_ITEM_SIZE",
    -59: "CL_INVALID_OPERATION",
    -63: "CL_INVALID_GLOBAL_WORK_SIZE",
}
# The result, then the parameters.
FUNCTIONS = {
    "clGetPlatformIDs": "iIPP",
    "clGetDeviceIDs": "iPQIPP",
    "clGetDeviceInfo": "iPIQPP",
    "clCreateContext": "PPIPPPP",
    "clCreateCommandQueueWithProperties": "PPPPP",
    "clCreateProgramWithIL": "PPPQP",
    "clBuildProgram": "iPIPPPP",
    "clGetProgramBuildInfo": "iPPIQPP",
    "clReleaseProgram": "iP",
    "clCreateKernel": "PPPP",
    "clGetKernelWorkGroupInfo": "iPPIQPP",
    "clReleaseKernel": "iP",
    "clSVMAlloc": "PPQQI",
    "clSVMFree": "-PP",
    "clFinish": "iP",
}


def _bind_torch_mlir() -> None:
    """PoCL makes its LLVM's names global. torch-mlir's LLVM would take those, and abort."""
    if spec := find_spec("torch_mlir"):
        for folder in spec.submodule_search_locations or ():
            with suppress(OSError):
                ctypes.CDLL(f"{folder}/_mlir_libs/libTorchMLIRAggregateCAPI.so")


@cache
def library() -> ctypes.CDLL:
    loader = drivers.open_library(["libOpenCL.so.1"], "install an OpenCL loader")
    drivers.require(loader, FUNCTIONS)
    _bind_torch_mlir()
    return loader


@cache
def function(name: str) -> Any:
    return ctypes.CFUNCTYPE(*(drivers.C_TYPES[code] for code in FUNCTIONS[name]))((name, library()))


def error(status: int, during: str) -> RunError:
    return RunError(f"{during} failed with {ERRORS.get(status, f'status {status}')}")


def create(name: str, *arguments: Any) -> int:
    """Call a function that gives an object, and a status through its last parameter."""
    status = ctypes.c_int32()
    handle: int = function(name)(*arguments, ctypes.byref(status))
    if status.value:
        raise error(status.value, name)
    return handle


def listed(name: str, *arguments: Any) -> list[int]:
    """The platforms or devices. An error means that there are none."""
    count = ctypes.c_uint32()
    if function(name)(*arguments, 0, None, ctypes.byref(count)) or not count.value:
        return []
    handles = (ctypes.c_void_p * count.value)()
    return [] if function(name)(*arguments, count.value, handles, None) else list(handles)


def info(name: str, *arguments: Any) -> bytes:
    """What a `clGet…Info` gives for a constant's name; nothing if the driver does not know it."""
    size, query = ctypes.c_size_t(), (*arguments[:-1], CONSTANTS[arguments[-1]])
    if function(name)(*query, 0, None, ctypes.byref(size)):
        return b""
    data = ctypes.create_string_buffer(size.value)
    return b"" if function(name)(*query, size.value, data, None) else data.raw
