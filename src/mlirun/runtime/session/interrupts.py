"""Ctrl-C while a program runs, which Python would notice only once native code has returned.

For the length of a call on the main thread, the signal only marks the call as interrupted. The call
then ends where that is safe: at its next launch, copy, print or step into Python, or when a prod
from the watchdog thread finds it in the program's own code. No driver can stop a kernel, so after a
while the call gives up waiting for one, and leaves the device busy.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import threading
import time
from _signal import getsignal  # type: ignore[import-not-found]  # That of `signal` is slow.
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from mlirun.runtime.native import bridge, jit
from mlirun.runtime.session.session import Session

# The signals that end a call, as long as these are their handlers. Each raises KeyboardInterrupt.
handlers: dict[int, Callable[[int, None], object]] = {signal.SIGINT: signal.default_int_handler}
patience_seconds = 2.0
ends_process = False  # For a command: if the call cannot be left at all.

FLAGS = {"SA_SIGINFO": 4, "SA_ONSTACK": 1 << 27, "SA_RESTART": 1 << 28, "SA_NODEFER": 1 << 30}
COUNTER_OFFSETS = {"x86_64": 168, "aarch64": 440}  # Of the program counter in `ucontext_t`.

_PROD = signal.SIGURG  # Ignored by default, so a late one does no harm.
_PROD_SECONDS = 0.001
_FEWEST_PRODS = 100  # However busy the machine is.
_GIVING_UP_SECONDS = 0.5
_SALVAGE_SECONDS = 10


class Action(ctypes.Structure):
    """`struct sigaction`"""

    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_uint64 * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


_sigaction = ctypes.PyDLL(None).sigaction  # Too quick to be worth releasing the GIL.
_replaced = [ctypes.byref(Action()) for _ in range(signal.SIGTERM + 1)]


class Guard:
    """Surrounds one call, and its cleaning up. It raises KeyboardInterrupt at its end."""

    __slots__ = ("_caught", "session")
    active: Guard | None = None

    def __init__(self, session: Session) -> None:
        self.session = session
        self._caught: tuple[int, ...] = ()

    def __enter__(self) -> None:
        if Guard.active or threading.get_ident() != threading.main_thread().ident:
            return
        watchdog = _watchdog()
        try:
            Guard.active = self
            bridge.watch.state, bridge.watch.signals = ctypes.addressof(self.session.state), 0
            for number, handler in handlers.items():
                if getsignal(number) is handler:
                    self._caught += (number,)
                    _sigaction(number, watchdog.action, _replaced[number])
        except BaseException:  # A signal came just before.
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        if Guard.active is not self:
            return
        Guard.active = None
        for number in self._caught:
            _sigaction(number, _replaced[number], None)
        if bridge.watch.signals:
            self.session.state.is_interrupted = self.session.state.gives_up = 0
            try:
                handlers[bridge.watch.number](bridge.watch.number, None)
            except KeyboardInterrupt as interrupt:
                raise interrupt from None


class _Watchdog:
    def __init__(self) -> None:
        library = bridge.library()
        self.action = ctypes.byref(
            Action(handler=library["mlirunOnSignal"], flags=FLAGS["SA_RESTART"])
        )
        self._prod_helpers = ctypes.CFUNCTYPE(None, ctypes.c_int)(library["mlirunProdHelpers"])
        self._semaphore = (ctypes.c_int64 * 4)()
        bridge.libc.sem_init(self._semaphore, 0, 0)
        bridge.watch.semaphore = ctypes.addressof(self._semaphore)
        # A handler may still be reading an earlier table.
        self._code: dict[tuple[int, ...], Any] = {}
        with suppress(RuntimeError):  # Python is exiting, or may have no more threads.
            threading.Thread(target=self._run, name="mlirun-watchdog", daemon=True).start()

    def _run(self) -> None:
        bridge.current.must_not_wait = True
        while True:
            if bridge.libc.sem_wait(self._semaphore):
                continue
            if bridge.watch.has_crashed:
                if Guard.active:
                    _salvage(Guard.active.session)
                bridge.watch.has_crashed = 0
            elif bridge.watch.signals:
                self._see_out(Guard.active)

    def _see_out(self, guard: Guard | None) -> None:
        if guard is None or self._prod_until_left(guard, patience_seconds):
            return
        if Guard.active is guard:
            guard.session.state.gives_up = 1
        while not self._prod_until_left(guard, _GIVING_UP_SECONDS):
            if ends_process:
                _end_process(guard)

    def _prod_until_left(self, guard: Guard, seconds: float) -> bool:
        offset = COUNTER_OFFSETS.get(os.uname().machine)
        words = [word for each in jit.program_code() for word in each] if offset else []
        table = self._code.setdefault(tuple(words), (ctypes.c_int64 * (len(words) + 1))(*words))
        bridge.watch.code = ctypes.addressof(table)
        bridge.watch.counter_offset = offset or 0
        flags = FLAGS["SA_SIGINFO"] | FLAGS["SA_RESTART"] | FLAGS["SA_NODEFER"]
        action, replaced = Action(handler=bridge.library()["mlirunOnProd"], flags=flags), Action()
        _sigaction(int(_PROD), ctypes.byref(action), ctypes.byref(replaced))
        deadline, prods = time.monotonic() + seconds, 0
        while Guard.active is guard and (prods < _FEWEST_PRODS or time.monotonic() < deadline):
            prods += 1
            signal.pthread_kill(threading.main_thread().ident or 0, _PROD)
            self._prod_helpers(_PROD)
            time.sleep(_PROD_SECONDS)
        _sigaction(int(_PROD), ctypes.byref(replaced), None)
        return Guard.active is not guard


@cache
def _watchdog() -> _Watchdog:
    return _Watchdog()


def _end_process(guard: Guard) -> None:
    """The call is inside a driver, or in a library's function."""
    # In a thread, since nobody may be reading the output.
    salvage = threading.Thread(target=_salvage, args=[guard.session], daemon=True)
    salvage.start()
    salvage.join(_SALVAGE_SECONDS)
    if Guard.active is guard:
        with suppress(OSError):
            os.write(2, b"mlirun: interrupted\n")
        bridge.libc.signal(bridge.watch.number, None)
        os.kill(os.getpid(), bridge.watch.number)


def _salvage(session: Session) -> None:
    with suppress(Exception):
        session.salvage_output()
        session.flush()
        sys.stdout.flush()


def _after_fork() -> None:
    if Guard.active:  # Another thread forked.
        Guard.active.__exit__()
    bridge.watch.semaphore = None
    _watchdog.cache_clear()


os.register_at_fork(after_in_child=_after_fork)
