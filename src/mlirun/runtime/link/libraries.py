"""Where a program's outside symbols come from: its shared libraries, the runtime, the process."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Iterable

from mlirun.runtime.native import bridge
from mlirun.support.errors import RunError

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
        self._loaded: list[ctypes.CDLL] = []
        for path in filter(None, paths):
            match = _FILE_NAME.fullmatch(os.path.basename(path))
            if match and match[1] in _BUILT_IN:
                self.device_kind = self.device_kind or _BUILT_IN[match[1]]
            else:
                self._loaded.append(_load(path))

    @property
    def identity(self) -> str:
        """Changes when a library does, as far as its name leads to a file."""
        stats = [os.stat(each._name) for each in self._loaded if os.path.exists(each._name)]
        names = [each._name for each in self._loaded]
        return repr((names, [(each.st_size, each.st_mtime_ns) for each in stats]))

    def has(self, name: str) -> bool:
        return name in bridge.provided() or self.address(name) is not None

    def access(self, name: str) -> str | None:
        """Whether a function "reads", or also "writes", its arguments. Only the runtime's say."""
        if name not in bridge.provided() or self._from_loaded(name):
            return None
        return "reads" if _READERS.match(name) else "writes" if _WRITERS.match(name) else None

    def _from_loaded(self, name: str) -> int | None:
        for library in self._loaded:
            if (found := _find(library, name)) and found != _find(bridge.libc, name):
                return found
        return None

    def address(self, name: str) -> int | None:
        """None if the symbol is missing. The first library to define it wins."""
        if found := self._from_loaded(name):
            return found
        name = _ALLOCATORS.get(name, name)
        for own in (name, f"mlirun_{name}"):  # The second stands in for the C library's.
            if own in bridge.provided():
                return bridge.library()[own]
        return _find(bridge.libc, name)


def _find(library: ctypes.CDLL, name: str) -> int | None:
    try:
        return bridge.address_of(library[name])
    except (AttributeError, ValueError):
        return None


def _load(path: str) -> ctypes.CDLL:
    # A file in the working directory comes first; a bare name is then left to the system's search.
    located = os.path.abspath(path) if os.path.exists(path) else path
    try:
        return ctypes.CDLL(located, ctypes.RTLD_GLOBAL)
    except OSError as error:
        reason = str(error).removeprefix(f"{located}: ")
        raise RunError(f"cannot load the library '{path}': {reason}") from None
