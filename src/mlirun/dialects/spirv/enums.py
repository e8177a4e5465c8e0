"""SPIR-V's enums as op properties. A value is its name; the names of a mask are joined by `|`."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any

from mlirun.ir.attributes import DialectAttr
from mlirun.ir.base import Attribute
from mlirun.support import spirv_grammar as grammar
from mlirun.support.errors import suggestion
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.properties import Property

_MASKS = ("FunctionControl", "LoopControl", "MemoryAccess", "MemorySemantics", "SelectionControl")


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def one_of(parser: AttributeParser, what: str, known: Collection[str] | Sequence[str]) -> str:
    if parser.token not in known:
        if not parser.at_keyword:
            raise parser.unexpected(f"a {what}")
        raise parser.error(f"unknown {what} '{parser.token}'{suggestion(parser.token, known)}")
    return parser.advance()


def enumerant(parser: AttributeParser, kind: str) -> str:
    return one_of(parser, snake_case(kind).replace("_", " "), list(grammar.names(kind)))


class Enumerant(Property):
    """`style` is how custom syntax encloses the name: `<>`, `""` or nothing."""

    def __init__(self, enum: str, style: str = "<>") -> None:
        super().__init__(f"a SPIR-V {snake_case(enum).replace('_', ' ')}")
        self.enum, self.style = enum, style
        self.attribute = f"spirv.{snake_case(enum)}"

    def _normal(self, text: str) -> str | None:
        words = {word.strip() for word in text.split("|")}
        if not all(word in grammar.names(self.enum) for word in words):
            return None
        if len(words) > 1 and self.enum not in _MASKS:
            return None
        return "|".join(sorted(words, key=lambda word: grammar.entry(self.enum, word).number))

    def decode(self, attribute: Attribute) -> Any:
        if isinstance(attribute, DialectAttr) and attribute.name == self.attribute:
            return self._normal(attribute.body or "")
        return None

    def encode(self, value: str) -> Attribute:
        return DialectAttr(self.attribute, value)

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.token == "<" or parser.at_string

    def parse(self, parser: AttributeParser) -> str:
        start = parser.start
        if parser.at("#"):
            return str(super().parse(parser))
        if self.style == '""':
            text = parser.string()
        else:
            parser.expect(*self.style[:1])
            text = enumerant(parser, self.enum)
            while parser.accept("|"):
                text += "|" + enumerant(parser, self.enum)
            parser.expect(*self.style[1:])
        if (value := self._normal(text)) is None:
            near = suggestion(text, grammar.names(self.enum))
            raise parser.error(f"'{text}' is not {self.description}{near}", start)
        return value

    def text(self, value: str) -> str:
        return self.style[:1] + value + self.style[1:]


SCOPE = Enumerant("Scope")
SEMANTICS = Enumerant("MemorySemantics")
