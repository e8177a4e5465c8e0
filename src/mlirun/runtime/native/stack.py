"""Where the calling thread's stack lies."""

from __future__ import annotations

import ctypes
import threading
from functools import lru_cache

from mlirun.runtime.native import bridge


def stack_bounds() -> tuple[int, int]:
    """Its lowest address, and the one past its highest."""
    return _bounds(threading.get_native_id())


@lru_cache
def _bounds(thread: int) -> tuple[int, int]:
    attributes, lowest, size = (ctypes.c_int64 * 16)(), ctypes.c_void_p(), ctypes.c_size_t()
    if not bridge.libc.pthread_getattr_np(ctypes.c_ulong(threading.get_ident()), attributes):
        bridge.libc.pthread_attr_getstack(attributes, ctypes.byref(lowest), ctypes.byref(size))
        bridge.libc.pthread_attr_destroy(attributes)
    return lowest.value or 0, (lowest.value or 0) + size.value
