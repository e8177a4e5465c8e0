"""Loading a compiled program on its device, and freeing it."""

from __future__ import annotations

import _thread
import os
import sys
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import NoReturn

from mlirun.program.compile.cached import obtain
from mlirun.program.compile.compiled import Compiled
from mlirun.program.compile.request import NeedsDevice, Request, Stages
from mlirun.runtime import devices
from mlirun.runtime.devices.base import Device
from mlirun.runtime.link.executable import Executable
from mlirun.runtime.link.libraries import PRINTERS, Libraries
from mlirun.runtime.native import bridge
from mlirun.runtime.session.capture import Capture
from mlirun.support.errors import CompileError, Error, suggestion
from mlirun.support.location import Position

_MPI_PREFIXES = ("mlirunMpi", "MPI_", "ompi_")


def load(
    compiled: Compiled,
    entries: Iterable[str],
    device: Device,
    libraries: Libraries,
    stdout: int | None = None,
) -> Executable:
    needs = dict(compiled.outside)
    for at in [needs[name] for name in PRINTERS if name in needs][:1]:
        needs = dict.fromkeys(PRINTERS, at) | needs
    imports, of_mpi = {}, _mpi_addresses(needs, libraries)
    for name, at in needs.items():
        address = of_mpi.get(name) or libraries.address(name)
        if address is None:
            hint = suggestion(name, bridge.provided()) or "; name its library with --shared-libs"
            raise CompileError(f"no library defines '{name}'{hint}", Position.parse(at))
        imports[name] = address
    return Executable(compiled.code, compiled.data, entries, imports, device, libraries, stdout)


def _mpi_addresses(needs: dict[str, str], libraries: Libraries) -> dict[str, int]:
    names = [x for x in needs if x.startswith(_MPI_PREFIXES) and not libraries.own_address(x)]
    if not names:
        return {}
    from mlirun.runtime.mpi.linking import addresses

    try:
        return addresses(names)
    except Error as error:
        error.where = Position.parse(needs[names[0]])
        raise


def _compile_somewhere(request: Request, stages: Stages) -> tuple[Request, Compiled]:
    """For the request's device or, if nobody named that and it cannot, for the next that can."""
    try:
        return request, obtain(request, stages)
    except NeedsDevice as needed:
        if request.is_device_chosen or needed.kind is None:
            raise
        request = request._replace(device=devices.open_device(needed.kind))
        return request, obtain(request, stages)
    except CompileError as error:
        is_valid = bool(stages)  # The first is reading and verifying.
        if request.is_device_chosen or os.environ.get("MLIRUN_DEVICE") or not is_valid:
            raise
        rank = devices.KINDS.index
        for kind in (x for x in devices.by_preference() if rank(x) > rank(request.device.kind)):
            with suppress(Error):
                other = request._replace(device=devices.open_device(kind))
                compiled = obtain(other, stages)
                reason = str(error).partition("\n")[0].replace(": error: ", ": ", 1)
                names = f"running on {other.device.name}, since {request.device.name} cannot"
                print(f"mlirun: {names}: {reason}", file=sys.stderr)
                return other, compiled
        raise


class Loaded:
    """What a program's functions share. It is freed when the last of them is dropped."""

    def __init__(self, request: Request, receive: Callable[[str], object] | None = None) -> None:
        """The program's output goes to `receive`, or else straight to the process's."""
        self.source = request.source
        self.stages = Stages()
        self.returns_data = True  # False spares a command the last copies to the host.
        try:
            request, compiled = _compile_somewhere(request, self.stages)
            self.compiled = compiled
            capture = Capture(receive) if receive else None
            stream = capture.stream if capture else None
            names = [each.name for each in compiled.functions]
            with self.stages.timing("link and load"):
                self.executable = load(compiled, names, request.device, request.libraries, stream)
        except Error as error:
            error.source = request.source
            raise
        # At exit the drivers may be gone already, and the system frees everything anyway.
        weakref.finalize(self, _close, self.executable, capture).atexit = False

    def may_hold(self, allocated: int, aligned: int) -> bool:
        """Whether one of the program's globals may still lead to a buffer."""
        if self.compiled.holders is None:
            return True
        words = (bridge.memory(at, size - size % 8).cast("Q") for at, size in self._holders)
        return any(allocated in each or aligned in each for each in words)

    @cached_property
    def _holders(self) -> list[tuple[int, int]]:
        return self.executable.variables(self.compiled.holders) if self.compiled.holders else []

    def __reduce__(self) -> NoReturn:
        raise TypeError("a program cannot be pickled or copied; compile its source again")


def _close(executable: Executable, capture: Capture | None) -> None:
    if bridge.is_in_program() or bridge.current.must_not_wait:  # The collector has broken in.
        _thread.start_new_thread(_close, (executable, capture))
    elif executable.device.unfinished:
        executable.device.unfinished.append(partial(_close_now, executable, capture))
    else:
        _close_now(executable, capture)


def _close_now(executable: Executable, capture: Capture | None) -> bool:
    with executable.device.beside_captures():
        with suppress(Error):
            executable.finish()
        executable.close()
    if capture:
        capture.close()
    return True
