"""An open OpenCL device, with one in-order queue. It lasts as long as the process."""

from __future__ import annotations

import atexit
import ctypes
import struct
import sys
from ctypes import addressof, byref, c_void_p
from dataclasses import dataclass, field
from functools import cache
from string import Template
from typing import Any

from mlirun.runtime.devices import drivers
from mlirun.runtime.devices.base import (
    CHECK_HINT,
    OUTSIDE_BUFFER,
    RAISED,
    Allocation,
    Device,
    out_of_memory,
    outside_buffer,
)
from mlirun.runtime.devices.opencl import loader
from mlirun.runtime.devices.opencl.loader import CONSTANTS, create, function
from mlirun.runtime.devices.opencl.physical import EXTENSIONS, Physical
from mlirun.runtime.native import abi, bridge, jit
from mlirun.runtime.native.regions import Regions
from mlirun.support.errors import RunError, count
from mlirun.support.text import to_bytes
from mlirun.targets.spirv import barriers, interface
from mlirun.targets.target import POCL, Target

_ALIGNMENT = 256
_MOST_BLOCKS, _MOST_THREADS = 2**31 - 1, 1024
_MOST_IN_GRID = 2**32 - 1  # OpenCL names no limit, but PoCL counts the blocks in 32 bits.
_SPIRV_VERSION = (1, 2)  # Later ones add nothing that kernels use.
_NATIVE = {
    "GLOBAL": -1,
    "LOCAL": -2,
    "OUTSIDE_BUFFER": OUTSIDE_BUFFER,
    "MOST_QUEUED": 1024,
    "RAISED": RAISED,
    "EVENT_STATUS": CONSTANTS["CL_EVENT_COMMAND_EXECUTION_STATUS"],
}


class Queue(ctypes.Structure):
    """`table` has a region for each allocation. `refuse` and `prepare_narrow` are Python."""

    _fields_ = abi.fields("handle table semaphore refuse prepare_narrow", "queued")


class Entry(ctypes.Structure):
    """A kernel. `widths` has a scalar's bytes, GLOBAL or LOCAL for each of `count` parameters.

    A launch may leave out those from `needed` on. If `avoids_narrow`, a block that is 1 wide
    along x runs another form: the first for a lone thread, and the others with y or z for x.
    """

    _fields_ = abi.fields("handle form_0 form_1 form_2 widths", "count needed avoids_narrow")


@dataclass
class _Module:
    code: bytes
    interface: interface.Interface
    programs: dict[int | None, int]  # By their forms; None is the usual one.
    kernels: dict[str, abi.Kernel] = field(default_factory=dict)


@cache
def _library() -> jit.Library:
    bridge.library()
    text = Template(jit.read_sources(__file__, "calls.ll")).substitute(_NATIVE)
    imports = drivers.addresses(loader.library(), drivers.declared(text, "cl"))
    return jit.own_library(text + abi.accessors((Queue, Entry)), imports)


