"""From a stored name, properties and attributes to one of our ops, by the parser's own steps."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from mlirun.ir.attributes import DictAttr
from mlirun.ir.base import Attribute
from mlirun.ir.definition import REGISTRY, OpDefinition
from mlirun.support.errors import CompileError
from mlirun.support.location import Location
from mlirun.syntax.bytecode import layouts
from mlirun.syntax.bytecode.container import PROPERTIES, OpName, Section
from mlirun.syntax.bytecode.cursor import Cursor
from mlirun.syntax.bytecode.entries import Entries, Fields
from mlirun.syntax.op_syntax import (
    OPAQUE_PROPERTIES,
    RETIRED_SPELLINGS,
    SEGMENTS,
    SYNTAX,
    Draft,
    OpSyntax,
    Upgrade,
)
from mlirun.syntax.parser import Parser

_Named: TypeAlias = dict[str, Attribute]


class Kind(NamedTuple):
    """All of an op but its values, types and regions. Most ops share theirs with many others."""

    definition: OpDefinition
    segments: tuple[int, ...] | None
    props: dict[str, Any]
    attrs: _Named
    upgrade: Upgrade | None


class Kinds:
    def __init__(self, entries: Entries, parser: Parser) -> None:
        self._entries, self._container = entries, entries.container
        self._parser = parser
        self._nowhere = Location(parser.source, 0)  # The reader gives errors their op's place.
        self._stored: list[Cursor] = []  # Each distinct set of properties.
        if self._container.version >= PROPERTIES:
            content = self._container.section(Section.PROPERTIES)
            self._stored = [content.part(content.number()) for _ in content.items()]
            content.finish()

    def find(self, name: OpName, stored: int | None, attributes: _Named, operands: int) -> Kind:
        retired = RETIRED_SPELLINGS[name.text]() if name.text in RETIRED_SPELLINGS else None
        if retired and REGISTRY.find(name.text) is None:
            syntax, upgrade = retired
        else:
            syntax = SYNTAX.get(name.text) or self._parser.first_mention(name.text, 0)
            upgrade = None
        if "unknown" in syntax.definition.traits:
            props = {} if stored is None else {OPAQUE_PROPERTIES: self._opaque(name, stored)}
            return Kind(syntax.definition, (operands,), props, attributes, None)
        properties = self._properties(name, stored, attributes)
        try:
            return self._kind(syntax, upgrade, properties, attributes, operands)
        except CompileError:
            with suppress(CompileError):
                if retired:
                    return self._kind(*retired, properties, attributes, operands)
            raise

    def _properties(self, name: OpName, stored: int | None, attributes: _Named) -> _Named:
        """Early versions store them among `attributes`, where an unknown one would be ignored."""
        if attributes and self._container.version < PROPERTIES:
            names = layouts.property_names(name.text, self._container.producer)
            found = {each: attributes.pop(each) for each in list(attributes) if each in names}
        elif stored is None:
            return {}
        elif name.was_known:
            found = layouts.read_properties(name.text, self._content(stored))
        else:
            found = dict(self._content(stored).one(DictAttr).items)
        return layouts.renumbered(name.text, found, self._container)

    def _opaque(self, name: OpName, stored: int) -> Attribute:
        if name.was_known:
            return DictAttr.of(self._properties(name, stored, {}))
        return self._content(stored).attribute()

    def _content(self, stored: int) -> Fields:
        if stored >= len(self._stored):
            raise self._container.section(Section.IR).damaged("an op's properties are missing")
        return self._entries.fields(self._stored[stored])

    def _kind(
        self,
        syntax: OpSyntax,
        upgrade: Upgrade | None,
        properties: _Named,
        attributes: _Named,
        operands: int,
    ) -> Kind:
        parser, draft, definition = self._parser, Draft(syntax), syntax.definition
        if properties:
            parser.add_properties(draft, properties, 0)
        if attributes:
            parser.add_attributes(draft, attributes, 0)
        segments = None
        if definition.variadics or operands != len(definition.operands) or SEGMENTS in draft.attrs:
            sizes = parser.operand_sizes(draft, operands, 0)
            segments = sizes if definition.variadics else None
        parser.check_required(draft, self._nowhere)
        return Kind(definition, segments, draft.props, draft.attrs, upgrade)
