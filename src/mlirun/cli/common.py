"""What the commands share: exit statuses, upstream's style of flag, and careful writing."""

from __future__ import annotations

import argparse
import gc
import io
import os
import re
import signal
import stat
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from mlirun.ir.diagnostics import Error, suggestion

FAILURE, WRONG_USAGE = 1, 2
INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_DEEPEST_RECURSION = 20_000


class Parser(argparse.ArgumentParser):
    """Takes a long flag with one dash or two, as upstream's tools do, and never a mere prefix."""

    def __init__(self, prog: str, description: str | None = None, **options: Any) -> None:
        super().__init__(prog, description=description, allow_abbrev=False, **options)

    def knows(self, flag: str) -> bool:
        return flag in self._option_string_actions

    def with_two_dashes(self, arguments: Sequence[str]) -> list[str]:
        return ["-" * self.knows("-" + word.partition("=")[0]) + word for word in arguments]

    def _parse_optional(self, word: str) -> Any:
        """Let a flag's value be any negative number, such as -1e3, -inf or -1,2."""
        return None if re.match(r"-([\d.]|inf$)", word) else super()._parse_optional(word)

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        options, rest = self.parse_known_args(self.with_two_dashes(arguments))
        for word in rest:
            flag = "--" + word.lstrip("-").partition("=")[0]
            if word.startswith("-"):
                hint = suggestion(flag, self._option_string_actions)
                self.error(f"unknown or unsupported flag '{word}'{hint}")
            self.error(f"unexpected argument '{word}'")
        return options

    def error(self, message: str) -> NoReturn:
        self.exit(WRONG_USAGE, f"{self.prog}: error: {message}\nSee '{self.prog} --help'.\n")


def report(error: Error, program: str) -> None:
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
    sys.setrecursionlimit(_DEEPEST_RECURSION)
    gc.set_threshold(100_000, 50, 100)  # The IR lives until the end, so looking at it is wasted.
    try:
        status = _status_of(program, command)
        for number in INTERRUPTS:
            if signal.getsignal(number) is interrupt:
                signal.signal(number, signal.SIG_DFL)
    except KeyboardInterrupt as cause:
        # The shell must see that a signal ended the process, or a loop around it would go on.
        number = cause.args[0] if cause.args else signal.SIGINT
        signal.signal(number, signal.SIG_DFL)
        with suppress(OSError, KeyboardInterrupt):
            sys.stdout.flush()
            print(f"{program}: interrupted", file=sys.stderr, flush=True)
        signal.raise_signal(number)
        status = 128 + number  # The first process of a container survives the signal.
    gc.freeze()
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
    with suppress(OSError):
        report(failure, program)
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


def write_output(path: str, data: bytes) -> None:
    """Write to standard output for `-`. A file is replaced only once its new contents are whole."""
    try:
        if path == "-":
            _write_standard_output(data)
        elif os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                device.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        name = "standard output" if path == "-" else f"'{path}'"
        raise Error(f"cannot write {name}: {error.strerror}") from None


def _write_standard_output(data: bytes) -> None:
    try:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError:
        sys.stdout = io.TextIOWrapper(io.BytesIO())  # Or Python would try again as it exits.
        raise


def _replace(path: str, data: bytes) -> None:
    if os.path.exists(path):
        os.close(os.open(path, os.O_WRONLY))  # Renaming would replace even a read-only file.
    partial = os.path.join(os.path.dirname(path), f".mlirun-{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            file.write(data)
        with suppress(FileNotFoundError):
            os.chmod(partial, stat.S_IMODE(os.stat(path).st_mode))
        os.replace(partial, path)
    finally:
        with suppress(OSError):
            os.remove(partial)
