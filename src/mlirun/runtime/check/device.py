"""The CPU device as it runs checked programs: one block at a time, on the calling thread."""

from __future__ import annotations

import ctypes
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from mlirun.runtime.check import native, records
from mlirun.runtime.check.checker import Checker, Stop
from mlirun.runtime.devices.cpu import CPU
from mlirun.runtime.native.bridge import current
from mlirun.support.errors import KernelAssertionError, RunError
from mlirun.targets.cpu.checking import Event, Site
from mlirun.targets.target import Target

if TYPE_CHECKING:
    from mlirun.runtime.session.modules import Modules
    from mlirun.support.location import Source


class _Turn:
    """The native code has one state, so checked calls take turns, whatever their device."""

    lock = threading.RLock()


os.register_at_fork(after_in_child=lambda: setattr(_Turn, "lock", threading.RLock()))


class CheckedCPU(CPU):
    is_thread_safe, checks = False, True

    def __init__(self, target: Target) -> None:
        super().__init__(0, target)
        self.calls.state = 1
        native.library()
        self._callback = self.callback(self._answer, *[ctypes.c_int64] * 4)
        self._idle = records.Checker(python=self._callback)
        self._checkers: WeakKeyDictionary[Modules, Checker] = WeakKeyDictionary()  # By program.
        self._running: Checker | None = None

    @contextmanager
    def calling(self, source: Source) -> Iterator[None]:
        """Raises all reports as one error, before any other that has ended the call."""
        with _Turn.lock:
            native.function("select", 1)(ctypes.addressof(self._idle))
            failure: RunError | None = None
            try:
                yield
            except RunError as error:
                failure = error
            except KeyboardInterrupt as interrupt:  # A fault may be why the program did not end.
                for each in self._conclude(source):
                    interrupt.add_note(str(each))
                raise
            finally:
                errors = self._conclude(source, failure)
        if errors:
            first, *others = [*errors, *filter(None, [failure])]
            first.epilogue = "\n".join(map(_text, others))
            raise first
        if failure:
            raise failure

    def _conclude(self, source: Source, failure: RunError | None = None) -> list[RunError]:
        checker, self._running = self._running, None
        if checker is None:
            return []
        # A thread whose assertion fails stops, and is then missed at barriers.
        errors = checker.conclude("barrier" if isinstance(failure, KernelAssertionError) else "")
        for each in errors:
            each.source = source
        return errors

    def _answer(self, call: int, *arguments: int) -> None:
        if call == Event.BEGIN:
            program = current.session.modules
            if program not in self._checkers:
                table = json.loads(ctypes.string_at(native.place(1)[0]))
                sites = [Site(*row) for row in table]
                self._checkers[program] = Checker(sites, self.target.subgroup_size, self._callback)
            self._checkers[program].begin()
            self._running = self._checkers[program]
        elif self._running:
            self._running.state.answer = self._running.answer(call, *arguments) or 0


def _text(error: RunError) -> str:
    return f"note: {error.message}" if isinstance(error, Stop) else str(error)
