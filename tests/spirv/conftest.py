"""The `launch` fixture: one kernel on NumPy arguments, through the pipeline of `mlirun run`."""

import ctypes

import numpy as np
import pytest

from mlirun.dialects.gpu.kernels import selected_object
from mlirun.ir import types as t
from mlirun.passes.pipelines.run import RunPipeline
from mlirun.program.call.loading import load
from mlirun.program.compile import host_code, lowering
from mlirun.runtime import devices
from mlirun.runtime.link.libraries import Libraries

from helpers import support
from helpers.spirv_kernels import LAVAPIPE, parse, validate

# No narrow storage and no subgroup instructions, so that their stand-ins run too.
LEAN = LAVAPIPE._replace(
    capabilities=("PhysicalStorageBufferAddresses", "Int64", "Float64", "Int64Atomics")
)


def _owner(array):
    return _owner(array.base) if isinstance(array.base, np.ndarray) else array


def _memref(name, array, type):
    """The ops that copy an array into a memref, and those that copy it back."""
    owner = _owner(array)
    flat, size = f"memref<{owner.size}x{type.element}>", array.itemsize
    before = f"""
      {name}_flat = memref.alloc() : {flat}
      {name}_array = arith.constant {owner.ctypes.data} : index
      {name}_bytes = arith.constant {owner.nbytes} : index
      {name}_start = memref.extract_aligned_pointer_as_index {name}_flat : {flat} -> index
      func.call @memcpy({name}_start, {name}_array, {name}_bytes) : (index, index, index) -> ()
      {name} = memref.reinterpret_cast {name}_flat
        to offset: [{(array.ctypes.data - owner.ctypes.data) // size}], sizes: {list(array.shape)},
        strides: {[stride // size for stride in array.strides]} : {flat} to {type}"""
    after = f"""
      {name}_end = memref.extract_aligned_pointer_as_index {name}_flat : {flat} -> index
      func.call @memcpy({name}_array, {name}_end, {name}_bytes) : (index, index, index) -> ()"""
    return before, after


def _scalar(name, number, type):
    bits = int.from_bytes(number.tobytes(), "little")
    return f"{name} = arith.constant {bits:#x} : {type}", ""


def _with_main(source, grid, block, arguments, shared):
    types = parse(source).find("gpu.func")[0]["function_type"].inputs
    moves = [
        (_memref if isinstance(type, t.MemRefType) else _scalar)(f"%p{at}", argument, type)
        for at, (argument, type) in enumerate(zip(arguments, types, strict=True))
    ]
    lines = [
        "func.func private @memcpy(index, index, index)",
        "func.func @main() {",
        *(f"%n{at} = arith.constant {size} : index" for at, size in enumerate(grid + block)),
        f"%shared = arith.constant {shared} : i32",
        *(before for before, _ in moves),
        "gpu.launch_func @m::@k blocks in (%n0, %n1, %n2) threads in (%n3, %n4, %n5)",
        "dynamic_shared_memory_size %shared",
        f"args({', '.join(f'%p{at} : {type}' for at, type in enumerate(types))})",
        *(after for _, after in moves),
        "return } }",
    ]
    return source.removesuffix("}") + "\n".join(lines)


@pytest.fixture(params=["vulkan", "vulkan-lean", "opencl"])
def launch(request):
    kind, _, is_lean = request.param.partition("-")
    support.need_device(kind)
    device = devices.open_device(kind)

    def run(source, grid, block, *arguments, shared=0):
        module = parse(_with_main(source, grid, block, arguments, shared))
        lowering.lower(module, [RunPipeline()], LEAN if is_lean else device.target)
        program = load(host_code.build(module, ["main"], device), ["main"], device, Libraries([]))
        try:
            program.call("main", (ctypes.c_uint64 * 1)())
            program.finish()
        finally:
            program.close()
        for binary in module.find("gpu.binary"):
            validate(selected_object(binary).data, "spv1.2" if kind == "opencl" else "vulkan1.2")

    return run
