"""What the commands share: exit statuses, upstream's style of flag, and careful writing."""

from __future__ import annotations

import argparse
import gc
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


def run_command(program: str, command: Callable[[Sequence[str]], int]) -> NoReturn:
    """Run a command as this process's whole work."""
    # Python's own handlers would wait for native code to return.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    sys.setrecursionlimit(_DEEPEST_RECURSION)
    gc.set_threshold(100_000, 50, 100)  # The IR lives until the end, so looking at it is wasted.
    try:
        status = command(sys.argv[1:])
    except Error as error:
        report(error, program)
        status = FAILURE
    except MemoryError:
        report(Error("out of memory"), program)
        status = FAILURE
    gc.freeze()
    sys.exit(status)


def write_output(path: str, data: bytes) -> None:
    """Write to standard output for `-`. A file is replaced only once its new contents are whole."""
    try:
        if path == "-":
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        elif os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                device.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from None


def _replace(path: str, data: bytes) -> None:
    partial = f"{path}.{os.getpid()}.partial"
    try:
        with open(partial, "wb") as file:
            file.write(data)
        with suppress(FileNotFoundError):
            os.chmod(partial, stat.S_IMODE(os.stat(path).st_mode))
        os.replace(partial, path)
    finally:
        with suppress(OSError):
            os.remove(partial)
