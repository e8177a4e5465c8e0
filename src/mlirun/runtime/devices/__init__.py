"""The kinds of device. Each package has `find()`, which lists them, and `open(ordinal)`."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

from mlirun.runtime.devices.base import Absent, Device, Listing, forked
from mlirun.support.errors import Error, RunError, count, suggestion

KINDS = ("cuda", "rocm", "vulkan", "opencl", "cpu")  # The best first.

_open: dict[tuple[str, int], Device] = {}
_lock = threading.RLock()
_started_by: dict[str, int] = {}  # The process in which each kind's driver was started.


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)


class UnknownDevice(Error):
    """A name that is no device's, or options that no device has."""


def find(kind: str) -> list[Listing]:
    """The devices of one kind, of which there is at least one; else raises `Absent`."""
    if kind not in KINDS:
        raise Absent(f"this version of mlirun has no {kind} device")
    try:
        listings: list[Listing] = import_module(f"{__name__}.{kind}").find()
    except RunError as error:
        raise Absent(f"its driver is broken: {error.message}") from None
    _started_by.setdefault(kind, os.getpid())
    return listings


def preferred(listings: list[Listing]) -> int:
    """The first real GPU. The ranks of a job on this machine take them in turn."""
    gpus = [at for at, listing in enumerate(listings) if listing.is_gpu] or [0]
    if len(gpus) == 1:
        return gpus[0]
    from mlirun.support.ranks import local_rank

    return gpus[local_rank() % len(gpus)]


def open_device(kind: str, ordinal: int | None = None) -> Device:
    """Without an ordinal, the preferred GPU of that kind, or else its first device."""
    try:
        listings = find(kind)
    except Absent as absent:
        raise Absent(f"no {kind} device: {absent.message}") from None
    if kind != "cpu" and _started_by[kind] != os.getpid():
        raise forked(kind)
    if ordinal is None:
        ordinal = preferred(listings)
    if not 0 <= ordinal < len(listings):
        present = count(len(listings), f"{kind} device")
        raise Absent(f"there is no {kind}:{ordinal}; this machine has {present}")
    with _lock:
        if (kind, ordinal) not in _open or not _open[kind, ordinal].suits_caller():
            _open[kind, ordinal] = import_module(f"{__name__}.{kind}").open(ordinal)
        return _open[kind, ordinal]


def parse_name(name: str) -> tuple[str, int | None]:
    kind, colon, ordinal = name.partition(":")
    if kind not in KINDS:
        hint = suggestion(kind, KINDS) or f"; the devices are {', '.join(KINDS)}"
        raise UnknownDevice(f"unknown device '{kind}'{hint}")
    if colon and not (ordinal.isascii() and ordinal.isdigit() and len(ordinal) < 10):
        raise UnknownDevice(f"expected a number after '{kind}:', but got '{ordinal}'")
    return kind, int(ordinal) if colon else None


def by_preference() -> Iterator[str]:
    """The kinds that have a real GPU, the best first, and then the CPU."""
    for kind in KINDS:
        with suppress(Absent):
            if kind == "cpu" or any(listing.is_gpu for listing in find(kind)):
                yield kind


def default_name() -> str:
    return os.environ.get("MLIRUN_DEVICE") or next(by_preference())


def of_kind(kind: str) -> Device:
    """A device of that kind: the one in `MLIRUN_DEVICE`, if that names one."""
    name = os.environ.get("MLIRUN_DEVICE", "")
    return open_device(*parse_name(name)) if name.partition(":")[0] == kind else open_device(kind)
