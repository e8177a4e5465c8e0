"""Timing each launch and copy, by standing between a session and its device's calls."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import c_int64, c_void_p
from typing import Any, NamedTuple

from mlirun.runtime.devices.base import RAISED
from mlirun.runtime.native import bridge
from mlirun.runtime.session.session import Session

_LAUNCH = ctypes.CFUNCTYPE(ctypes.c_int32, *[c_void_p] * 5)
_COPY = ctypes.CFUNCTYPE(ctypes.c_int32, c_void_p, c_void_p, c_void_p, c_int64, c_void_p)
_MOST_PENDING, _MOST_SPANS = 2000, 500_000


class Span(NamedTuple):
    name: str
    is_copy: bool
    stream: int
    start: float
    seconds: float


class Total:
    def __init__(self, resources: dict[str, int]) -> None:
        self.calls = self.bytes = self.operations = 0
        self.seconds = 0.0
        self.resources = resources


class Profiler:
    def __init__(self, session: Session) -> None:
        self.kernels: dict[str, Total] = {}
        self.copies: dict[str, Total] = {}
        self.spans: list[Span] = []  # The first ones; the totals count all.
        self._session, self._device = session, session.device
        self._names: dict[int, str] = {}
        self._pending: list[tuple[str, bool, int, Any, Any]] = []
        calls = self._device.calls
        self._launch, self._copy = _LAUNCH(calls.launch), _COPY(calls.copy)
        self._hooks = _LAUNCH(self._on_launch), _COPY(self._on_copy)
        session.state.launch, session.state.copy = map(bridge.address_of, self._hooks)
        self._run, session.state.run = session.state.run, None  # Each launch is timed by itself.

    def stop(self) -> None:
        state, calls = self._session.state, self._session.device.calls
        state.launch, state.copy = calls.launch, calls.copy
        state.run = self._run
        self._session.within(self._collect)

    def _on_launch(self, state: int, kernel: int, launch: int, stream: int, values: int) -> int:
        def describe() -> str:
            if kernel not in self._names:
                name = self._names[kernel] = self._session.modules.describe(kernel)
                self.kernels.setdefault(name, Total(self._device.resources(kernel)))
            total, noted = self.kernels[self._names[kernel]], self._session.state
            total.bytes += noted.work_bytes
            total.operations += noted.work_operations
            noted.work_bytes = noted.work_operations = 0
            return self._names[kernel]

        return self._time(
            describe, False, stream, lambda: self._launch(state, kernel, launch, stream, values)
        )

    def _on_copy(self, state: int, target: int, source: int, size: int, stream: int) -> int:
        def describe() -> str:
            sides = (
                "device" if self._session.memory.is_on_device(x) else "host"
                for x in (source, target)
            )
            name = " to ".join(sides)
            self.copies.setdefault(name, Total({})).bytes += size
            return name

        return self._time(
            describe, True, stream, lambda: self._copy(state, target, source, size, stream)
        )

    def _time(
        self,
        describe: Callable[[], str],
        is_copy: bool,
        stream: int | None,
        start: Callable[[], int],
    ) -> int:
        try:
            name = describe()
            before = self._device.stamp(stream)
            status = start()
            if not status:
                self._pending.append(
                    (name, is_copy, stream or 0, before, self._device.stamp(stream))
                )
            if len(self._pending) >= _MOST_PENDING:
                self._collect()
        except BaseException as error:
            bridge.current.error = error
            return RAISED
        return status

    def _collect(self) -> None:
        self._session.state.is_busy = 1
        self._session.wait()
        self._session.state.is_busy = 1
        pending, self._pending = self._pending, []
        for name, is_copy, stream, before, after in pending:
            start, end = self._device.seconds(before), self._device.seconds(after)
            total = (self.copies if is_copy else self.kernels)[name]
            total.calls += 1
            total.seconds += end - start
            if len(self.spans) < _MOST_SPANS:
                self.spans.append(Span(name, is_copy, stream, start, end - start))
