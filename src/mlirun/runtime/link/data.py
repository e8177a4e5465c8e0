"""Giving an object the large globals and the binaries that were kept out of it."""

from __future__ import annotations

import ctypes
from collections.abc import Container, Sequence

from mlirun.support.blobs import Bytes
from mlirun.targets.llvm import DATA_PREFIX, LinkedData

_BUFFER_WORDS = 10  # Of a Py_buffer, whose first is the address.


def _address_of(content: Bytes) -> int:
    """ctypes alone gives none for a view that is read-only."""
    described = (ctypes.c_size_t * _BUFFER_WORDS)()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(content), described, 0)
    address: int = described[0]
    ctypes.pythonapi.PyBuffer_Release(described)
    return address


class Data:
    """A constant is used where it lies, if it is aligned well enough. All else is copied."""

    def __init__(self, listed: Sequence[LinkedData]) -> None:
        self._listed, self._copies = listed, list[object]()
        self.symbols = {f"{DATA_PREFIX}{at}": self._place(each) for at, each in enumerate(listed)}

    def _place(self, data: LinkedData) -> int:
        start = _address_of(data.content)
        if data.is_constant and not start % data.alignment:
            return start
        copy = ctypes.create_string_buffer(len(data.content) + data.alignment)
        self._copies.append(copy)
        address = ctypes.addressof(copy) + -ctypes.addressof(copy) % data.alignment
        ctypes.memmove(address, start, len(data.content))
        return address

    def variables(self, names: Container[str]) -> list[tuple[int, int]]:
        """The address and size of each of these that is here."""
        pairs = zip(self._listed, self.symbols.values(), strict=True)
        return [(address, len(each.content)) for each, address in pairs if each.name in names]
