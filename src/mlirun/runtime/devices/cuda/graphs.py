"""A run of launches as a CUDA graph, which the card starts much sooner than each by itself."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

from mlirun.runtime.devices.base import HeldLaunch
from mlirun.runtime.devices.cuda.driver import call, fetch

NEWEST_FUNCTION = "cuGraphInstantiateWithFlags"  # Of CUDA 11.4.


class KernelNode(ctypes.Structure):
    """`CUDA_KERNEL_NODE_PARAMS_v1`"""

    _fields_ = (
        ("function", c_void_p),
        ("sizes", c_uint * 6),
        ("shared", c_uint),
        ("parameters", c_void_p),
        ("extra", c_void_p),
    )


class Graph:
    """At `address`, native code finds the executable graph, and then each of the nodes."""

    def __init__(self, launches: Sequence[HeldLaunch]) -> None:
        self._graph = c_void_p(fetch(c_void_p, "cuGraphCreate", 0))
        self._handles = (c_void_p * (1 + len(launches)))()
        self.address = ctypes.addressof(self._handles)
        try:
            for at, each in enumerate(launches, 1):
                self._add(at, each)
            self._handles[0] = fetch(c_void_p, NEWEST_FUNCTION, self._graph, c_uint64(0))
        except BaseException:
            self.close()
            raise

    def _add(self, at: int, held: HeldLaunch) -> None:
        launch, parameters = held
        sizes = tuple((ctypes.c_int64 * 6).from_buffer(launch))
        node = KernelNode(launch.handle, sizes, launch.shared, ctypes.addressof(parameters))
        previous = byref(c_void_p(self._handles[at - 1])), c_size_t(at > 1)
        self._handles[at] = fetch(
            c_void_p, "cuGraphAddKernelNode", self._graph, *previous, byref(node)
        )

    def close(self) -> None:
        if self._handles[0]:
            call("cuGraphExecDestroy", c_void_p(self._handles[0]))
        call("cuGraphDestroy", self._graph)
