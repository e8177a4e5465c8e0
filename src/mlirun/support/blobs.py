"""Keeping the data of a file's resource section out of its text, which it would make huge.

Each `"0x…"` between `{-#` and `#-}` is decoded as it arrives, and `"blob N"` takes its place.
"""

from __future__ import annotations

import re
from typing import NamedTuple, TypeAlias

OPENING, CLOSING, PLACEHOLDER = "{-#", "#-}", "blob "

_HEADER_BYTES = 4
_IN_SECTION = re.compile(r'"0x|#-\}')
_LONGEST_MARK = 3


# The resources of bytecode are views of its file.
Bytes: TypeAlias = bytes | memoryview


class Blob(NamedTuple):
    alignment: int  # It is 0 if the data is missing, or its digits are damaged.
    data: Bytes


class BlobCutter:
    """Takes a text in pieces of any size."""

    def __init__(self) -> None:
        self.blobs: list[Blob] = []
        self.text_size = self.blob_size = 0
        self._texts: list[str] = []
        self._held = ""  # What may be the start of a mark, or half a byte.
        self._line = ""  # The end of the text so far.
        self._is_in_section = False
        self._parts: list[bytes] | None = None  # Of the blob that is being read.
        self._is_damaged = False

    def write(self, piece: str) -> None:
        text, at = self._held + piece, 0
        while (after := self._step(text, at)) > at:
            at = after
        self._held = text[at:]

    def finish(self) -> str:
        if self._parts is not None:  # Cut short: the parser will miss the closing quote.
            self._keep('"0x')
        return "".join([*self._texts, self._held])

    def _step(self, text: str, at: int) -> int:
        """Consume as far as the next mark, and give the place that has been reached."""
        if self._parts is not None:
            return self._read_digits(text, at, self._parts)
        found = _IN_SECTION.search(text, at) if self._is_in_section else None
        start = (found.start() if found else -1) if self._is_in_section else text.find(OPENING, at)
        if start < 0:
            end = max(at, len(text) - _LONGEST_MARK + 1)
            self._keep(text[at:end])
            return end
        mark = text[start : start + _LONGEST_MARK]
        self._keep(text[at:start])
        if mark in (OPENING, CLOSING):
            self._is_in_section = mark == OPENING and is_code(self._line)
            self._keep(mark)
        else:
            self._parts, self._is_damaged = [], False
        return start + _LONGEST_MARK

    def _keep(self, text: str) -> None:
        self._texts.append(text)
        self.text_size += len(text)
        line = text[max(text.rfind("\n"), text.rfind("\r")) + 1 :]
        self._line = line if len(line) < len(text) else self._line[:200] + line[:200]

    def _read_digits(self, text: str, at: int, parts: list[bytes]) -> int:
        quote = text.find('"', at)
        end = quote if quote >= 0 else len(text) - (len(text) - at) % 2
        try:
            parts.append(bytes.fromhex(text[at:end]))
        except ValueError:
            self._is_damaged = True
        self.blob_size += (end - at) // 2
        if quote < 0:
            return end
        self._keep(f'"{PLACEHOLDER}{len(self.blobs)}"')
        self.blobs.append(Blob(0, b"") if self._is_damaged else _joined(parts))
        self._parts = None
        return quote + 1


def is_code(line: str) -> bool:
    """Whether what follows this start of a line is outside comments and strings."""
    return "//" not in line and line.count('"') % 2 == 0


def _joined(parts: list[bytes]) -> Blob:
    head = b""
    while parts and len(head) < _HEADER_BYTES:
        head += parts.pop(0)
    alignment = int.from_bytes(head[:_HEADER_BYTES], "little") * (len(head) >= _HEADER_BYTES)
    return Blob(alignment, b"".join([head[_HEADER_BYTES:], *parts]))
