"""Naming a character that came with text from a web page or a word processor."""

from __future__ import annotations

import re
import unicodedata

from mlirun.support.errors import CompileError
from mlirun.support.location import Location, Source

_STRING_COMMENT_OR_STRAY = r'"(?:[^"\\\n]++|\\.)*+"|//.*|([^\s!-~])'
_LOOK_ALIKES = {
    "\u201c\u201d\u201e\u201f\u2033": ("a curly quote", '"'),
    "\u2018\u2019": ("a curly quote", '"'),
    "\u00a0\u202f\u2007": ("a non-breaking space", " "),
    "\u2010\u2011\u2012\u2013\u2014\u2212": ("a typographic dash", "-"),
    "\u00d7": ("a multiplication sign", "x"),
    "\u2192": ("an arrow", "->"),
    "\x1b": ("the start of a terminal's colour code", ""),
    "\ufeff": ("a byte-order mark", ""),
    "\u00ad\u200b\u200c\u200d\u2060": ("an invisible character", ""),
}


def stray_character(source: Source, start: int, end: int) -> CompileError | None:
    pieces = re.compile(_STRING_COMMENT_OR_STRAY, re.ASCII).finditer(source.text, start, end)
    stray = next((piece for piece in pieces if piece[1]), None)
    return stray and CompileError(_describe(stray[1]), Location(source, stray.start()))


def _describe(char: str) -> str:
    if "\udc80" <= char <= "\udcff":
        return f"the byte 0x{ord(char) - 0xDC00:X} is not UTF-8; save the file as UTF-8"
    code = f"U+{ord(char):04X}"
    name = unicodedata.name(char, "a control character").lower()
    plain = unicodedata.normalize("NFKC", char)
    name, plain = next((x for chars, x in _LOOK_ALIKES.items() if char in chars), (name, plain))
    if not plain.isascii() or plain == char:
        return f"{code} ({name}) may stand only in a string or a comment"
    remedy = {"": "delete it", " ": "type a plain space"}.get(plain, f"type {plain}")
    return f"this is {name} ({code}); {remedy}{' in its place' if plain else ''}"
