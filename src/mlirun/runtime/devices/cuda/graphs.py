"""A run of launches as a CUDA graph, which the card starts much sooner than each by itself."""

from __future__ import annotations

import ctypes
from collections.abc import Container, Sequence
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

from mlirun.runtime.devices.base import HeldLaunch
from mlirun.runtime.devices.cuda.driver import call, fetch, library

NEWEST_FUNCTION = "cuGraphInstantiateWithFlags"  # Of CUDA 11.4.
_CONNECT = "cuGraphAddDependencies_v2"  # Of CUDA 12.3.
_PROGRAMMATIC_EDGE = bytes([1, 0, 1, 0, 0, 0, 0, 0])  # A `CUgraphEdgeData`: its port, and its type.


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

    def __init__(self, launches: Sequence[HeldLaunch], early: Container[int | None]) -> None:
        """The `early` kernels wait on the card for the one before them."""
        self._graph = c_void_p(fetch(c_void_p, "cuGraphCreate", 0))
        self._handles = (c_void_p * (1 + len(launches)))()
        self.address = ctypes.addressof(self._handles)
        try:
            for at, each in enumerate(launches, 1):
                self._add(at, each, each.launch.handle in early and hasattr(library(), _CONNECT))
            self._handles[0] = fetch(c_void_p, NEWEST_FUNCTION, self._graph, c_uint64(0))
        except BaseException:
            self.close()
            raise

    def _add(self, at: int, held: HeldLaunch, is_early: bool) -> None:
        launch, parameters = held
        sizes = tuple((ctypes.c_int64 * 6).from_buffer(launch))
        node = byref(KernelNode(launch.handle, sizes, launch.shared, ctypes.addressof(parameters)))
        previous, count = byref(c_void_p(self._handles[at - 1])), c_size_t(at > 1 and not is_early)
        self._handles[at] = fetch(
            c_void_p, "cuGraphAddKernelNode", self._graph, previous, count, node
        )
        if at > 1 and is_early:
            own = byref(c_void_p(self._handles[at]))
            call(_CONNECT, self._graph, previous, own, _PROGRAMMATIC_EDGE, c_size_t(1))

    def close(self) -> None:
        if self._handles[0]:
            call("cuGraphExecDestroy", c_void_p(self._handles[0]))
        call("cuGraphDestroy", self._graph)
