"""Showing the records that kernels wrote. `passes/kernel_output.py` describes them."""

from __future__ import annotations

import ctypes
import json
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from mlirun.ir.base import to_bytes
from mlirun.ir.diagnostics import KernelAssertionError, RunError
from mlirun.ir.location import Position
from mlirun.runtime import native
from mlirun.runtime.device import Device

_BYTES = 64 << 20
_LONGEST_RECORD = 1 << 16
_BUFFER_HEADER = struct.Struct("=II")
_RECORD_HEADER = struct.Struct("=5I")
_C_TYPES = {"i": ctypes.c_int, "q": ctypes.c_int64, "f": ctypes.c_double, "d": ctypes.c_double}


class _Record(NamedTuple):
    site: dict[str, Any]
    serial: int
    block: tuple[int, ...]
    values: tuple[Any, ...]


class KernelOutput:
    def __init__(self, device: Device, sites: bytes) -> None:
        self.device = device
        self.allocation = device.allocate_log(_BYTES)
        self.words = _BYTES // 4
        self._memory = native.memory(self.allocation.address, _BYTES)
        self._sites = json.loads(sites)
        # Only a record that finds no room goes unwritten, and it starts near the end.
        ctypes.memset(self.allocation.address, 0, _BUFFER_HEADER.size)
        ctypes.memset(self.allocation.address + _BYTES - _LONGEST_RECORD, 0, _LONGEST_RECORD)

    def close(self) -> None:
        self.device.free(self.allocation.address)

    def show(self, stream: int) -> None:
        """Print and clear the records; raise if one is of a failed assertion."""
        used, failed_site = _BUFFER_HEADER.unpack_from(self._memory)
        end = _BUFFER_HEADER.size + 4 * used
        # Blocks run in any order, so giving them one makes the output repeatable.
        records = sorted(self._records(min(end, _BYTES)), key=lambda x: (x.serial, x.block[::-1]))
        ctypes.memset(self.allocation.address, 0, min(end, _BYTES))
        for site, _, _, values in records:
            if "format" in site:
                arguments = (_C_TYPES[x](y) for x, y in zip(site["values"], values, strict=True))
                native.libc.fprintf(ctypes.c_void_p(stream), to_bytes(site["format"]), *arguments)
        failures = [record for record in records if "assertion" in record.site]
        if failed_site:
            site = failures[0].site if failures else self._sites[failed_site - 1]
            message = f"assertion failed in a kernel: {site['assertion']}"
            error = KernelAssertionError(message, Position.parse(site["at"]))
            failures.sort(key=lambda x: (x.serial, x.block[::-1], x.values[::-1]))
            error.epilogue = "\n".join(map(_in_cuda_words, failures))
            raise error
        if end > _BYTES:
            raise RunError(
                f"kernels printed more than the {_BYTES >> 20} MiB of values that fit between two"
                " waits; the rest is lost",
                Position.parse(records[-1].site["at"]),
            )

    def _records(self, end: int) -> Iterator[_Record]:
        at = _BUFFER_HEADER.size
        while at + _RECORD_HEADER.size <= end:
            number, serial, *block = _RECORD_HEADER.unpack_from(self._memory, at)
            if not 1 <= number <= len(self._sites):  # The record that found no room.
                return
            site = self._sites[number - 1]
            layout = "=" + site["values"]
            at += _RECORD_HEADER.size
            if at + struct.calcsize(layout) > end:
                return
            yield _Record(site, serial, tuple(block), struct.unpack_from(layout, self._memory, at))
            at += struct.calcsize(layout)


def _in_cuda_words(record: _Record) -> str:
    site = record.site
    block, thread = (",".join(map(str, ids)) for ids in (record.block, record.values))
    return (
        f"{site['declared']}: {site['function']}: block: [{block}], thread: [{thread}]"
        f" Assertion `{site['assertion']}` failed."
    )
