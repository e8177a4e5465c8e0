"""Reading a program."""

from __future__ import annotations

import codecs
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from mlirun.support.errors import CompileError, Error
from mlirun.support.limits import MOST_FILE_BYTES, in_mebibytes
from mlirun.support.location import STDIN, Source
from mlirun.support.text import from_bytes

if TYPE_CHECKING:
    from mlirun.ir.core import Operation

SEPARATOR = "// -----"
_CHUNK = 1 << 20
_MARKED_ENCODINGS = (
    ("utf-32", (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),  # First, as it starts like the next.
    ("utf-16", (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
)


def read(path: str) -> Source:
    """A file's text; `-` is standard input."""
    try:
        if path == "-":
            if sys.stdin is None:
                raise Error("cannot read standard input: it is closed")
            return _read(STDIN, sys.stdin.buffer)
        with open(path, "rb") as file:
            return _read(path, file)
    except IsADirectoryError:
        raise Error(f"'{path}' is a folder; name an MLIR file in it") from None
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from None


def _read(name: str, file: BinaryIO) -> Source:
    """In pieces, so that an endless stream is refused too."""
    data = bytearray(file.read(_CHUNK))
    _refuse_binary(name, data)
    if len(data) == _CHUNK:
        _check_size(name, os.fstat(file.fileno()).st_size)
        while chunk := file.read(_CHUNK):
            data += chunk
            _check_size(name, len(data))
    return from_memory(name, data)


def from_memory(name: str, content: str | bytes | bytearray) -> Source:
    """The same text whatever its encoding and line ends."""
    _check_size(name, len(content))
    if not isinstance(content, str):
        _refuse_binary(name, content)
        encoding = _marked_encoding(content)
        content = content.decode(encoding, "replace") if encoding else from_bytes(content)
    text = content.removeprefix("\ufeff")
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n"))


def _marked_encoding(data: bytes | bytearray) -> str | None:
    return next((name for name, marks in _MARKED_ENCODINGS if data.startswith(marks)), None)


def _check_size(name: str, size: int) -> None:
    if size > MOST_FILE_BYTES:
        raise CompileError(f"'{name}' is larger than the limit of {in_mebibytes(MOST_FILE_BYTES)}")


def _refuse_binary(name: str, data: bytes | bytearray) -> None:
    head = bytes(data[:512])
    if b"\0" in head and not _marked_encoding(head):
        from mlirun.program.compile.other_formats import binary_refusal

        raise binary_refusal(name, head)


def parse(source: Source, allows_unknown: bool = False) -> Operation:
    # A cached run reads its source, but needs none of these.
    import mlirun.dialects  # noqa: F401
    from mlirun.ir.verifier import verify
    from mlirun.program.compile import format_version
    from mlirun.syntax.parser import parse_module

    try:
        module = parse_module(source, allows_unknown)
        format_version.check(module)
        verify(module)
    except CompileError as error:
        from mlirun.program.compile.other_formats import root_cause

        raise root_cause(source, error) or error from None
    return module


def parse_program(source: Source) -> Operation:
    """Like `parse`, but the text must hold exactly one program."""
    from mlirun.program.compile.other_formats import check_one_program

    module = parse(source)
    check_one_program(module)
    return module


def split(whole: Source) -> Iterator[Source]:
    """The parts between separators. Each keeps its line numbers."""
    lines: list[str] = []
    for line in whole.text.split("\n"):
        if line.strip() == SEPARATOR:
            yield Source(whole.name, "\n".join(lines))
            lines = [""] * len(lines)
        lines.append(line)
    yield Source(whole.name, "\n".join(lines))
