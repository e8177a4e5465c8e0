"""Properties that stand loose in a custom form, where LLVM 22 has them in the op's dictionary.

Later releases write `alignment = 16`, `alignment(16)`, `leadDimension 16`, `fastmath<fast>`,
`transpose`, `<alignment = 16, nontemporal>` or `<{alignment = 16}>`, perhaps between commas.
"""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING

from mlirun.ir.base import Attribute
from mlirun.syntax.op_syntax import NEWER_PROPERTIES, PROPERTY_WORDS, Draft, OpSyntax
from mlirun.syntax.properties import UNIT, Enum

if TYPE_CHECKING:
    from mlirun.syntax.parser import Parser


@cache
def _names_by_word(syntax: OpSyntax) -> dict[str, str]:
    names = [*syntax.properties, *NEWER_PROPERTIES.get(syntax.definition.name, ())]
    words = {word: name for word, each in PROPERTY_WORDS.items() for name in each if name in names}
    words |= {re.sub("(?=[A-Z])", "_", name).lower(): name for name in names}
    return words | {name: name for name in names}


def read_loose_properties(parser: Parser, draft: Draft) -> None:
    names = _names_by_word(draft.syntax)
    while names:
        start = parser.start
        parser.accept(",")
        if parser.token in names:
            _read_one(parser, draft, names[parser.token])
        elif parser.token == "<" and parser.start == start:
            parser.add_attributes(draft, _between_angles(parser), start)
        else:
            if parser.start != start:
                parser.seek(start)
            return


def _between_angles(parser: Parser) -> dict[str, Attribute]:
    start = parser.start
    parser.advance()
    if parser.token != "{":
        parser.seek(start)
        return parser.dictionary("<>")
    entries = parser.dictionary()
    parser.expect(">")
    return entries


def _read_one(parser: Parser, draft: Draft, name: str) -> None:
    start, word = parser.start, parser.token
    newer = NEWER_PROPERTIES.get(draft.syntax.definition.name, {}).get(name)
    kind = newer.kind if newer else draft.syntax.properties[name]
    value: object
    if isinstance(kind, Enum) and word in kind.cases:
        value = kind.parse(parser)
    elif parser.advance() and kind.description == UNIT.description and parser.token != "=":
        value = True
    elif parser.accept("("):
        value = kind.parse(parser)
        parser.expect(")")
    else:
        parser.accept("=")
        value = kind.parse(parser)
    parser.add_attributes(draft, {name: kind.encode(value)}, start)
