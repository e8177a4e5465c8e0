"""LLVM's linker, through llvmlite's C functions. Its Python side would take a third of a start.

These functions may change with any release of llvmlite, so `pyproject.toml` names one.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_size_t, c_uint8, c_uint64, c_void_p
from functools import cache
from importlib import import_module
from typing import Any

from mlirun.support.errors import Error, RunError

_OBJECT, _LIBRARY = 2, 3
_PROCESS = ""  # As the name of a library.


class _Part(ctypes.Structure):
    _fields_ = (("kind", c_uint8), ("data", c_char_p), ("size", c_size_t))


class _Symbol(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("address", c_uint64))


@cache
def _llvm() -> ctypes.CDLL:
    try:
        folder = os.path.dirname(import_module("llvmlite").__file__ or "")
        llvm = ctypes.CDLL(os.path.join(folder, "binding", "libllvmlite.so"))
    except (ImportError, OSError) as error:
        raise Error(f"llvmlite does not load ({error}); reinstall it") from None
    for name in ("CreateLLJITCompiler", "LLJIT_Link", "LLJITLookup"):
        getattr(llvm, f"LLVMPY_{name}").restype = c_void_p
    return llvm


def _made(name: str, *arguments: Any) -> c_void_p:
    message = c_char_p()
    if made := getattr(_llvm(), f"LLVMPY_{name}")(*arguments, byref(message)):
        return c_void_p(made)
    reason = (message.value or b"").decode(errors="replace")
    _llvm().LLVMPY_DisposeString(message)
    raise RunError(f"cannot link the compiled code: {reason}")


@cache
def _engine() -> c_void_p:
    """It is never closed, since native threads may run its code until the process has ended."""
    _llvm().LLVMPY_InitializeNativeTarget()
    _llvm().LLVMPY_InitializeNativeAsmPrinter()
    for name in ("libm.so.6", "libgcc_s.so.1"):  # Generated code calls into both.
        with suppress(OSError):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    this_machine, is_quiet, uses_jit_link = None, True, True
    return _made("CreateLLJITCompiler", this_machine, is_quiet, uses_jit_link)


def link(
    name: str, code: bytes, seen: Sequence[str], imports: Mapping[str, int], exports: Iterable[str]
) -> tuple[c_void_p, dict[str, int]]:
    """A new library, which sees `imports`, then those `seen`, then the process; and its exports."""
    others = ((_LIBRARY, each.encode()) for each in (*seen, _PROCESS))
    parts = (_Part * (len(seen) + 2))(*(_Part(x, y, len(y)) for x, y in ((_OBJECT, code), *others)))
    given, wanted = (
        (_Symbol * len(symbols))(*(_Symbol(x.encode(), y) for x, y in symbols.items()))
        for symbols in (imports, dict.fromkeys(exports, 0))
    )
    lists = (x for each in (parts, given, wanted) for x in (each, c_size_t(len(each))))
    tracker = _made("LLJIT_Link", _engine(), name.encode(), *lists)
    return tracker, {each.name.decode(): each.address for each in wanted}


def look_up(library: str, name: str) -> tuple[c_void_p, int]:
    address = c_uint64()
    tracker = _made("LLJITLookup", _engine(), library.encode(), name.encode(), byref(address))
    return tracker, address.value


def unload(tracker: c_void_p) -> None:
    _llvm().LLVMPY_LLJIT_Dylib_Tracker_Dispose(tracker, byref(c_char_p()))
