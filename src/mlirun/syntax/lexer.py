"""Tokens, read one at a time. A token is its own text; its first character tells its kind."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from mlirun.support.errors import CompileError
from mlirun.support.limits import DEEPEST_NESTING
from mlirun.support.location import Location, Source
from mlirun.support.text import from_bytes, to_bytes

_T = TypeVar("_T")

END = ""

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_TOKEN = re.compile(
    rf"""\s*+(?://[^\n]*+\s*+)*+(
      %(?:\d+|[\w$.-]+)(?:\#\d+)?
    | [,=()\[\]] | [A-Za-z_][\w$.]*
    | 0x[0-9A-Fa-f]+ | \d+(?:\.\d*(?:[eE][-+]?\d+)?)?
    | [\^\#!][\w$.-]+ | @[\w$.]+ | @?{_STRING}
    | -> | :: | \.\.\. | (?s:.) | \Z)""",
    re.VERBOSE | re.ASCII,
)
_next_token = _TOKEN.match  # It matches everywhere.
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_SIMPLE_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_BODY_PIECE = re.compile(rf"{_STRING}|->|>=|[<>()\[\]{{}}]|[#!][\w$.-]+", re.ASCII)
_KEYWORD_STARTS = frozenset("_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
_LONGEST_INTEGER = 2000  # Python refuses to convert many more digits, or to print them.


class Lexer:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.token = END
        self.start = self.end = self.previous_end = 0
        self._depth = 0
        self.deepest = 0  # The greatest depth so far.
        self.advance()

    def advance(self) -> str:
        """Consume the current token and return it."""
        token = self.token
        self.previous_end = self.end
        match: re.Match[str] = _next_token(self.text, self.end)  # type: ignore[assignment]
        self.token = match[1]
        self.start, self.end = match.span(1)
        return token

    def seek(self, offset: int) -> None:
        self.end = offset
        self.advance()

    def here(self) -> Location:
        return Location(self.source, self.start)

    def error(self, message: str, offset: int | None = None) -> CompileError:
        return CompileError(
            message, Location(self.source, self.start if offset is None else offset)
        )

    def unexpected(self, wanted: str, stay: bool = False) -> CompileError:
        """An error here; or, if the line seems cut short and not `stay`, at its end."""
        found = "the end of the file" if self.token == END else repr(self.token[:40])
        if self.token == '"':
            found = "a string with no closing quote"
        cut_short = self.token == END or "\n" in self.text[self.previous_end : self.start]
        offset = self.previous_end if cut_short and not (stay and self.token) else self.start
        return self.error(f"expected {wanted}, but found {found}", offset)

    def nested(self, read: Callable[[], _T]) -> _T:
        """Read something that may hold more of its kind."""
        self.descend(1)
        self._depth += 1
        try:
            return read()
        finally:
            self._depth -= 1

    def descend(self, levels: int) -> None:
        """Note that the token at hand holds this many levels."""
        depth = self._depth + levels
        if depth > DEEPEST_NESTING:
            raise self.error(f"nesting is deeper than the limit of {DEEPEST_NESTING} levels")
        if depth > self.deepest:
            self.deepest = depth

    def accept(self, token: str) -> bool:
        if self.token != token:
            return False
        self.advance()
        return True

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if self.token != token:
                raise self.unexpected(f"'{token}'")
            self.advance()

    @property
    def at_keyword(self) -> bool:
        return self.token[:1] in _KEYWORD_STARTS

    @property
    def at_number(self) -> bool:
        return self.token != END and self.token[0] in "-0123456789" and self.token != "->"

    @property
    def at_string(self) -> bool:
        return len(self.token) > 1 and self.token[0] == '"'

    def at(self, sigil: str) -> bool:
        return len(self.token) > 1 and self.token[0] == sigil

    def keyword(self, wanted: str = "a keyword") -> str:
        if not self.at_keyword:
            raise self.unexpected(wanted)
        return self.advance()

    def integer(self) -> int:
        sign = -1 if self.accept("-") else 1
        token = self.token
        if not "0" <= token[:1] <= "9" or "." in token:
            raise self.unexpected("an integer")
        if len(token) > _LONGEST_INTEGER:
            raise self.error("this integer has too many digits")
        self.advance()
        return sign * int(token, 16 if token.startswith("0x") else 10)

    def int64(self) -> int:
        start = self.start
        value = self.integer()
        if not -(2**63) <= value < 2**63:
            raise self.error("this integer does not fit 64 bits", start)
        return value

    def raw_string(self) -> bytes:
        if not self.at_string:
            raise self.unexpected("a string")
        return self._unquote()

    def string(self) -> str:
        return from_bytes(self.raw_string())

    def symbol(self) -> str:
        if not self.at("@"):
            raise self.unexpected("a symbol name such as '@main'")
        return from_bytes(self._unquote()) if self.token[1] == '"' else self.advance()[1:]

    def _unquote(self) -> bytes:
        def unescape(match: re.Match[bytes]) -> bytes:
            code = match[1]
            if len(code) == 2:
                return bytes([int(code, 16)])
            if code not in _SIMPLE_ESCAPES:
                raise self.error(f"unknown escape '\\{from_bytes(code)}' in this string")
            return _SIMPLE_ESCAPES[code]

        data = to_bytes(self.token[self.token.index('"') + 1 : -1])
        data = _ESCAPE.sub(unescape, data)
        self.advance()
        return data

    def separated(self, item: Callable[[], _T]) -> list[_T]:
        items = [item()]
        while self.token == ",":
            self.advance()
            items.append(item())
        return items

    def bracketed(self, brackets: str, item: Callable[[], _T]) -> list[_T]:
        """A comma-separated list, maybe empty, between the two given brackets."""
        self.expect(brackets[0])
        items = [] if self.token == brackets[1] else self.separated(item)
        self.expect(brackets[1])
        return items

    def verbatim(self, expand: Callable[[str], str] = str) -> str:
        """The text inside the bracket at hand. `expand` rewrites each `#name` and `!name` in it."""
        depth = 0
        parts = []
        copied = self.end
        for match in _BODY_PIECE.finditer(self.text, self.start):
            piece = match[0]
            if piece in "<([{":
                depth += 1
            elif piece in ">)]}":
                depth -= 1
            elif piece[0] in "#!":
                parts += [self.text[copied : match.start()], expand(piece)]
                copied = match.end()
            if depth == 0:
                parts.append(self.text[copied : match.start()])
                self.seek(match.end())
                return "".join(parts)
        raise self.error(f"this '{self.token}' is never closed")
