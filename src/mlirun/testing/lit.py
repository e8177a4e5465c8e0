"""The tools, substitutions and features of a lit suite. Users know this as `mlirun.lit`."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sysconfig
from typing import Any

from mlirun.program.api import devices

_TOOLS = {
    "mlir-opt": "mlirun-opt",
    "mlir-runner": "mlirun-runner",
    "mlir-cpu-runner": "mlirun-runner",
    "mlir-translate": "mlirun-translate",
}
_LIBRARIES = (
    "runner_utils c_runner_utils float16_utils async_runtime cuda_runtime rocm_runtime"
    " vulkan_runtime sycl_runtime levelzero_runtime spirv_cpu_runtime"
)
# lit hides most of the environment from tests. These choose devices, drivers and the cache.
_PASSED_ON = re.compile(r"(MLIRUN|CUDA|VK|OCL|POCL|HIP|ROCM|XDG)_|HOME$|LD_LIBRARY_PATH$")


def configure(config: Any) -> None:
    """Give a lit `config` the tools, upstream's substitutions, and a feature for each device.

    What `config` has already is kept. By default, tests are `.mlir` files with `RUN` lines.
    """
    from lit.formats import ShTest

    config.suffixes = config.suffixes or [".mlir"]
    config.test_format = config.test_format or ShTest()
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    config.environment["PATH"] = os.pathsep.join([search, config.environment.get("PATH", "")])
    config.environment.update((k, v) for k, v in os.environ.items() if _PASSED_ON.match(k))
    config.available_features.update(name.partition(":")[0] for name in devices())
    substitutions = {_word(theirs): ours for theirs, ours in _TOOLS.items()}
    substitutions |= {f"%mlir_{name}": f"libmlir_{name}.so" for name in _LIBRARIES.split()}
    substitutions |= {
        "%mlir_lib_dir": ".",
        "%shlibext": ".so",
        "%gpu_compilation_format": "fatbin",
        "%chip": _amd_chip(),
    }
    for tool in ("FileCheck", "not", "count"):  # Debian's end in their version.
        versions = (shutil.which(f"{tool}-{version}") for version in range(30, 13, -1))
        if not shutil.which(tool, path=search) and (found := next(filter(None, versions), None)):
            substitutions[_word(tool)] = shlex.quote(found)
    taken = {pattern for pattern, _ in config.substitutions}
    config.substitutions += [pair for pair in substitutions.items() if pair[0] not in taken]


def _word(tool: str) -> str:
    return rf"(?<![\w./=-]){tool}(?![\w./=-])"


def _amd_chip() -> str:
    from mlirun.runtime import devices as known
    from mlirun.runtime.devices.base import Absent

    try:
        named = re.search(r"gfx\w+", known.find("rocm")[0].description)
    except Absent:
        named = None
    return named[0] if named else "gfx90a"
