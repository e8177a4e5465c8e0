"""A host object, linked and ready to be called on a device."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress

from mlirun.runtime.devices.base import Device
from mlirun.runtime.link.data import Data
from mlirun.runtime.link.libraries import Libraries
from mlirun.runtime.native import bridge, jit
from mlirun.runtime.session.allocations import Allocations
from mlirun.runtime.session.interrupts import Guard
from mlirun.runtime.session.modules import Modules
from mlirun.runtime.session.session import Session
from mlirun.support.errors import Error
from mlirun.targets.llvm import CALL_PREFIX, CONSTRUCT, DESTRUCT, LinkedData


class Executable:
    """Calls that overlap in time each take a session of their own from `idle`."""

    def __init__(
        self,
        code: bytes,
        data: Sequence[LinkedData],
        entries: Iterable[str],
        imports: Mapping[str, int],
        device: Device,
        libraries: Libraries,
        stdout: int | None = None,
    ) -> None:
        """The program prints to the C stream `stdout`; by default, to the process's."""
        bridge.library()
        device.check_idle()
        exports = [CONSTRUCT, DESTRUCT, *(CALL_PREFIX + name for name in entries)]
        self._data = Data(data)
        self._library = jit.Library(code, exports, {**imports, **self._data.symbols})
        self._modules, self._libraries, self._stdout = Modules(), libraries, stdout
        self.allocations = Allocations(changes_device="mgpuSetDefaultDevice" in imports)
        self.device = device
        self.idle = [self.new_session()]
        try:
            with device.beside_captures():
                self._run(self._library[CONSTRUCT])
        except BaseException:
            self.close()
            raise

    def new_session(self) -> Session:
        session = Session(self.device, self._modules, self.allocations, self._libraries.own_address)
        session.state.stdout = self._stdout or session.state.stdout
        return session

    def address(self, entry: str) -> int:
        return self._library[CALL_PREFIX + entry]

    def variables(self, names: Container[str]) -> list[tuple[int, int]]:
        return self._library.variables(names) + self._data.variables(names)

    def _run(self, function: int, argument: int = 0) -> None:
        session = self.idle[0]
        with self.device.turn, Guard(session):
            try:
                session.memory.adopt_lasting()
                session.run(function, argument)
                session.wait()
                session.flush()
            except BaseException:
                session.recover()
                if session.state.is_stuck:
                    self.idle[0] = self.new_session()
                    session.leave_running(self)
                raise

    def call(self, entry: str, slots: int) -> None:
        """Run an entry, and all that it has queued, to the end. For one thread only."""
        self._run(self.address(entry), slots)

    def finish(self) -> None:
        """Run the program's destructors."""
        self.idle = self.idle or [self.new_session()]
        for session in self.idle:
            session.forget_stream()
            self.idle[0].state.was_captured |= session.state.was_captured
        self._run(self._library[DESTRUCT])

    def close(self) -> None:
        with self.device.turn:
            for session in self.idle:
                session.close()
            unloading = [] if self.idle[0].state.was_captured else [self._modules.unload_all]
            for step in (*unloading, self.allocations.close, self.device.trim):
                with suppress(Error):
                    self.idle[0].within(step)
        self._library.close()
