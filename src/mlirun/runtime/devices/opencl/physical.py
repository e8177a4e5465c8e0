"""The OpenCL devices of this machine, and what each can do."""

from __future__ import annotations

import os
import re
import sys
from functools import cache

from mlirun.runtime.devices.base import Absent
from mlirun.runtime.devices.opencl import loader
from mlirun.runtime.devices.opencl.loader import CONSTANTS

# The extensions that each optional SPIR-V capability needs.
EXTENSIONS = {
    "Float16": {"cl_khr_fp16"},
    "Float64": {"cl_khr_fp64"},
    "Int64Atomics": {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"},
}
_SET_BY_POCL = "HWLOC_PLUGINS_PATH"
_REMEDY = "install a driver that takes SPIR-V, such as Intel's or conda-forge's pocl-cpu"


class Physical:
    def __init__(self, handle: int) -> None:
        self.handle = handle
        self.name = self.text("CL_DEVICE_NAME")
        self.is_gpu = not self.has("CL_DEVICE_TYPE", "CL_DEVICE_TYPE_CPU")
        versions = re.findall(r"SPIR-V_(\d+)\.(\d+)", self.text("CL_DEVICE_IL_VERSION"))
        self.spirv_version = max(((int(x), int(y)) for x, y in versions), default=(0, 0))
        present = set(self.text("CL_DEVICE_EXTENSIONS").split())
        self.capabilities = {name for name, needs in EXTENSIONS.items() if needs <= present}

    def raw(self, name: str) -> bytes:
        return loader.info("clGetDeviceInfo", self.handle, name)

    def text(self, name: str) -> str:
        return self.raw(name).rstrip(b"\0 ").decode(errors="replace")

    def number(self, name: str) -> int:
        return int.from_bytes(self.raw(name), sys.byteorder)

    def has(self, name: str, flag: str) -> bool:
        return bool(self.number(name) & CONSTANTS[flag])

    @property
    def description(self) -> str:
        version = " ".join(self.text("CL_DEVICE_VERSION").split()[:2])
        return f"{self.name}, {version}, {self.number('CL_DEVICE_GLOBAL_MEM_SIZE') / 2**30:.0f} GiB"

    @property
    def defect(self) -> str | None:
        if self.spirv_version == (0, 0):
            return "takes no SPIR-V"
        if not self.number("CL_DEVICE_SVM_CAPABILITIES"):
            return "has no shared virtual memory"
        return None if self.number("CL_DEVICE_ADDRESS_BITS") == 64 else "has no 64-bit addresses"


@cache
def usable() -> list[Physical]:
    found = [
        Physical(handle)
        for platform in loader.listed("clGetPlatformIDs")
        for handle in loader.listed("clGetDeviceIDs", platform, CONSTANTS["CL_DEVICE_TYPE_ALL"])
    ]
    # PoCL sets this as it starts, where all that the caller starts later would inherit it.
    os.unsetenv(_SET_BY_POCL)
    if _SET_BY_POCL in os.environ:
        os.putenv(_SET_BY_POCL, os.environ[_SET_BY_POCL])
    if not found:
        raise Absent(f"no OpenCL driver sees a device; {_REMEDY}")
    if all(each.defect for each in found):
        raise Absent(f"{found[0].name} {found[0].defect}; {_REMEDY}")
    return [each for each in found if not each.defect]
