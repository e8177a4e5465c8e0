"""Reading a program."""

from __future__ import annotations

import codecs
import io
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO

from mlirun.support.blobs import BlobCutter
from mlirun.support.errors import CompileError, Error
from mlirun.support.limits import MOST_BLOB_BYTES, MOST_FILE_BYTES, in_mebibytes
from mlirun.support.location import BYTECODE_MAGIC, STDIN, Source
from mlirun.support.text import ESCAPE

if TYPE_CHECKING:
    from mlirun.ir.core import Operation

SEPARATOR = "// -----"
_CHUNK = 1 << 20


def read(path: str) -> Source:
    """A file's text or bytecode; `-` is standard input."""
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
    head = file.read(_CHUNK)
    if head.startswith(BYTECODE_MAGIC):
        return _bytecode(name, _whole(name, head, file))
    # JSON has the same encodings: UTF-8, or the UTF-16 that PowerShell's `>` writes, or UTF-32.
    pieces = codecs.iterdecode(_pieces(head, file), json.detect_encoding(head), ESCAPE)
    reader = _Reader(name)
    with suppress(UnicodeError):
        if "\0" not in (first := next(pieces, ""))[:512]:
            for piece in chain([first], pieces):
                reader.write(piece)
            return reader.source()
    from mlirun.program.compile.other_formats import binary_refusal

    raise binary_refusal(name, head)


def _pieces(head: bytes, file: BinaryIO) -> Iterator[bytes]:
    return chain([head], iter(partial(file.read, _CHUNK), b""))


def _whole(name: str, head: bytes, file: BinaryIO) -> memoryview:
    """A large file is mapped. A small one is not, so that it may change while its program lives."""
    if len(head) < _CHUNK:
        return memoryview(head)
    import mmap

    with suppress(OSError):  # A pipe cannot be mapped.
        if file.tell() == len(head):
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)).toreadonly()
    whole = io.BytesIO()
    for piece in _pieces(head, file):
        whole.write(piece)
        if whole.tell() > MOST_BLOB_BYTES:
            raise CompileError(
                f"'{name}' is larger than the limit of {in_mebibytes(MOST_BLOB_BYTES)}"
            )
    return memoryview(whole.getvalue())


def _bytecode(name: str, data: memoryview) -> Source:
    from mlirun.syntax.bytecode.container import Container

    return Source(name, "", [blob for _, blob in Container(name, data).resources], data)


class _Reader(BlobCutter):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def write(self, piece: str) -> None:
        for start in range(0, len(piece), _CHUNK):
            super().write(piece[start : start + _CHUNK])
            if self.text_size > MOST_FILE_BYTES:
                limit = f"{in_mebibytes(MOST_FILE_BYTES)}, which only resources may pass"
                raise CompileError(f"'{self._name}' is larger than the limit of {limit}")
            if self.blob_size > MOST_BLOB_BYTES:
                limit = in_mebibytes(MOST_BLOB_BYTES)
                raise CompileError(f"'{self._name}' has resources beyond the limit of {limit}")

    def source(self) -> Source:
        """The same text whatever its encoding and line ends."""
        text = self.finish().removeprefix("\ufeff")
        return Source(self._name, text.replace("\r\n", "\n").replace("\r", "\n"), self.blobs)


def from_memory(name: str, content: object) -> Source:
    """Bytes, or anything whose `str()` is the text."""
    if isinstance(content, bytes | bytearray | memoryview):
        content = bytes(content)  # A copy only of what may change.
        if content.startswith(BYTECODE_MAGIC):
            return _bytecode(name, memoryview(content))
        return _read(name, io.BytesIO(content))
    reader = _Reader(name)
    if print_module := getattr(getattr(content, "operation", None), "print", None):
        print_module(file=reader)  # MLIR's own bindings: a model's text is never whole in memory.
    else:
        reader.write(str(content))
    return reader.source()


def parse(source: Source, allows_unknown: bool = False, skips_scripts: bool = False) -> Operation:
    # A cached run reads its source, but needs none of these.
    import mlirun.dialects  # noqa: F401
    from mlirun.ir.verifier import verify
    from mlirun.program.compile import format_version
    from mlirun.syntax.parser import parse_module

    try:
        if source.bytecode:
            from mlirun.syntax.bytecode.ops import read_module

            module = read_module(source, allows_unknown, "transform" if skips_scripts else "")
        else:
            from mlirun.program.compile.transform_scripts import without_scripts

            source = without_scripts(source) if skips_scripts else source
            module = parse_module(source, allows_unknown)
        format_version.check(module)
        verify(module)
    except CompileError as error:
        from mlirun.program.compile.other_formats import root_cause

        raise root_cause(source, error) or error from None
    return module


def parse_program(source: Source) -> Operation:
    """Like `parse`, but the text must hold exactly one program."""
    from mlirun.program.compile.one_program import check_one_program

    module = parse(source, skips_scripts=True)
    check_one_program(module)
    return module


def split(whole: Source) -> Iterator[Source]:
    """The parts between separators. Each keeps its line numbers."""
    if whole.bytecode:
        yield whole
        return
    lines: list[str] = []
    for line in whole.text.split("\n"):
        if line.strip() == SEPARATOR:
            yield Source(whole.name, "\n".join(lines), whole.blobs)
            lines = [""] * len(lines)
        lines.append(line)
    yield Source(whole.name, "\n".join(lines), whole.blobs)
