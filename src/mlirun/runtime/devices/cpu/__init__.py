"""The built-in device: blocks of compiled kernels go over a pool of native threads."""

from __future__ import annotations

import ctypes
import os
import re
import threading
from functools import cache

from mlirun.runtime.devices.base import Allocation, Device, Listing, out_of_memory
from mlirun.runtime.native import abi, bridge, jit
from mlirun.support import elf
from mlirun.support.errors import RunError
from mlirun.targets import known
from mlirun.targets.cpu import ENTRY_PREFIX, MOST_SHARED_BYTES
from mlirun.targets.target import Target

_MOST_BLOCKS, _MOST_THREADS = 2**31 - 1, 1024


def _count_in(*variables: str) -> int | None:
    given = (os.environ.get(name, "") for name in variables)
    return next((int(each) for each in given if re.fullmatch(r"[1-9]\d{0,3}", each)), None)


def _thread_count() -> int:
    if wanted := _count_in("MLIRUN_CPU_THREADS"):
        return wanted
    if neighbours := _count_in("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"):
        from mlirun.support.ranks import share_of_cores

        return share_of_cores(neighbours)
    return len(os.sched_getaffinity(0))


def find() -> list[Listing]:
    return [Listing(f"{os.uname().machine}, {_thread_count()} threads", is_gpu=False)]


def open(ordinal: int) -> Device:
    return CPU(ordinal)


@cache
def _pool() -> jit.Library:
    bridge.library()
    return jit.own_library(jit.read_sources(__file__, "pool.ll"))


class CPU(Device):
    kind = "cpu"
    is_thread_safe = has_own_clock = True

    def __init__(self, ordinal: int, target: Target | None = None) -> None:
        super().__init__(ordinal)
        self.target = target or known.cpu()
        self._pool = pool = _pool()
        self.calls = abi.Calls(
            state=_thread_count(),
            **{
                name: pool[f"mlirun_cpu_{name}"]
                for name in ("launch", "synchronize", "copy", "fill")
            },
        )

    def after_fork(self) -> None:
        self.turn = threading.RLock()
        ctypes.CFUNCTYPE(None)(self._pool["mlirun_cpu_forget_workers"])()

    def load(self, code: bytes, level: int | None) -> jit.Library:
        if not code.startswith(elf.MAGIC):
            raise RunError("this binary was not compiled for the cpu device")
        if (meant := elf.processor(code)) != (own := os.uname().machine):
            raise RunError(f"this binary was compiled for {meant}, so it cannot run on {own}")
        found = {name: bridge.current.session.find_symbol(name) for name in elf.undefined(code)}
        for name, address in found.items():
            is_own = name.startswith(("mlirun", "_")) or name in bridge.provided()
            if not (address or is_own or hasattr(bridge.libc, name)):
                raise RunError(f"no library defines '{name}', which a kernel calls")
        return jit.Library(code, (), {name: at for name, at in found.items() if at})

    def unload(self, module: jit.Library) -> None:
        module.close()

    def kernel(self, module: jit.Library, name: str) -> abi.Kernel:
        entry = module.find(ENTRY_PREFIX + name)
        if entry is None:
            raise RunError(f"the binary has no kernel '{name}'")
        blocks, threads = [_MOST_BLOCKS] * 3, [_MOST_THREADS] * 3
        limits = (*blocks, *threads, *blocks, MOST_SHARED_BYTES)
        return abi.Kernel(*limits, handle=entry, threads=_MOST_THREADS)

    def allocate(self, size: int, is_shared: bool) -> Allocation:
        address = ctypes.c_void_p()
        wanted = ctypes.c_size_t(256), ctypes.c_size_t(size)
        if bridge.libc.posix_memalign(ctypes.byref(address), *wanted) or not address.value:
            raise out_of_memory(self.name, size)
        return Allocation(address.value)

    def free(self, address: int) -> None:
        bridge.libc.free(ctypes.c_void_p(address))

    def register(self, address: int, size: int) -> bool:
        return True  # Kernels can use any memory already.
