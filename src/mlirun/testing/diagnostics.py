"""Checking diagnostics against comments such as `// expected-error @+1 {{words}}`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from mlirun.support.errors import Error
from mlirun.support.location import Location, Position, Source

_EXPECTATION = re.compile(
    r"expected-(error|note|remark|warning)(-re)? *"
    r"(?:@([+-]\d{1,9}|above|below|unknown))? *\{\{(.*)\}\}"
)


class _Expectation(NamedTuple):
    severity: str
    line: int | None
    pattern: re.Pattern[str]
    words: str
    written_at: Position


def _pattern(words: str, is_regular: bool, at: Position) -> re.Pattern[str]:
    parts = re.split(r"\{\{(.*?)\}\}", words) if is_regular else [words]
    try:
        return re.compile(
            "".join(f"(?:{x})" if n % 2 else re.escape(x) for n, x in enumerate(parts))
        )
    except re.error as error:
        raise Error(f"this is no regular expression: {error}", at) from None


def _expectations(source: Source) -> Iterator[_Expectation]:
    matches = dict(enumerate(map(_EXPECTATION.search, source.text.split("\n")), 1))
    for number, match in matches.items():
        if match:
            severity, is_regular, place, words = match.groups()
            step = {"above": -1, "below": 1}.get(place, 0)
            line = number + (step or (int(place) if place and place != "unknown" else 0))
            while step and matches.get(line):
                line += step
            at = Position(source.name, number, match.start() + 1)
            pattern = _pattern(words, bool(is_regular), at)
            yield _Expectation(severity, None if place == "unknown" else line, pattern, words, at)


def surprises(source: Source, error: Error | None) -> list[Error]:
    """An error that was not expected, and each expectation that was not met. Notes are optional."""
    unmet = list(_expectations(source))
    found = []
    said = [("error", error.message, error.where)] if error else []
    for severity, message, where in said + [
        ("note", *note) for note in (error.notes if error else ())
    ]:
        position = where.written_at if isinstance(where, Location) else where
        line = position.line if position else None
        met = [
            x
            for x in unmet
            if (x.severity, x.line) == (severity, line) and x.pattern.search(message)
        ]
        if met:
            unmet.remove(met[0])
        elif severity == "error":
            found.append(Error(f"unexpected error: {message}", where))
    found += [
        Error(f'expected {x.severity} "{x.words}" was not produced', x.written_at) for x in unmet
    ]
    for each in found:
        each.source = source
    return found
