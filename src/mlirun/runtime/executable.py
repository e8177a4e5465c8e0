"""A host object, linked and ready to be called on a device."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from contextlib import suppress

from mlirun.ir.diagnostics import Error
from mlirun.runtime import jit, native
from mlirun.runtime.device import Device
from mlirun.runtime.modules import Modules
from mlirun.runtime.session import Session
from mlirun.targets.llvm.host import CALL_PREFIX, CONSTRUCT, DESTRUCT


class Executable:
    def __init__(
        self, code: bytes, entries: Sequence[str], imports: Mapping[str, int], device: Device
    ) -> None:
        native.library()
        exports = [CONSTRUCT, DESTRUCT, *(CALL_PREFIX + name for name in entries)]
        self._library = jit.Library(code, exports, imports)
        self._modules = Modules()
        self.session = Session(device, self._modules)
        self.session.run(self._library[CONSTRUCT])

    def call(self, entry: str, slots: ctypes.Array[ctypes.c_uint64]) -> None:
        """Run an entry, and all that it has queued, to the end."""
        session = self.session
        try:
            session.run(self._library[CALL_PREFIX + entry], ctypes.addressof(slots))
            session.wait()
        except Error:
            with suppress(Error):  # What kernels printed before the failure is still shown.
                session.wait()
            raise
        finally:
            session.flush()

    def finish(self) -> None:
        """Run the program's destructors."""
        try:
            self.session.run(self._library[DESTRUCT])
        finally:
            self.session.flush()

    def close(self) -> None:
        self.session.close()
        with suppress(Error):
            self._modules.unload_all()
        self._library.close()
