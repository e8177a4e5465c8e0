"""Where an operation was written, and where its author says it came from."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from mlirun.support.blobs import Blob

STDIN = "<stdin>"
BYTECODE_MAGIC = b"ML\xefR"


class Position(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    @staticmethod
    def parse(text: str) -> Position:
        file, line, column = text.rsplit(":", 2)
        return Position(file, int(line), int(column))


class Source:
    """A named text, or else bytecode. Lines are only counted once somebody asks for a position."""

    def __init__(
        self, name: str, text: str, blobs: Sequence[Blob] = (), bytecode: memoryview | None = None
    ) -> None:
        self.name = name
        self.text = text
        self.blobs = blobs  # Cut out of the text, as `support.blobs` explains.
        self.bytecode = bytecode
        # Bytecode has no lines, but its reader can find those of the text that it was made from.
        self.find_place: Callable[[int], Position | None] = lambda offset: None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def position(self, offset: int) -> Position:
        line = bisect_right(self._line_starts, offset)
        return Position(self.name, line, offset - self._line_starts[line - 1] + 1)

    def line(self, number: int) -> str | None:
        if self.bytecode or not 1 <= number <= len(self._line_starts):
            return None
        start = self._line_starts[number - 1]
        end = self.text.find("\n", start)
        return self.text[start : end if end >= 0 else None].rstrip("\r")


class Origin(NamedTuple):
    """A `loc(...)` annotation: its text, and the innermost position and name it holds."""

    text: str
    position: Position | None = None
    name: str | None = None


UNKNOWN_ORIGIN = Origin("unknown")


class Location(NamedTuple):
    """A place in parsed text. It outlives any annotation, so errors always have a line."""

    source: Source
    offset: int
    origin: Origin | None = None

    @property
    def written_at(self) -> Position:
        if self.source.bytecode:
            found = self.origin.position if self.origin else self.source.find_place(self.offset)
            return found or Position(self.source.name, 0, 0)
        return self.source.position(self.offset)

    @property
    def position(self) -> Position:
        """The position that the IR declares, as debug information and assertions report it."""
        return (self.origin and self.origin.position) or self.written_at

    @property
    def shown_at(self) -> Position:
        """The position that helps most: the user's own file, unless the text came by pipe."""
        return self.position if self.source.name == STDIN else self.written_at
