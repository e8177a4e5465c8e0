"""A C stream whose bytes go to a Python function."""

from __future__ import annotations

import codecs
import ctypes
import sys
from collections.abc import Callable
from contextlib import suppress

from mlirun.runtime import native

_WRITE = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


class _Functions(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("read", "write", "seek", "close")]


def to_sys_stdout(text: str) -> None:
    sys.stdout.write(text)


class Capture:
    def __init__(self, receive: Callable[[str], object]) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")

        def write(_: int, data: int, size: int) -> int:
            with suppress(OSError, ValueError, AttributeError):  # A closed stream, as in C.
                receive(decoder.decode(ctypes.string_at(data, size)))
            return size

        self._write = _WRITE(write)
        open_stream = native.libc["fopencookie"]
        open_stream.restype = ctypes.c_void_p
        self.stream: int = open_stream(None, b"w", _Functions(write=native.address_of(self._write)))

    def close(self) -> None:
        native.libc.fclose(ctypes.c_void_p(self.stream))
