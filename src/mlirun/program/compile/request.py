"""What is to be compiled."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mlirun.runtime.devices.base import Device
from mlirun.runtime.link.libraries import Libraries
from mlirun.support.errors import CompileError
from mlirun.support.location import Location, Source

EVERY_FUNCTION, ONLY_FUNCTION = "*", ""


class Request(NamedTuple):
    source: Source
    device: Device
    libraries: Libraries
    entry: str = EVERY_FUNCTION  # Or a function's name, or ONLY_FUNCTION for the obvious one.
    kernel: str | None = None  # Instead, a function that launches this kernel.
    dump_dir: str | None = None
    uses_cache: bool = True
    optimizes: bool = True
    is_device_chosen: bool = True  # Otherwise it gives way to one that the kernels need.
    checks_nan: bool = False
    watches: bool = False  # The program shows what each launch writes to its session's watcher.


class NeedsDevice(CompileError):
    """The program's kernels are already lowered for another kind of device."""

    def __init__(self, message: str, where: Location, kind: str | None) -> None:
        super().__init__(message, where)
        self.kind = kind


class Stages(list[tuple[str, float, float]]):
    """The name, start and duration of each stage of getting a program ready."""

    current = ""

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self.current, start = name, time.perf_counter()
        yield
        self.append((name, start, time.perf_counter() - start))
