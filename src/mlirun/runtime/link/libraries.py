"""Where a program's outside symbols come from: its shared libraries, the runtime, the process."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from mlirun.runtime.link import shared
from mlirun.runtime.native import bridge

# Upstream's libraries that are built in, and the device that each stands for.
_BUILT_IN = {
    "mlir_cuda_runtime": "cuda",
    "mlir_rocm_runtime": "rocm",
    "mlir_vulkan_runtime": "vulkan",
    "vulkan-runtime-wrappers": "vulkan",
    "mlir_sycl_runtime": "opencl",
    "mlir_levelzero_runtime": "opencl",
    "mlir_spirv_cpu_runtime": None,
    "mlir_test_spirv_cpu_runner_c_wrappers": None,
    "mlir_runner_utils": None,
    "mlir_c_runner_utils": None,
    "mlir_float16_utils": None,
    "mlir_async_runtime": None,
}
_FILE_NAME = re.compile(r"(?:lib)?([\w-]+)(?:\.so[.\w]*|\.dylib|\.dll)?")
PRINTERS = ("printf", "puts", "putchar")  # The optimiser may turn one into another.
# Among the runtime's own functions, those that keep no pointer after they return.
_READERS = re.compile(r"(_mlir_ciface_)?(print|verifyMemRef|rtclock|nanoTime|mgpuMemGet)")
_WRITERS = re.compile(r"(_mlir_ciface_)?(fill|stdSort|shuffle)")
_ALLOCATORS = {
    "mlirAlloc": "malloc",
    "mlirAlignedAlloc": "aligned_alloc",
    "mlirFree": "free",
    "mlirAlignedFree": "free",
}


class Libraries:
    def __init__(self, paths: Iterable[str] = ()) -> None:
        self.device_kind: str | None = None
        own = []
        for path in filter(None, paths):
            match = _FILE_NAME.fullmatch(os.path.basename(path))
            if match and match[1] in _BUILT_IN:
                self.device_kind = self.device_kind or _BUILT_IN[match[1]]
            else:
                own.append(path)
        self._loaded = shared.load_together(own)

    @property
    def identity(self) -> str:
        """Changes when a library does, as far as its name leads to a file."""
        names = [each.path for each in self._loaded]
        stats = [os.stat(name) for name in names if os.path.exists(name)]
        return repr((names, [(each.st_size, each.st_mtime_ns) for each in stats]))

    def has(self, name: str) -> bool:
        return name in bridge.provided() or self.address(name) is not None

    def access(self, name: str) -> str | None:
        """Whether a function "reads", or also "writes", its arguments. Only the runtime's say."""
        if name not in bridge.provided() or self.own_address(name):
            return None
        return "reads" if _READERS.match(name) else "writes" if _WRITERS.match(name) else None

    def own_address(self, name: str) -> int | None:
        """That in the first of the user's libraries to define it."""
        return next(filter(None, (library.find(name) for library in self._loaded)), None)

    def address(self, name: str) -> int | None:
        """None if the symbol is missing. The first library to define it wins."""
        if found := self.own_address(name):
            return found
        name = _ALLOCATORS.get(name, name)
        for own in (name, f"mlirun_{name}"):  # The second stands in for the C library's.
            if own in bridge.provided():
                return bridge.library()[own]
        return shared.find(bridge.libc, name)
