"""A command as a process: its signals, its standard streams and its exit status."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from mlirun.support.errors import Error
from mlirun.support.files import write_output
from mlirun.support.interpreter import tuned_for_ir

FAILURE = 1
INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def report(error: Error, program: str) -> None:
    from mlirun.support import ranks

    if ranks.size() > 1:
        error.note(f"this is rank {ranks.rank()} of {ranks.size()}")
    prefix = "" if error.where else f"{program}: "
    sys.stderr.buffer.write(f"{prefix}{error}\n".encode("utf-8", "backslashreplace"))
    sys.stderr.buffer.flush()


def interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def run_command(program: str, command: Callable[[Sequence[str]], int]) -> NoReturn:
    """Run a command as this process's whole work."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # A reader that has had enough is no error.
    for number in INTERRUPTS:
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    _fill_closed_streams()
    try:
        with tuned_for_ir():
            status = _status_of(program, command)
            gc.freeze()  # Looking for garbage now would only delay the exit.
        for number in INTERRUPTS:
            if signal.getsignal(number) is interrupt:
                signal.signal(number, signal.SIG_DFL)
    except KeyboardInterrupt as cause:
        # The shell must see that a signal ended the process, or a loop around it would go on.
        number = cause.args[0] if cause.args else signal.SIGINT
        signal.signal(number, signal.SIG_DFL)
        with suppress(OSError, KeyboardInterrupt):
            sys.stdout.flush()
            notes = getattr(cause, "__notes__", ())
            print(*notes, f"{program}: interrupted", sep="\n", file=sys.stderr, flush=True)
        signal.raise_signal(number)
        status = 128 + number  # The first process of a container survives the signal.
    sys.exit(status)


def _status_of(program: str, command: Callable[[Sequence[str]], int]) -> int:
    try:
        try:
            return command(sys.argv[1:])
        finally:
            write_output("-", b"")
    except Error as error:
        failure = error
    except MemoryError:
        failure = Error("out of host memory")
    except OSError as error:
        subject = f"'{error.filename}': " if error.filename else ""
        failure = Error(f"{subject}{error.strerror or error}")
    from mlirun.support import ranks

    with suppress(OSError):
        report(failure, program)
        ranks.end_job(FAILURE)
    return FAILURE


def _fill_closed_streams() -> None:
    """Otherwise the next file to be opened would stand in. Using one still fails."""
    for name, mode, access in (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))
