"""Writing programs in the nvgpu and nvvm dialects, and running them on a card or on the CPU."""

import numpy as np
import pytest

import mlirun
from mlirun.runtime import devices

from helpers import support

EXAMPLE = (support.ROOT / "examples/hopper_matmul.mlir").read_text()
CONSTANTS = "\n".join(
    f"%c{x} = arith.constant {x} : index" for x in (0, 1, 2, 4, 8, 16, 32, 64, 128)
)
SHARED = "#gpu.address_space<workgroup>"
BYTES = f"memref<?xi8, {SHARED}>"
BARRIER = f"!nvgpu.mbarrier.group<memorySpace = {SHARED}>"
FENCE = "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}"

# The same expected values hold for the card and for its emulation, with and without the checker.
on_each_route = pytest.mark.parametrize(
    "route", ["cuda", "cpu", pytest.param("check", marks=pytest.mark.slow)]
)


def launch(body, threads=32, blocks=1, options="", shared=0):
    room = f"%room = arith.constant {shared} : i32" if shared else ""
    return f"""{room}
    gpu.launch {options} blocks(%x, %y, %z) in (%gx = %c{blocks}, %gy = %c1, %gz = %c1)
               threads(%t, %ty, %tz) in (%bx = %c{threads}, %by = %c1, %bz = %c1)
               {room and "dynamic_shared_memory_size %room"} {{
      {body}
      gpu.terminator
    }}"""


def function(name, parameters, body):
    return f"func.func @{name}({parameters}) {{\n{CONSTANTS}\n{body}\nreturn\n}}\n"


def tensor_map(tile, swizzle="none", oob="zero"):
    options = f"swizzle = {swizzle}, l2promo = none, oob = {oob}, interleave = none"
    return f"!nvgpu.tensormap.descriptor<tensor = {tile}, {options}>"


def compiled(text, route="cuda"):
    if route != "cuda":
        return mlirun.compile(text, "cpu", check=route == "check")
    support.need_device("cuda")
    if "sm_90" not in devices.find("cuda")[0].description:
        support.absent("hopper", "the card is of another generation")
    return mlirun.compile(text, "cuda")


def small(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)
