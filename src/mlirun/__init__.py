"""Compile and run MLIR programs, from GPU kernels to tensors."""

from __future__ import annotations

import sys

if sys.platform != "linux":
    raise ImportError(
        "mlirun runs only on Linux, so use WSL 2 on Windows, and a container or virtual machine"
        " on macOS"
    )

from mlirun.support.errors import CompileError, Error, RunError
from mlirun.version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mlirun.program.api import compile, devices
else:

    def __getattr__(name: str) -> object:
        if name not in ("compile", "devices"):
            raise AttributeError(f"module 'mlirun' has no attribute '{name}'")
        from mlirun.program import api  # The commands start faster without it.

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = ["CompileError", "Error", "RunError", "__version__", "compile", "devices"]
