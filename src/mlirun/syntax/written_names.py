"""The names that the text gives to values. The IR keeps none, so they are read again."""

from __future__ import annotations

import re
from itertools import islice

from mlirun.ir.core import Operation, Value

_PARAMETER_OR_COMMENT = re.compile(r"//[^\n]*|(%[\w$.-]+)\s*:")
_RESULT = r"(%[\w$.-]+)(?::(\d+))?"
_RESULTS = re.compile(rf"{_RESULT}(?:\s*,\s*{_RESULT})*\s*=\s*\Z")
_LONGEST_RESULTS = 400


def parameter_names(function: Operation) -> list[str]:
    """The first names that are given a type after the op's start. Any that is missing is empty."""
    count, (source, offset, _) = len(function["function_type"].inputs), function.loc
    names = filter(None, (x[1] for x in _PARAMETER_OR_COMMENT.finditer(source.text, offset)))
    return [*islice(names, count), *[""] * count][:count]


def result_name(value: Value) -> str:
    """Empty if the text has none."""
    assert value.op is not None
    source, offset, _ = value.op.loc
    found = _RESULTS.search(source.text[max(0, offset - _LONGEST_RESULTS) : offset])
    names = [
        f"{name}#{at}" if count else name
        for name, count in re.findall(_RESULT, found[0] if found else "")
        for at in range(int(count or 1))
    ]
    return "".join(names[value.op.results.index(value) :][:1])
