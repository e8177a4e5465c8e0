"""Keeping a command's output when the program crashes its process."""

from __future__ import annotations

import ctypes
import signal

from mlirun.runtime.native import bridge
from mlirun.runtime.session import interrupts

_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)

_SIGNAL_STACK = ctypes.create_string_buffer(1 << 16)

_kept: list[bytes] = []


def handle_crashes(status: int = 0, message: str = "") -> None:
    """Flush the output on a crash. Then exit with `status` and `message`, or else crash."""
    _kept.append(message.encode("utf-8", "backslashreplace"))
    prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)
    handler = prototype(bridge.library()["mlirunCrashHandler"])(status, _kept[-1])
    # A stack of its own lets the handler run when the program's has overflowed.
    stack = (ctypes.c_size_t * 3)(ctypes.addressof(_SIGNAL_STACK), 0, len(_SIGNAL_STACK))
    bridge.libc.sigaltstack(stack, None)
    action = interrupts.Action(handler=handler, flags=interrupts.FLAGS["SA_ONSTACK"])
    for number in _CRASHES:
        bridge.libc.sigaction(int(number), ctypes.byref(action), None)
