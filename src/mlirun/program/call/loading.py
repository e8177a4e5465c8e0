"""Loading a compiled program on its device, and freeing it."""

from __future__ import annotations

import _thread
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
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
    imports = {}
    for name, at in needs.items():
        address = libraries.address(name)
        if address is None:
            hint = suggestion(name, bridge.provided()) or "; name its library with --shared-libs"
            raise CompileError(f"no library defines '{name}'{hint}", Position.parse(at))
        imports[name] = address
    return Executable(compiled.code, entries, imports, device, stdout)


class Loaded:
    """What a program's functions share. It is freed when the last of them is dropped."""

    def __init__(self, request: Request, receive: Callable[[str], object] | None = None) -> None:
        """The program's output goes to `receive`, or else straight to the process's."""
        self.source = request.source
        self.stages = Stages()
        self.returns_data = True  # False spares a command the last copies to the host.
        try:
            try:
                compiled = obtain(request, self.stages)
            except NeedsDevice as needed:
                if request.is_device_chosen or needed.kind is None:
                    raise
                request = request._replace(device=devices.open_device(needed.kind))
                compiled = obtain(request, self.stages)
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

    def __reduce__(self) -> NoReturn:
        raise TypeError("a program cannot be pickled or copied; compile its source again")


def _close(executable: Executable, capture: Capture | None) -> None:
    if bridge.is_in_program():  # The garbage collector has broken into a call, and its device.
        _thread.start_new_thread(_close, (executable, capture))
        return
    with suppress(Error):
        executable.finish()
    executable.close()
    if capture:
        capture.close()
