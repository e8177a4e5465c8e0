"""Reading a program."""

from __future__ import annotations

import codecs
import sys
from typing import TYPE_CHECKING

from mlirun.ir.base import from_bytes
from mlirun.ir.diagnostics import Error
from mlirun.ir.location import STDIN, Source

if TYPE_CHECKING:
    from mlirun.ir.core import Operation


def read(path: str) -> Source:
    """A file's text; `-` is standard input."""
    try:
        if path == "-":
            data = sys.stdin.buffer.read()
        else:
            with open(path, "rb") as file:
                data = file.read()
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        text = from_bytes(data.removeprefix(codecs.BOM_UTF8))
    return Source(STDIN if path == "-" else path, text)


def parse(source: Source, allows_unknown: bool = False) -> Operation:
    # A cached run reads its source, but needs none of these.
    import mlirun.dialects  # noqa: F401
    from mlirun.ir.verifier import verify
    from mlirun.syntax.parser import parse_module

    module = parse_module(source, allows_unknown)
    verify(module)
    return module
