"""Showing the records that kernels wrote. `passes/kernels/output.py` describes them."""

from __future__ import annotations

import ctypes
import struct
import threading
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from operator import call
from typing import Any, NamedTuple

from mlirun.runtime.devices.base import Device
from mlirun.runtime.native import bridge
from mlirun.runtime.session.caller import Caller
from mlirun.support.errors import KernelAssertionError, RunError
from mlirun.support.location import Position
from mlirun.support.text import to_bytes

_BYTES = 64 << 20
_LONGEST_RECORD = 1 << 16
_BUFFER_HEADER = struct.Struct("=II")
_RECORD_HEADER = struct.Struct("=5I")
_C_TYPES: dict[str, Any] = {
    "i": int,
    "q": ctypes.c_int64,
    "f": ctypes.c_double,
    "d": ctypes.c_double,
}


class _Site:
    """A print, an assertion, or a test for NaN."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self.facts = facts
        self.where = Position.parse(facts["at"])
        self.format = to_bytes(facts["format"]) if "format" in facts else None
        self.values = struct.Struct("=" + facts["values"])
        self.types = [_C_TYPES[code] for code in facts["values"]]


class _Failure(NamedTuple):
    serial: int
    block: Sequence[int]  # With z first, for sorting.
    thread: Sequence[int]
    site: int
    values: Sequence[float]


class KernelOutput:
    def __init__(self, device: Device, sites: bytes) -> None:
        self.device = device
        self.allocation = device.allocate_log(_BYTES)
        self.words = _BYTES // 4
        self._memory = bridge.memory(self.allocation.address, _BYTES)
        import json  # Most programs print nothing from kernels.

        self._sites = [_Site(each) for each in json.loads(sites)]
        self._showing = threading.Lock()  # After Ctrl-C, the watchdog may show them too.
        # Only a record that finds no room goes unwritten, and it starts near the end.
        ctypes.memset(self.allocation.address, 0, _BUFFER_HEADER.size)
        ctypes.memset(self.allocation.address + _BYTES - _LONGEST_RECORD, 0, _LONGEST_RECORD)

    def close(self) -> None:
        self.device.free(self.allocation.address)

    def show(self, caller: Caller) -> None:
        """Print and clear the records; raise if one is of a failed assertion."""
        with self._showing:
            used, failed_site = _BUFFER_HEADER.unpack_from(self._memory)
            end = _BUFFER_HEADER.size + 4 * used
            data = bytes(self._memory[:end])
            ctypes.memset(self.allocation.address, 0, len(data))
            stream, failures, site = ctypes.c_void_p(caller.state.stdout), [], self._sites[0]
            for at in self._in_order(data):
                number, serial, *block = _RECORD_HEADER.unpack_from(data, at)
                site = self._sites[number - 1]
                values = site.values.unpack_from(data, at + _RECORD_HEADER.size)
                if site.format is None:
                    failures.append(
                        _Failure(serial, block[::-1], values[2::-1], number, values[3:])
                    )
                elif bridge.libc.fprintf(stream, site.format, *map(call, site.types, values)) < 0:
                    raise caller.print_failure(ctypes.get_errno())
        if failed_site:
            raise self._error(failures, failed_site)
        if end > _BYTES:
            raise RunError(
                f"kernels printed more than the {_BYTES >> 20} MiB of values that fit between two"
                " waits; the rest is lost",
                site.where,
            )

    def _error(self, failures: list[_Failure], failed_site: int) -> RunError:
        """There are no `failures` if prints had filled the buffer."""
        first = self._sites[(failures[0].site if failures else failed_site) - 1]
        if "not_finite" in first.facts:
            return self._earliest_not_finite(failures) if failures else _not_finite(first, ())
        message = f"assertion failed in a kernel: {first.facts['assertion']}"
        error = KernelAssertionError(message, first.where)
        error.epilogue = "\n".join(
            _in_cuda_words(facts, each.block[::-1], each.thread[::-1])
            for each in sorted(failures)
            if "assertion" in (facts := self._sites[each.site - 1].facts)
        )
        return error

    def _earliest_not_finite(self, failures: list[_Failure]) -> RunError:
        """Each thread stops at its own first op, and the sites are in the order of the ops."""
        first = min((x for x in failures if x.values), key=lambda x: (x.serial, x.site, x))
        site = self._sites[first.site - 1]
        error = _not_finite(site, first.values)
        if site.facts["names_thread"]:
            error.note(f"in block {list(first.block[::-1])}, thread {list(first.thread[::-1])}")
        return error

    def _in_order(self, data: bytes) -> Iterator[int]:
        """Where each record starts. Blocks are put in order, to make the output repeatable."""
        starts: dict[tuple[int, ...], array[int]] = defaultdict(partial(array, "I"))
        sizes = {n: _RECORD_HEADER.size + x.values.size for n, x in enumerate(self._sites, 1)}
        at = _BUFFER_HEADER.size
        while at + _RECORD_HEADER.size <= len(data):
            number, serial, x, y, z = _RECORD_HEADER.unpack_from(data, at)
            if number not in sizes or at + sizes[number] > len(data):  # It was never written.
                break
            starts[serial, z, y, x].append(at)
            at += sizes[number]
        return chain.from_iterable(starts[block] for block in sorted(starts))


def _not_finite(site: _Site, values: Sequence[float]) -> RunError:
    text = filled_message(site.facts["not_finite"], site.facts["values"][3:], values)
    return RunError(text, site.where)


def filled_message(message: str, codes: str, values: Sequence[float]) -> str:
    """Each value gets the fewest digits that tell it apart in its type."""
    from numpy import float32

    texts = [str(float32(x) if code == "f" else x) for code, x in zip(codes, values, strict=False)]
    return message.format(*texts or "?" * len(codes))


def _in_cuda_words(site: dict[str, Any], *ids: Sequence[int]) -> str:
    block, thread = (",".join(map(str, each)) for each in ids)
    return (
        f"{site['declared']}: {site['function']}: block: [{block}], thread: [{thread}]"
        f" Assertion `{site['assertion']}` failed."
    )