class OpenCLDevice(Device):
    kind = "opencl"
    maps_host_memory = False
    checks_pointers = True

    def __init__(self, ordinal: int, physical: Physical) -> None:
        super().__init__(ordinal)
        self._physical = physical
        self.target = Target(
            self.kind,
            most_shared_bytes=physical.number("CL_DEVICE_LOCAL_MEM_SIZE"),
            spirv_version=min(physical.spirv_version, _SPIRV_VERSION),
            capabilities=tuple(sorted(physical.capabilities)),
            quirks=POCL if "pocl" in physical.text("CL_DEVICE_VERSION").lower() else (),
        )
        self._is_fine_grained = physical.has(
            "CL_DEVICE_SVM_CAPABILITIES", "CL_DEVICE_SVM_FINE_GRAIN_BUFFER"
        )
        handle = c_void_p(physical.handle)
        self._context = create("clCreateContext", None, 1, byref(handle), None, None)
        self._table = abi.State()
        self._regions = Regions(self._table)
        self._entries: dict[int, tuple[Entry, Any, interface.EntryPoint, _Module]] = {}
        self._semaphore = (ctypes.c_int64 * 4)()
        bridge.libc.sem_init(self._semaphore, 0, 0)
        self._queue = Queue(
            semaphore=addressof(self._semaphore),
            handle=create("clCreateCommandQueueWithProperties", self._context, handle, None),
            table=addressof(self._table),
            refuse=self.callback(self._refuse_count, c_void_p, ctypes.c_int64),
            prepare_narrow=self.callback(self._prepare_narrow, c_void_p, ctypes.c_int64),
        )
        names = ("launch", "synchronize", "copy", "fill")
        self.calls = abi.Calls(
            state=addressof(self._queue), **{x: _library()[f"mlirun_opencl_{x}"] for x in names}
        )
        atexit.register(self._rest)

    def _rest(self) -> None:
        """A driver that is unloaded while it works may crash."""
        if not (self.is_inherited or self.unfinished) and self.turn.acquire(blocking=False):
            function("clFinish")(self._queue.handle)
            self.turn.release()

    def load(self, code: bytes, level: int | None) -> _Module:
        physical, found = self._physical, interface.reflect(code)
        missing = (found.capabilities & set(EXTENSIONS)) - physical.capabilities
        found.check(self.kind, self.name, missing, physical.spirv_version)
        repeats_loads = "repeats_loads" in self.target.quirks and found.has_barriers
        code = barriers.with_volatile_loads(code) if repeats_loads else code
        return _Module(code, found, {None: self._build(code)})

    def _build(self, code: bytes) -> int:
        physical = self._physical
        program = create("clCreateProgramWithIL", self._context, code, len(code))
        is_exact = physical.has("CL_DEVICE_SINGLE_FP_CONFIG", "CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT")
        options = b"-cl-fp32-correctly-rounded-divide-sqrt" * is_exact
        if status := function("clBuildProgram")(program, 0, None, options, None, None):
            error = loader.error(status, f"building the kernels for {self.name}")
            log = loader.info(
                "clGetProgramBuildInfo", program, physical.handle, "CL_PROGRAM_BUILD_LOG"
            )
            error.epilogue = log.rstrip(b"\0\n").decode(errors="replace")
            function("clReleaseProgram")(program)
            raise error
        return program

    def unload(self, module: _Module) -> None:
        for kernel in module.kernels.values():
            entry = self._entries.pop(kernel.handle)[0]
            for handle in filter(None, (entry.handle, entry.form_0, entry.form_1, entry.form_2)):
                function("clReleaseKernel")(handle)
        for program in module.programs.values():
            function("clReleaseProgram")(program)

    def kernel(self, module: _Module, name: str) -> abi.Kernel:
        if name not in module.kernels:
            if name not in module.interface.entry_points:
                raise RunError(f"the binary has no kernel '{name}'")
            module.kernels[name] = self._create(module, module.interface.entry_points[name])
        return abi.Kernel.from_buffer_copy(module.kernels[name])

    def _create(self, module: _Module, point: interface.EntryPoint) -> abi.Kernel:
        physical, shared = self._physical, self.target.most_shared_bytes - point.shared_bytes
        if shared < 0:
            raise RunError(
                f"cannot launch '{point.name}' on {self.name}: it has {point.shared_bytes} bytes"
                f" of shared memory, but the limit is {self.target.most_shared_bytes}"
            )
        codes = [_NATIVE.get(each.kind.upper(), each.width) for each in point.parameters]
        widths = (ctypes.c_int64 * len(codes))(*codes)
        may_skip = module.interface.has_barriers or module.interface.has_loops
        entry = Entry(
            avoids_narrow=may_skip and "mistakes_skipped_barriers" in self.target.quirks,
            handle=create("clCreateKernel", module.programs[None], to_bytes(point.name)),
            widths=addressof(widths),
            count=len(codes),
            needed=len(codes) - (codes[-1:] == [_NATIVE["LOCAL"]]),
        )
        self._entries[addressof(entry)] = entry, widths, point, module
        most = loader.info(
            "clGetKernelWorkGroupInfo", entry.handle, physical.handle, "CL_KERNEL_WORK_GROUP_SIZE"
        )
        threads = min(_MOST_THREADS, int.from_bytes(most, sys.byteorder))
        block = struct.unpack_from("3N", physical.raw("CL_DEVICE_MAX_WORK_ITEM_SIZES"))
        sizes = (*[_MOST_BLOCKS] * 3, *(min(x, _MOST_THREADS) for x in block), 1, 1, 1, shared)
        return abi.Kernel(*sizes, handle=addressof(entry), threads=threads, blocks=_MOST_IN_GRID)

    def _prepare_narrow(self, handle: int, axis: int) -> None:
        entry, _, point, module = self._entries[handle]
        if axis not in module.programs:
            code = (
                barriers.with_axis_first(module.code, axis)
                if axis
                else barriers.for_lone_threads(module.code)
            )
            module.programs[axis] = self._build(code)
        setattr(
            entry,
            f"form_{axis}",
            create("clCreateKernel", module.programs[axis], to_bytes(point.name)),
        )

    def _refuse_count(self, handle: int, given: int) -> None:
        entry, _, point, _ = self._entries[handle]
        raise RunError(
            f"cannot launch '{point.name}' on {self.name}: it takes"
            f" {count(entry.needed, 'parameter')}, not {given}; the kernel and the host must"
            " agree on use-bare-pointers-for-kernels"
        )

    def allocate(self, size: int, is_shared: bool) -> Allocation:
        if is_shared and not self._is_fine_grained:
            raise RunError(
                f"{self.name} has no fine-grained shared virtual memory, which 'host_shared',"
                " 'gpu.printf' and assertions in kernels need"
            )
        # As under upstream's SYCL runtime, the host can touch any allocation if possible.
        flags = CONSTANTS["CL_MEM_READ_WRITE"]
        flags |= CONSTANTS["CL_MEM_SVM_FINE_GRAIN_BUFFER"] * self._is_fine_grained
        whole = size + -size % 4 + _ALIGNMENT  # A driver need not align to more than 128.
        start = function("clSVMAlloc")(self._context, flags, whole, 0)
        if not start:
            most = self._physical.number("CL_DEVICE_MAX_MEM_ALLOC_SIZE") - _ALIGNMENT
            raise out_of_memory(self.name, size, most)
        self._regions.add(abi.Region(start=start, end=start + whole))
        return Allocation(start + -start % _ALIGNMENT)

    def free(self, address: int) -> None:
        (region,) = self._regions.overlapping(address, address + 1)
        self._regions.remove(region)
        function("clSVMFree")(self._context, region.start)

    def explain(self, status: int) -> RunError:
        if status == OUTSIDE_BUFFER:
            return outside_buffer(self.name)
        error = loader.error(status, f"work on {self.name}")
        if loader.ERRORS.get(status) in ("CL_OUT_OF_RESOURCES", "CL_INVALID_COMMAND_QUEUE"):
            error.note("drivers also say this once they have lost the device, as by a bad address")
            error.note(CHECK_HINT)
        return error

    def resources(self, kernel: int) -> dict[str, int]:
        return {"shared_bytes": self._entries[kernel][2].shared_bytes}
