"""Reading the capsules of the DLPack protocol."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from mlirun.program.compile.elements import FLOAT8_FORMATS

CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 10, 11, 13
ON_HOST = (CPU, CUDA_HOST, ROCM_HOST)
WITH_STREAMS = (CUDA, CUDA_MANAGED)

_SAME_AS = {CUDA_HOST: CPU, ROCM_HOST: CPU, CUDA_MANAGED: CUDA}
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_NAMED = dict(enumerate(["bool", *(f"float8_{name.lower()}" for name in FLOAT8_FORMATS)], 6))
_READ_ONLY_OR_COPIED = 3
_VERSIONED = b"dltensor_versioned"


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(
    array: Any, stream: int | None
) -> tuple[object, int, tuple[str, tuple[int, ...], tuple[int, ...], tuple[int, int], bool]]:
    """A capsule, the address that is valid while it lives, and the fields of a `Layout`."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    name = _name_of(capsule)
    if name == _VERSIONED:
        managed = _Versioned.from_address(_pointer_in(capsule, name))
        if managed.version[0] != 1:  # Nothing else in it can be read.
            raise BufferError(f"its DLPack version is {managed.version[0]}, and only 1 is known")
        tensor, is_writable = managed.tensor, not managed.flags & _READ_ONLY_OR_COPIED
    else:
        tensor, is_writable = _Tensor.from_address(_pointer_in(capsule, name)), True
    shape = tuple(tensor.shape[: tensor.rank])
    strides = tuple(tensor.strides[: tensor.rank]) if tensor.strides else row_major(shape)
    kind = _KINDS.get(tensor.code, f"DLPack type {tensor.code} of width ")
    dtype = _NAMED.get(tensor.code, f"{kind}{tensor.bits}")
    place = _SAME_AS.get(tensor.device_type, tensor.device_type)
    device = place, 0 if place == CPU else tensor.device_id
    dtype += f"x{tensor.lanes}" if tensor.lanes != 1 else ""
    address = (tensor.data or 0) + tensor.byte_offset
    return capsule, address, (dtype, shape, strides, device, is_writable)


def row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for dim in range(len(shape) - 1, 0, -1):
        strides[dim - 1] = strides[dim] * shape[dim]
    return tuple(strides)
