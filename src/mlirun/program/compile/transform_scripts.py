"""Setting aside a transform script. Its payload means the same without it."""

from __future__ import annotations

import re

from mlirun.support.location import UNKNOWN_ORIGIN, Location, Source

# Every run imports this module, and few have a script. So these are compiled on first use.
_START = r'(?m)^[ \t]*+(?=(?:%[^\n=]*= *)?"?transform\.[a-z])|\{ *(?=transform\.named_sequence @)'
_PIECE = r'"(?:[^"\\\n]|\\.)*+"|//.*|[(){}]|\n(?!\s*(?:[{:]|->|attributes\b))'
_MARKED = r"\{[^{}]*transform\.with_named_sequence[^{}]*\}"
_NOTHING = r"\{(?:\s|//.*|\^bb0:)*+\}"
_EMPTIED_MODULE = (
    rf"(?:\b(?:builtin\.)?module(?: @[\w$.]+)? attributes {_MARKED} {_NOTHING}"
    rf'|"builtin\.module"\(\)(?: <\{{[^{{}}]*\}}>)? \({_NOTHING}\)'
    rf" {_MARKED} : \(\) -> \(\))(?: loc\(.*\))?"
)


def find(source: Source) -> Location | None:
    """Where the first op of a script stands."""
    if source.bytecode:
        from mlirun.syntax.bytecode.container import Container

        ops = Container(source.name, source.bytecode).names.ops
        has_script = any(op.text.startswith("transform.") for op in ops)
        return Location(source, 0, UNKNOWN_ORIGIN) if has_script else None
    found = "transform." in source.text and re.search(_START, source.text)
    return Location(source, found.end()) if found else None


def without_scripts(source: Source) -> Source:
    """The rest keeps its lines and columns."""
    if not find(source):
        return source
    text, parts, done = source.text, [], 0
    while start := re.compile(_START).search(text, done):
        end = _end_of_op(text, start.end())
        parts += [text[done : start.end()], _blank(text[start.end() : end])]
        done = end
    text = re.sub(_EMPTIED_MODULE, lambda found: _blank(found[0]), "".join(parts) + text[done:])
    return Source(source.name, text, source.blobs)


def _blank(text: str) -> str:
    return re.sub(".", " ", text)


def _end_of_op(text: str, start: int) -> int:
    depth = 0
    for piece in re.compile(_PIECE).finditer(text, start):
        depth += (piece[0] in "({") - (piece[0] in ")}")
        if depth < 0 or (depth == 0 and piece[0] == "\n"):
            return piece.start()
    return len(text)
