"""Running an entry as a command does: to the end of the process."""

from __future__ import annotations

import ctypes
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from mlirun.cli.process import INTERRUPTS, interrupt
from mlirun.runtime import interrupts, native
from mlirun.support.errors import Error
from mlirun.support.location import Source

_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
_SIGNAL_STACK = ctypes.create_string_buffer(1 << 16)

_kept: list[bytes] = []


def handle_interrupts() -> None:
    """A command has nothing to save but its output, so it hardly waits for a device."""
    interrupts.handlers = dict.fromkeys(INTERRUPTS, interrupt)
    interrupts.patience_seconds = 0.3


def handle_crashes(status: int = 0, message: str = "") -> None:
    """Flush the output on a crash. Then exit with `status` and `message`, or else crash."""
    _kept.append(message.encode("utf-8", "backslashreplace"))
    prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)
    handler = prototype(native.library()["mlirunCrashHandler"])(status, _kept[-1])
    # A stack of its own lets the handler run when the program's has overflowed.
    stack = (ctypes.c_size_t * 3)(ctypes.addressof(_SIGNAL_STACK), 0, len(_SIGNAL_STACK))
    native.libc.sigaltstack(stack, None)
    action = interrupts.Action(handler=handler, flags=interrupts.FLAGS["SA_ONSTACK"])
    for number in _CRASHES:
        native.libc.sigaction(int(number), ctypes.byref(action), None)


@contextmanager
def errors_in(source: Source) -> Iterator[None]:
    """Let errors that know only their position show their line, even if it came by pipe."""
    try:
        yield
    except Error as error:
        error.source = source
        raise
