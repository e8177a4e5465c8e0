"""The errors that users see, and how they are laid out."""

from __future__ import annotations

import io
import os
from bisect import bisect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from mlirun.support.location import BYTECODE_MAGIC, Location, Position, Source

_WIDEST_EXCERPT = 200
_LONGEST_MESSAGE = 4000
_MOST_COMPARED = 2000


class Error(Exception):
    """A fault in the user's program or its run. Its text is the whole diagnostic."""

    def __init__(self, message: str, where: Location | Position | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.where = where
        self.notes: list[tuple[str, Location | Position | None]] = []
        self.source: Source | None = None  # Supplies the line for a bare position.
        self.epilogue = ""

    def note(self, message: str, where: Location | None = None) -> Error:
        self.notes.append((message, where))
        return self

    def __str__(self) -> str:
        parts = [_render("error", self.message, self.where, self.source)]
        parts += [_render("note", text, where, self.source) for text, where in self.notes]
        if self.epilogue:
            parts.append(self.epilogue)
        return "\n".join(parts)


class CompileError(Error):
    """The program is invalid, or needs something that mlirun or the device lacks."""


class RunError(Error):
    """The program failed while it ran."""


class KernelAssertionError(RunError):
    """An assertion failed inside a kernel."""


def suggestion(word: str, known: Iterable[str], sigil: str = "") -> str:
    """A "did you mean" clause to append to a message, or nothing if no name is near."""
    from difflib import SequenceMatcher, get_close_matches

    if len(word) > _WIDEST_EXCERPT:
        return ""
    names = sorted(known)
    # Comparing is slow, so among very many names, only the word's neighbours are tried.
    start = max(0, bisect(names, word) - _MOST_COMPARED // 2) * (len(names) > _MOST_COMPARED)
    names = names[start : start + _MOST_COMPARED]
    near = get_close_matches(word, names, n=3, cutoff=0.75 if len(word) > 2 else 0.6)
    scores = [SequenceMatcher(None, name, word).ratio() for name in near]
    nearest = sorted(name for name, score in zip(near, scores, strict=True) if score == scores[0])
    completions = [name for name in near if name.startswith(word)]
    choices = sorted(completions, key=len)[:2] or nearest[:2]
    if not choices:
        return ""
    return "; did you mean " + " or ".join(f"'{sigil}{name}'" for name in choices) + "?"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")


def _render(
    severity: str, message: str, where: Location | Position | None, source: Source | None
) -> str:
    if len(message) > _LONGEST_MESSAGE:  # It quotes a huge name or type.
        message = f"{message[: _LONGEST_MESSAGE // 2]}...{message[-_LONGEST_MESSAGE // 2 :]}"
    if where is None:
        return f"{severity}: {message}"
    if isinstance(where, Location):
        source, where = where.source, where.shown_at
    head = f"{where}: {severity}: {message}"
    if source is None or source.name != where.file:
        source = _read(where.file)
    line = source.line(where.line) if source else None
    return head if line is None else f"{head}\n{_excerpt(line, where.column - 1)}"


def _read(path: str) -> Source | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            if file.peek().startswith(BYTECODE_MAGIC):
                return None
            return Source(path, io.TextIOWrapper(file, "utf-8", "replace").read())
    except OSError:
        return None


def _excerpt(line: str, column: int) -> str:
    """The line, cut to a window if it is huge, above a caret."""
    if len(line) > _WIDEST_EXCERPT:
        start = max(0, column - _WIDEST_EXCERPT // 2)
        end = start + _WIDEST_EXCERPT
        line = ("..." if start else "") + line[start:end] + ("..." if end < len(line) else "")
        column += (3 if start else 0) - start
    line = "".join(char if char.isprintable() or char == "\t" else "?" for char in line)
    return line + "\n" + "".join(char if char == "\t" else " " for char in line[:column]) + "^"


@contextmanager
def errors_in(source: Source) -> Iterator[None]:
    """Let errors that know only their position show their line, even if it came by pipe."""
    try:
        yield
    except Error as error:
        error.source = source
        raise
