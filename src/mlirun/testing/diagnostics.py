"""Checking diagnostics against comments such as `// expected-error @+1 {{words}}`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Region
from mlirun.ir.verifier import verify
from mlirun.passes.manager.base import Context, Step, run_steps
from mlirun.support.errors import Error
from mlirun.support.location import Location, Position, Source
from mlirun.syntax.lexer import END
from mlirun.syntax.op_syntax import Argument, Draft
from mlirun.syntax.parser import Parser
from mlirun.targets.target import Target

_BRACES = {"{": 1, "}": -1}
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


class _SkippingParser(Parser):
    """Leaves out the body of each function that has one of the `faults`, which are offsets."""

    def __init__(self, source: Source, allows_unknown: bool, faults: Sequence[int]) -> None:
        super().__init__(source, allows_unknown)
        self._faults = faults

    def _region(self, draft: Draft, arguments: Sequence[Argument] = ()) -> Region:
        start, depth = self.start, 0
        if "function" in draft.syntax.definition.traits and self.token == "{":
            while self.token != END and (depth := depth + _BRACES.get(self.advance(), 0)):
                pass
            if any(start <= offset < self.previous_end for offset in self._faults):
                inputs = getattr(draft.props.get("function_type"), "inputs", ())
                body = Block([type for _, type in arguments] or inputs)
                Builder(Location(self.source, start), body).op("ub.unreachable")
                draft.regions.append(Region([body]))
                return draft.regions[-1]
            self.seek(start)
        return super()._region(draft, arguments)


def later_errors(
    source: Source, allows_unknown: bool, steps: Sequence[Step], target: Target
) -> Iterator[Error]:
    """Those after the first: as upstream does, one for each function, up to the same pass."""

    def attempt(faults: Sequence[int]) -> tuple[Error | None, int]:
        """The first error, and how many passes had begun."""
        begun: list[str] = []
        try:
            module = _SkippingParser(source, allows_unknown, faults).file()
            verify(module)
            run_steps(steps, module, Context(target, before_pass=lambda x, _: begun.append(x)))
        except Error as error:
            return error, len(begun)
        return None, len(begun)

    faults: list[int] = []
    error, stage = attempt(faults)
    reached = stage
    while error and reached <= stage and isinstance(error.where, Location):
        if error.where.offset in faults:  # It is outside every function's body.
            return
        if faults:
            yield error
        faults.append(error.where.offset)
        error, reached = attempt(faults)


def surprises(source: Source, errors: Sequence[Error]) -> list[Error]:
    """Each error that was not expected, and each expectation that was not met.

    Notes are optional.
    """
    unmet = list(_expectations(source))
    found = []
    said = [("error", error.message, error.where) for error in errors]
    said += [("note", *note) for error in errors for note in error.notes]
    for severity, message, where in said:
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
