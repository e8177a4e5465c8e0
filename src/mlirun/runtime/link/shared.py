"""A program's own shared libraries. They see each other, and no other program sees them."""

from __future__ import annotations

import ctypes
import os
import struct
import weakref
from collections.abc import Sequence
from contextlib import suppress

from mlirun.runtime.native import bridge
from mlirun.support import elf
from mlirun.support.errors import RunError

_INIT, _DESTROY = "__mlir_execution_engine_init", "__mlir_execution_engine_destroy"
_REMOVED = 2**64 - 8  # Marks a bucket.


class _StringMap(ctypes.Structure):
    """`llvm::StringMap<void *>`. An entry is the length of its name, its value, and the name."""

    _fields_ = (
        ("buckets", ctypes.POINTER(ctypes.c_size_t)),
        *((name, ctypes.c_uint) for name in ("size", "items", "removed", "entry_size")),
    )


class SharedLibrary:
    """One that has upstream's two hooks is started now, and ended when it is dropped."""

    def __init__(self, path: str) -> None:
        self.path, self._exported = _located(path), dict[str, int]()
        try:
            self._library = ctypes.CDLL(self.path, ctypes.RTLD_LOCAL)
        except OSError as error:
            reason = str(error).removeprefix(f"{self.path}: ")
            raise RunError(f"cannot load the library '{path}': {reason}") from None
        if (start := self.find(_INIT)) and (end := self.find(_DESTROY)):
            self._exported = _start(start)
            weakref.finalize(self, ctypes.CFUNCTYPE(None)(end))

    def find(self, name: str) -> int | None:
        """Not what it merely takes from the C library."""
        found = self._exported.get(name) or find(self._library, name)
        return found if found != find(bridge.libc, name) else None


def load_together(paths: Sequence[str]) -> list[SharedLibrary]:
    if len(paths) > 1:
        from tempfile import NamedTemporaryFile

        # The loader lets those that one library needs see each other. A fault shows again below.
        with (
            NamedTemporaryFile() as file,
            open("/proc/self/exe", "rb") as python,
            suppress(OSError),
        ):
            file.write(elf.needing(map(_located, paths), machine=python.read(20)[18:]))
            file.flush()
            ctypes.CDLL(file.name, ctypes.RTLD_LOCAL)
    return list(map(SharedLibrary, paths))


def find(library: ctypes.CDLL, name: str) -> int | None:
    try:
        return bridge.address_of(library[name])
    except (AttributeError, ValueError):
        return None


def _located(path: str) -> str:
    """A file in the working directory comes first; a bare name is left to the system's search."""
    return os.path.abspath(path) if os.path.exists(path) else path


def _start(hook: int) -> dict[str, int]:
    """The symbols that it puts in the map."""
    table, found = _StringMap(entry_size=16), {}
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(hook)(ctypes.byref(table))
    for entry in table.buckets[: table.size] if table.size else ():
        if entry not in (0, _REMOVED):
            length, address = struct.unpack("NP", bridge.memory(entry, 16))
            found[os.fsdecode(ctypes.string_at(entry + 16, length))] = address
            bridge.libc.free(ctypes.c_void_p(entry))
    bridge.libc.free(table.buckets)
    return found
