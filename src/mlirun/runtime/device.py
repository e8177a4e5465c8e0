"""What a device must provide. Its hot paths are the native functions in `abi.Calls`."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from mlirun.ir.diagnostics import Error, RunError
from mlirun.runtime import abi, native

if TYPE_CHECKING:
    from mlirun.passes.base import Step

RAISED = -(2**31)  # The status of a call whose Python implementation raised.


class Absent(Error):
    """Why a kind of device cannot be used here, and what to install."""


class Listing(NamedTuple):
    description: str
    is_gpu: bool = True  # False for one that is emulated.


class Allocation(NamedTuple):
    """Copies and the host know memory by `address`; kernels, by that address plus `shift`.

    No other object of the process may have these addresses, even if the host cannot touch them.
    """

    address: int
    shift: int = 0


class Device(ABC):
    """One open device. Its methods raise `RunError`; the caller adds the place in the source."""

    kind: str
    calls: abi.Calls

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._callbacks: list[Any] = []

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.ordinal}"

    @abstractmethod
    def steps(self) -> list[Step]:
        """The pipeline that compiles a program for exactly this device."""

    def enter(self) -> None:  # noqa: B027  Most devices have nothing to do.
        """Make the device usable from the calling thread."""

    @abstractmethod
    def load(self, code: bytes, level: int | None) -> Any:
        """A module for `kernel` and `unload`. Assembly text comes with an optimisation level."""

    @abstractmethod
    def unload(self, module: Any) -> None: ...

    @abstractmethod
    def kernel(self, module: Any, name: str) -> abi.Kernel:
        """The handle that `launch` will be given, and the kernel's limits."""

    @abstractmethod
    def allocate(self, size: int, is_shared: bool) -> Allocation:
        """At least one byte, aligned to 256. The host can touch what `is_shared`."""

    def allocate_log(self, size: int) -> Allocation:
        """Shared memory for the output of kernels, whose first word the host polls."""
        return self.allocate(size, is_shared=True)

    @abstractmethod
    def free(self, address: int) -> None:
        """The device is idle."""

    def register(self, address: int, size: int) -> None:
        """Let kernels use host memory at its own address."""
        raise RunError(f"{self.name} cannot give kernels the host's own memory")

    def unregister(self, address: int) -> None:  # noqa: B027
        """The device is idle."""

    def explain(self, status: int) -> RunError:
        """The error for a status that one of the native calls gave."""
        return RunError(f"{self.name} failed with status {status}")

    def callback(self, function: Callable[..., None], *parameters: Any) -> int:
        """A Python function as an entry of `calls`. It is not given the `state`."""

        def guarded(_: int, *arguments: Any) -> int:
            try:
                function(*arguments)
            except BaseException as error:
                native.current.error = error
                return RAISED
            return 0

        self._callbacks.append(
            ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, *parameters)(guarded)
        )
        return native.address_of(self._callbacks[-1])
