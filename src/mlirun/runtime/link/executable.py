"""A host object, linked and ready to be called on a device."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress

from mlirun.runtime.devices.base import Device
from mlirun.runtime.native import bridge, jit
from mlirun.runtime.session.interrupts import Guard
from mlirun.runtime.session.modules import Modules
from mlirun.runtime.session.session import Session
from mlirun.support.errors import Error
from mlirun.targets.llvm import CALL_PREFIX, CONSTRUCT, DESTRUCT


class Executable:
    """Calls that overlap in time each take a session of their own from `idle`."""

    def __init__(
        self,
        code: bytes,
        entries: Iterable[str],
        imports: Mapping[str, int],
        device: Device,
        stdout: int | None = None,
    ) -> None:
        """The program prints to the C stream `stdout`; by default, to the process's."""
        bridge.library()
        exports = [CONSTRUCT, DESTRUCT, *(CALL_PREFIX + name for name in entries)]
        self._library = jit.Library(code, exports, imports)
        self._modules, self._stdout = Modules(), stdout
        self.device = device
        self.idle = [self.new_session()]
        try:
            self._run(self._library[CONSTRUCT])
        except BaseException:
            self.close()
            raise

    def new_session(self) -> Session:
        session = Session(self.device, self._modules)
        session.state.stdout = self._stdout or session.state.stdout
        return session

    def address(self, entry: str) -> int:
        return self._library[CALL_PREFIX + entry]

    def _run(self, function: int, argument: int = 0) -> None:
        session = self.idle[0]
        with self.device.turn, Guard(session):
            try:
                session.run(function, argument)
                session.wait()
                session.flush()
            except BaseException:
                session.recover()
                raise

    def call(self, entry: str, slots: int) -> None:
        """Run an entry, and all that it has queued, to the end. For one thread only."""
        self._run(self.address(entry), slots)

    def finish(self) -> None:
        """Run the program's destructors."""
        self._run(self._library[DESTRUCT])

    def close(self) -> None:
        with self.device.turn:
            for session in self.idle:
                session.close()
            with suppress(Error):
                self.idle[0].within(self._modules.unload_all)
        self._library.close()
