"""The targets that a name alone describes."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import cache

from mlirun.support.errors import Error
from mlirun.targets.cpu import LANES, MOST_SHARED_BYTES
from mlirun.targets.target import NVIDIA_VULKAN, POCL, MatrixProduct, Target

NAMES = "cpu, vulkan, opencl, or a chip such as sm_90a or gfx90a"

_CACHE_SIZES = (188, 191, 194)  # The C library's _SC_LEVEL1_DCACHE_SIZE, and those of 2 and 3.
_LONG_GRID = 2**31 - 1
_VECTOR_BYTES = {"avx512f": 64, "avx2": 32}
_WMMA_SHAPES = ((16, 16, 16), (32, 8, 16), (8, 32, 16))
# The types of the factors and the sum, with the oldest chip that multiplies them.
_WMMA_TYPES = {("f16", "f16"): 70, ("f16", "f32"): 70, ("si8", "i32"): 72, ("bf16", "f32"): 80}
_DESKTOP_CAPABILITIES = (
    "PhysicalStorageBufferAddresses Int64 Float64 Int64Atomics StorageBuffer8BitAccess"
    " StorageBuffer16BitAccess GroupNonUniformBallot GroupNonUniformShuffle"
    " GroupNonUniformArithmetic SignedZeroInfNanPreserve"
)

# For compiling without a device. The driver may be any, so they have the quirks of the likeliest.
TYPICAL_VULKAN = Target(
    "vulkan", capabilities=tuple(_DESKTOP_CAPABILITIES.split()), quirks=NVIDIA_VULKAN
)
TYPICAL_OPENCL = Target(
    "opencl", spirv_version=(1, 2), capabilities=("Float64", "Int64Atomics"), quirks=POCL
)


class UnknownTarget(Error):
    """A name that is no target's."""


def named(name: str) -> Target:
    if name == "cpu":
        return cpu()
    if name in ("vulkan", "opencl"):
        return TYPICAL_VULKAN if name == "vulkan" else TYPICAL_OPENCL
    if re.fullmatch(r"sm_\d{2,3}[af]?", name):
        return cuda(name)
    if re.fullmatch(r"gfx\d{2,3}[0-9a-f]", name):
        return rocm(name)
    raise UnknownTarget(f"unknown target '{name}'; give {NAMES}")


@cache
def processor() -> str:
    """The lines that tell this machine's processor from others."""
    with suppress(OSError), open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
        lines = file.read(8192).partition("\n\n")[0].splitlines()
        return "\n".join(x for x in lines if x.startswith(("model", "flags", "Features", "CPU ")))
    return ""


def cpu(subgroup_size: int = LANES) -> Target:
    """This machine's, unless `MLIRUN_CPU` names another."""
    chip = os.environ.get("MLIRUN_CPU") or "native"
    flags = processor().split() if chip == "native" else []
    width = max((size for flag, size in _VECTOR_BYTES.items() if flag in flags), default=16)
    caches = map(os.sysconf, _CACHE_SIZES) if chip == "native" else ()
    return Target(
        "cpu",
        chip,
        subgroup_size,
        MOST_SHARED_BYTES,
        most_blocks_in_a_row=_LONG_GRID,
        processors=len(os.sched_getaffinity(0)),
        vector_bytes=width,
        vector_registers=16 if os.uname().machine == "x86_64" and width < 64 else 32,
        cache_bytes=tuple(size for size in caches if size > 0),
    )


def cuda(chip: str, processors: int = 132) -> Target:
    number = int(chip.strip("sm_af"))
    types = [pair for pair, oldest in _WMMA_TYPES.items() if number >= oldest]
    products = tuple(MatrixProduct(*shape, *pair) for pair in types for shape in _WMMA_SHAPES)
    return Target(
        "cuda",
        chip,
        most_shared_bytes=48 << 10,
        most_threads=1024,
        most_blocks_in_a_row=_LONG_GRID,
        processors=processors,
        matrix_products=products,
    )


def rocm(chip: str) -> Target:
    from mlirun.targets.amdgpu.chips import lanes

    return Target("rocm", chip, lanes(chip), most_shared_bytes=64 << 10, most_threads=1024)
