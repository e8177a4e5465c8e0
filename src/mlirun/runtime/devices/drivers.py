"""Opening a driver's library, and saying what is wrong with one that does not serve."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterable
from typing import Any

from mlirun.runtime.devices.base import Absent
from mlirun.runtime.native import bridge

# The letters in which the tables of a driver's interface give types.
C_TYPES: dict[str, Any] = {
    "-": None,
    "c": ctypes.c_char,
    "B": ctypes.c_uint8,
    "f": ctypes.c_float,
    "i": ctypes.c_int32,
    "I": ctypes.c_uint32,
    "Q": ctypes.c_uint64,
    "P": ctypes.c_void_p,
}


def open_library(paths: list[str], remedy: str, mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    """The first of `paths` that loads."""
    faults = []
    for path in paths:
        try:
            return ctypes.CDLL(path, mode)
        except OSError as error:
            if not str(error).startswith(f"{path}: cannot open shared object file: No such"):
                faults.append(f"{path} cannot be loaded ({error}); reinstall it")
    raise Absent(faults[0] if faults else f"{paths[0].rpartition('/')[2]} was not found; {remedy}")


def require(library: ctypes.CDLL, functions: Iterable[str]) -> None:
    for name in functions:
        if not hasattr(library, name):
            raise Absent(f"{library._name} lacks {name}; it is too old or damaged, so update it")


def declared(text: str, prefix: str) -> list[str]:
    """The driver's functions that LLVM IR calls."""
    return re.findall(rf"^declare \w+ @({prefix}[A-Z]\w*)", text, re.MULTILINE)


def addresses(library: ctypes.CDLL, functions: list[str]) -> dict[str, int]:
    require(library, functions)
    return {name: bridge.address_of(library[name]) for name in functions}


def optional(library: ctypes.CDLL, name: str) -> int | None:
    return bridge.address_of(library[name]) if hasattr(library, name) else None


def skip_exit_handlers() -> None:
    """Those of a driver would wait for its device, or take memory away from under a kernel."""
    bridge.libc.on_exit(bridge.libc._exit, None)
    bridge.libc["__cxa_atexit"](bridge.libc.fflush, None, None)  # The last one runs first.
