"""A C stream whose bytes go to a Python function."""

from __future__ import annotations

import codecs
import ctypes
from collections.abc import Callable

from mlirun.runtime.native import bridge


class _Functions(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("read", "write", "seek", "close")]


def to_sys_stdout(text: str) -> None:
    print(text, end="")


class Capture:
    """What `receive` raises ends the program that printed, and is raised to its caller."""

    def __init__(self, receive: Callable[[str], object]) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")

        def write(data: int, size: int, _: int) -> None:
            receive(decoder.decode(ctypes.string_at(data, size)))

        self._write = write
        functions = _Functions(write=bridge.library()["mlirunWriteToPython"])
        open_stream = bridge.libc["fopencookie"]
        open_stream.restype = ctypes.c_void_p
        self.stream: int = open_stream(ctypes.py_object(write), b"w", functions)

    def close(self) -> None:
        bridge.libc.fclose(ctypes.c_void_p(self.stream))
