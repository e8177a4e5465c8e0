"""What `--help` adds to the list of flags, and what `--version` says."""

from __future__ import annotations

import platform

from mlirun.version import __version__

EXAMPLES = {
    "mlirun": [
        "mlirun devices",
        "mlirun run saxpy.mlir",
        "mlirun run --help",
    ],
    "mlirun run": [
        "mlirun run saxpy.mlir --device cpu --profile",
        "mlirun run saxpy.mlir -e saxpy --input 2 --input 2xf32=1,2 --input 2xf32=10",
    ],
    "mlirun compare": ["mlirun compare saxpy.mlir --rtol 1e-3"],
    "mlirun bench": ["mlirun bench saxpy.mlir --repeat 100 --json"],
    "mlirun compile": [
        "mlirun compile saxpy.mlir --target sm_90a --emit asm",
        "mlirun compile saxpy.mlir --target vulkan --emit binary -o saxpy.spv",
    ],
    "mlirun devices": ["mlirun devices --json"],
    "mlirun cache": ["mlirun cache info"],
    "mlirun-opt": [
        "mlirun-opt saxpy.mlir --gpu-kernel-outlining --canonicalize",
        "mlirun-opt saxpy.mlir --gpu-lower-to-nvvm-pipeline=cubin-format=isa",
        "mlirun-opt --list-passes",
    ],
    "mlirun-runner": [
        "mlirun compile saxpy.mlir --target cpu | mlirun-runner --entry-point-result=void"
    ],
    "mlirun-translate": [
        "mlirun compile saxpy.mlir --target cpu | mlirun-translate --mlir-to-llvmir"
    ],
}
_OVERVIEW = """
environment:
  MLIRUN_DEVICE     the default device: cuda, rocm, vulkan, opencl or cpu
  MLIRUN_CACHE_DIR  where compiled programs are kept

mlirun-opt, mlirun-runner and mlirun-translate stand in for upstream's tools.
"""
_STATUSES = "Exit status: 0 for success, 1 for a failure, 2 for a wrong command line."


def closing_words(command: str) -> str:
    examples = "".join(f"  {line}\n" for line in EXAMPLES[command])
    return f"\nexamples:\n{examples}{_OVERVIEW * (command == 'mlirun')}\n{_STATUSES}\n"


def versions() -> str:
    try:
        import llvmlite.binding

        llvm = ".".join(map(str, llvmlite.binding.llvm_version_info))
        backend = f"llvmlite {llvmlite.__version__} (LLVM {llvm})"
    except (ImportError, OSError) as error:
        backend = f"llvmlite does not load: {error}"
    python = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return f"mlirun {__version__}\n{backend}\n{python}\n"
