"""Most lines of a large file repeat an earlier one but for their values, so those are copied."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value, types_of
from mlirun.support.location import Location

# A short line without strings or comments, where what follows cannot continue the op.
_PLAIN_LINE = re.compile(
    r'(?:[^\n"/ ]{1,200}+| (?!loc\()){1,80}+(?= loc\(|\n\s*+(?:}|%[\w$.-]++ =|[a-z]++\.))', re.ASCII
)
_VALUE = re.compile(r"(%(?:\d+|[\w$.-]+))", re.ASCII)

# Its text without the names of values, those names, and where it ends.
Line: TypeAlias = tuple[str, list[str], int]
# An op, the place among its line's names and the type of each operand, and its result types.
_Model: TypeAlias = tuple[Operation, list[tuple[int, Type]], tuple[Type, ...]]


def plain_line(text: str, offset: int) -> Line | None:
    match = _PLAIN_LINE.match(text, offset)
    if match is None:
        return None
    parts = _VALUE.split(match[0])
    names = parts[1::2]
    if len(set(names)) < len(names):  # An affine op reads differently if a value stands twice.
        return None
    return "\n".join(parts[::2]), names, match.end()


class Repeats:
    def __init__(self, values: Mapping[str, tuple[Sequence[Value], int]]) -> None:
        """`values` is the parser's table of the names in scope."""
        self._values = values
        self._models: dict[str, _Model] = {}

    def remember(self, line: Line, op: Operation) -> None:
        """`op` is what the whole of `line` was read as."""
        shape, names, _ = line
        places = {self._values[x][0][0]: at for at, x in enumerate(names) if x in self._values}
        is_plain = not op.regions and not op.successors and len(places) == len(names)
        if is_plain and places.keys() == set(op.operands):
            operands = [(places[value], value.type) for value in op.operands]
            self._models[shape] = op, operands, types_of(op.results)

    def copy(self, line: Line, loc: Location) -> Operation | None:
        """None unless a line like this was read before, with operands of the same types."""
        shape, names, _ = line
        if shape not in self._models:
            return None
        op, wanted, results = self._models[shape]
        operands = []
        for place, type in wanted:
            found = self._values.get(names[place])
            if found is None or found[0][0].type is not type:
                return None
            operands.append(found[0][0])
        props, attrs = op.props.copy(), op.attrs.copy()
        return Operation(op.definition, loc, operands, op.segments, results, props, attrs)
