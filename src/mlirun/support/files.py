"""Writing results, so that a failure leaves no part of a file and spoils no earlier one."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from mlirun.support.errors import Error


def write_output(path: str, data: bytes) -> None:
    """`-` is standard output."""
    write_outputs([(path, data)])


def write_outputs(outputs: Iterable[tuple[str, bytes]]) -> None:
    """No file is replaced until the new contents of all are whole."""
    with ExitStack() as cleanup:
        finished = []
        for path, data in outputs:
            with writing(path):
                if path == "-":
                    _write_standard_output(data)
                elif os.path.exists(path) and not os.path.isfile(path):
                    with open(path, "wb") as device:
                        device.write(data)
                else:
                    real = os.path.realpath(path)
                    partial = f"{os.path.dirname(real)}/.mlirun-{os.urandom(6).hex()}.partial"
                    cleanup.callback(_remove, partial)
                    _write_successor(real, partial, data)
                    finished.append((path, partial, real))
        for path, partial, real in finished:
            with writing(path):
                os.replace(partial, real)


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        name = "standard output" if path == "-" else f"'{path}'"
        raise Error(f"cannot write {name}: {error.strerror}") from None


def _write_standard_output(data: bytes) -> None:
    try:
        sys.stdout.flush()
        rest = memoryview(data)
        while rest:  # Under `python -u` one call may take only a part.
            rest = rest[sys.stdout.buffer.write(rest) or 0 :]
        sys.stdout.buffer.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python will try again as it exits.
        raise


def _write_successor(path: str, successor: str, data: bytes) -> None:
    with open(successor, "xb") as file:
        with suppress(FileNotFoundError):
            os.close(os.open(path, os.O_WRONLY))  # Renaming would replace even a read-only file.
            os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
        file.write(data)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.remove(path)
