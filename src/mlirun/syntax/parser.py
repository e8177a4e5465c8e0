"""Parsing operations, regions and whole files."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from mlirun.ir.attributes import DictAttr
from mlirun.ir.base import Attribute, Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.definition import REGISTRY
from mlirun.ir.signature import fits, group_sizes
from mlirun.ir.types import NoneType
from mlirun.support.errors import CompileError, Error, count, suggestion
from mlirun.support.location import Location, Source
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.lexer import END
from mlirun.syntax.op_syntax import (
    IMPLIED_SEGMENTS,
    NEWER_PROPERTIES,
    OPAQUE_PROPERTIES,
    PARTLY_DECLARED,
    RETIRED_SPELLINGS,
    SEGMENTS,
    SYNTAX,
    TOUCH_UPS,
    Argument,
    Draft,
    Name,
    OpSyntax,
    Retired,
    Upgrade,
    declare_unknown,
)
from mlirun.syntax.properties import I32S
from mlirun.syntax.repeats import Repeats, plain_line

_UNKNOWN_TYPE = NoneType()
_new_tuple = tuple.__new__  # A named tuple's own constructor takes twice as long.
_ONE_RESULT = re.compile(r"%(?:\d++|[\w$.-]++) ?=", re.ASCII)
_WORD = re.compile(r" *+[a-z_]\w* *+[=(<]", re.ASCII)
_RESULTS = re.compile(r"%[\w$.-]+(?::\d+)?(?:\s*,\s*%[\w$.-]+(?::\d+)?)*\s*=")


def parse_module(source: Source, allows_unknown: bool = False) -> Operation:
    """The file's `builtin.module`, or a new one around its top-level ops. It is not verified."""
    return Parser(source, allows_unknown).file()


class _Scope:
    """The names of one region."""

    def __init__(self) -> None:
        self.values: list[str] = []
        self.blocks: dict[str, Block] = {}
        self.unplaced: dict[str, int] = {}  # Where each block not yet defined was first named.


class Parser(AttributeParser):
    def __init__(self, source: Source, allows_unknown: bool = False) -> None:
        """With `allows_unknown`, ops of other dialects are kept, if in generic form."""
        super().__init__(source)
        self._allows_unknown = allows_unknown
        self._values: dict[str, tuple[Sequence[Value], int]] = {}
        self._forward: dict[str, dict[int, tuple[Value, Name]]] = {}
        self._repeats = Repeats(self._values)
        self._scopes = [_Scope()]
        self._annotations: list[tuple[Operation, int]] = []
        self.default_dialects: tuple[str, ...] = ("builtin", "func")  # For names without one.

    def file(self) -> Operation:
        block = Block()
        while self.token != END:
            if self.at("#") or self.at("!"):
                self.define_alias()
            elif self.start in self.resources.ends:
                self.seek(self.resources.ends[self.start])
            else:
                self.operation(block)
        self._close_scope(isolated=True)
        for op, offset in self._annotations:  # Read last, since their aliases may end the file.
            self.seek(offset)
            op.loc = op.loc._replace(origin=self.origin())
        if block.first and block.first is block.last and block.first.name == "builtin.module":
            module = block.first
        else:
            builder = Builder(Location(self.source, 0), Block())
            module = builder.op("builtin.module", regions=[Region([block])])
        module.detach()
        return module

    # Values

    def name(self) -> Name:
        token, start = self.token, self.start
        if token[:1] != "%" or token == "%":
            raise self.unexpected("a value such as '%x'")
        self.advance()
        return _new_tuple(Name, (token, start))

    def names(self) -> list[Name]:
        """A comma-separated list of values, maybe empty. It ends at a comma before a keyword."""
        names = [self.name()] if self.at("%") or self.token[:1].isdigit() else []
        while names and self.token == "," and not _WORD.match(self.text, self.end):
            self.advance()
            names.append(self.name())
        return names

    def argument(self) -> Argument:
        name = self.name()
        self.expect(":")
        return name, self.type()

    @property
    def at_results(self) -> bool:
        """Whether the values at hand are the next op's results rather than this op's operands."""
        return _RESULTS.match(self.text, self.start) is not None

    def skip_location(self) -> None:
        """Arguments keep no location of their own."""
        if self.accept("loc"):
            self.verbatim()

    def _define(self, name: Name, values: Sequence[Value]) -> None:
        text, offset = name
        if text in self._values:
            error = self.error(f"redefinition of value '{text}'", offset)
            raise error.note("first defined here", Location(self.source, self._values[text][1]))
        self._values[text] = values, offset
        self._scopes[-1].values.append(text)
        if text in self._forward:
            for placeholder, use in self._forward.pop(text).values():
                known = None if placeholder.type is _UNKNOWN_TYPE else placeholder.type
                placeholder.replace_uses(self._use(use, known))

    def _use(self, name: Name, type: Type | None) -> Value:
        if (plain := self._values.get(name[0])) and plain[0][0].type is type:
            return plain[0][0]
        stem, _, suffix = name.text.partition("#")
        position = int(suffix[:9] or 0)
        if stem in self._values:
            values, defined_at = self._values[stem]
            if position >= len(values):
                raise self.error(f"'{stem}' has only {count(len(values), 'result')}", name.offset)
            value, note = values[position], "defined here"
        else:
            placeholder = Value(type or _UNKNOWN_TYPE), name
            value, first = self._forward.setdefault(stem, {}).setdefault(position, placeholder)
            defined_at, note = first.offset, "first used here"
            if value.type is _UNKNOWN_TYPE and type:
                value.type = type
        if type is not None and value.type is not type:
            message = f"'{name.text}' has type {value.type}, but is used here as {type}"
            raise self.error(message, name.offset).note(note, Location(self.source, defined_at))
        return value

    # Regions

    def successor(self) -> Block:
        if not self.at("^"):
            raise self.unexpected("a block name such as '^next'")
        scope = self._scopes[-1]
        if self.token not in scope.blocks:
            scope.blocks[self.token] = Block()
            scope.unplaced[self.token] = self.start
        return scope.blocks[self.advance()]

    def region(self, draft: Draft, arguments: Sequence[Argument] = ()) -> Region:
        """Parse a region onto `draft`; `arguments` are its entry block's, if the op names them."""
        region = self._region(draft, arguments)
        definition = draft.syntax.definition
        if not region.blocks and (definition.traits & {"single_block"}):
            region.insert([Block()])
        if draft.syntax.implicit_terminator and definition.ends_with:
            block = region.blocks[-1]
            if block.last is None or not block.last.has("terminator"):
                closing_brace = Location(self.source, self.previous_end - 1)
                Builder(closing_brace, block).op(definition.ends_with)
        return region

    def _region(self, draft: Draft, arguments: Sequence[Argument] = ()) -> Region:
        self.expect("{")
        region = Region()
        self._scopes.append(_Scope())
        self.nested(lambda: self._blocks(region, arguments))
        self._close_scope("isolated" in draft.syntax.definition.traits)
        self.expect("}")
        draft.regions.append(region)
        return region

    def _blocks(self, region: Region, arguments: Sequence[Argument]) -> None:
        if arguments or (self.token != "}" and not self.at("^")):
            if self.at("^"):
                raise self.error("the entry block has its arguments from the op, and no label")
            self._block(region, Block(), arguments)
        while self.at("^"):
            self._labelled_block(region)

    def _labelled_block(self, region: Region) -> None:
        label, start = self.token, self.start
        block = self.successor()
        if self._scopes[-1].unplaced.pop(label, None) is None:
            raise self.error(f"redefinition of block '{label}'", start)

        def argument() -> Argument:
            found = self.argument()
            self.skip_location()
            return found

        arguments = self.bracketed("()", argument) if self.token == "(" else []
        self.expect(":")
        self._block(region, block, arguments)

    def _block(self, region: Region, block: Block, arguments: Sequence[Argument]) -> None:
        region.insert([block])
        for name, type in arguments:
            self._define(name, [block.add_argument(type)])
        while self.token[:1] not in "}^" or self.token == "^":
            self.operation(block)
        if self.token == END:
            raise self.unexpected("'}'")

    def _close_scope(self, isolated: bool) -> None:
        scope = self._scopes.pop()
        for label, offset in scope.unplaced.items():
            near = suggestion(label, scope.blocks.keys() - scope.unplaced.keys())
            raise self.error(f"use of undefined block '{label}'{near}", offset)
        if isolated:
            for stem, uses in self._forward.items():
                _, name = next(iter(uses.values()))
                message = f"use of undefined value '{stem}'{suggestion(stem, self._values)}"
                raise self.error(message, name.offset)
        for stem in scope.values:
            del self._values[stem]

    # Operations

    def operation(self, block: Block) -> None:
        names, previous = self._result_names(), block.last
        if retired := RETIRED_SPELLINGS.get(self.token.strip('"')):
            op, upgrade = self._either_spelling(retired())
        else:
            op, upgrade = self._op_or_repeat(), None
        block.insert(op)
        if op.name in TOUCH_UPS:
            TOUCH_UPS[op.name](op)
        results: Sequence[Value] = op.results
        if upgrade:
            results = upgrade(Builder.before(op), op)
            op.erase()
        if self.token == "loc":
            if block.last and block.last is not previous:  # An upgrade may build nothing.
                self._annotations.append((block.last, self.start))
            self.skip_location()
        bound = 0
        for name, size in names:
            if bound + size <= len(results):
                self._define(name, results[bound : bound + size])
            bound += size
        if names and bound != len(results):
            given = count(bound, "name")
            raise op.error(f"has {count(len(results), 'result')}, but is given {given}")

    def _op_or_repeat(self) -> Operation:
        is_eligible = self.token in SYNTAX and self.token not in TOUCH_UPS
        line = plain_line(self.text, self.start) if is_eligible else None
        if line is None:
            return self._op()
        if op := self._repeats.copy(line, _new_tuple(Location, (self.source, self.start, None))):
            self.seek(line[2])
            return op
        op = self._op()
        if self.previous_end == line[2]:
            self._repeats.remember(line, op)
        return op

    def _op(self, syntax: OpSyntax | None = None) -> Operation:
        start = self.start
        if self.token in SYNTAX:
            name, is_generic = self.advance(), False
        elif self.at_string:
            name, is_generic = self.string(), True
        elif self.at_keyword:
            name, is_generic = self._full_name(self.advance()), False
        else:
            raise self.unexpected("an operation", stay=True)
        syntax = syntax or SYNTAX.get(name) or self.first_mention(name, start)
        draft = Draft(syntax)
        if is_generic:
            self._generic(draft)
        elif syntax.compile is None:
            raise self.error(f"'{name}' has only the generic form: \"{name}\"(...)", start)
        else:
            syntax.compile()[0](self, draft)
        return self._finish(draft, _new_tuple(Location, (self.source, start, None)))

    def _either_spelling(self, retired: Retired) -> tuple[Operation, Upgrade | None]:
        start = self.start
        if REGISTRY.find(retired.syntax.definition.name) is None:
            return self._op(retired.syntax), retired.upgrade
        try:
            return self._op(), None
        except CompileError as error:
            self.seek(start)
            with suppress(CompileError):
                op = self._op(retired.syntax)
                if self.token not in ("from", "->"):  # Else it was today's spelling after all.
                    return op, retired.upgrade
            raise error

    def _result_names(self) -> list[tuple[Name, int]]:
        """Each name in front of an op, with the number of results that it stands for."""
        if single := _ONE_RESULT.match(self.text, self.start):
            name = _new_tuple(Name, (self.token, self.start))
            self.seek(single.end())
            return [(name, 1)]
        if not self.at("%"):
            return []
        names = self.separated(self._result_name)
        self.expect("=")
        return names

    def _result_name(self) -> tuple[Name, int]:
        name = self.name()
        if "#" in name.text:
            raise self.error("only a use of a value can name one of its results", name.offset)
        size = self.int64() if self.accept(":") else 1
        if size < 1:
            raise self.error("a name must stand for at least one result", name.offset)
        return name, size

    def first_mention(self, name: str, offset: int) -> OpSyntax:
        if not REGISTRY.find(name):
            if not self._allows_unknown or name.partition(".")[0] in REGISTRY.loaders:
                raise self._unknown_op(name, offset)
            declare_unknown(name)
        return SYNTAX[name]

    def _unknown_op(self, name: str, offset: int) -> Error:
        dialect, dot, rest = name.partition(".")
        if dialect in REGISTRY.loaders and dot:
            known = [each for each in SYNTAX if each.startswith(dialect + ".")]
            near = suggestion(rest, (each[len(dialect) + 1 :] for each in known), dialect + ".")
            return self.error(f"op '{name}' is unknown or not supported{near}", offset)
        for each in REGISTRY.loaders:
            REGISTRY.load(each)
        if not dot:
            known = [each for each in SYNTAX if each.partition(".")[2] == name]
            near = (
                f"; did you mean '{known[0]}'?" if known else suggestion(name, ["return", *SYNTAX])
            )
            return self.error(f"unknown op '{name}'{near}", offset)
        if suggestion(dialect, REGISTRY.loaders) and (near := suggestion(name, SYNTAX)):
            return self.error(f"unknown op '{name}'{near}", offset)
        return self.error(f"op '{name}' is not supported: there is no '{dialect}' dialect", offset)

    def _full_name(self, name: str) -> str:
        if "." in name:
            return name
        known = (f"{d}.{name}" for d in self.default_dialects if REGISTRY.find(f"{d}.{name}"))
        return next(known, name)

    def _generic(self, draft: Draft) -> None:
        start = self.start
        names = self.bracketed("()", self.name)
        if self.token == "[":
            draft.successors = self.bracketed("[]", self.successor)
        if self.accept("<"):
            if "unknown" in draft.syntax.definition.traits:
                draft.props[OPAQUE_PROPERTIES] = self.attribute()
            elif self.token == "{":
                offset = self.start
                self.add_properties(draft, self.dictionary(), offset)
            self.expect(">")
        if self.token == "(":
            self.bracketed("()", lambda: self._region(draft))
        self.attributes(draft)
        self.expect(":")
        sizes, remaining = self.operand_sizes(draft, len(names), start), iter(names)
        for slot, size in zip(draft.syntax.definition.operands, sizes, strict=True):
            draft.operands[slot.name] = [next(remaining) for _ in range(size)]
        self.signature(draft)

    def operand_sizes(self, draft: Draft, total: int, offset: int) -> tuple[int, ...]:
        """How the operands of a generic op fall into its groups."""
        slots = draft.syntax.definition.operands
        segments = draft.attrs.pop(SEGMENTS, None)
        implied = IMPLIED_SEGMENTS.get(draft.syntax.definition.name, partial(group_sizes, slots))
        sizes = I32S.decode(segments) if segments else implied(total)
        if sizes is None or sum(sizes) != total or not fits(slots, sizes):
            wanted = ", ".join(slot.name + slot.arity for slot in slots) or "no operands"
            hint = f" and {SEGMENTS} to match" if draft.syntax.definition.variadics > 1 else ""
            raise self.error(f"'{draft.syntax.definition.name}' takes {wanted}{hint}", offset)
        return sizes

    def add_properties(self, draft: Draft, entries: Mapping[str, Attribute], offset: int) -> None:
        self.add_attributes(draft, entries, offset)
        op_name = draft.syntax.definition.name
        if not op_name.startswith(PARTLY_DECLARED):
            unknown = entries.keys() - {SEGMENTS, *NEWER_PROPERTIES.get(op_name, ())}
            for name in draft.attrs.keys() & unknown:  # For the verifier to refuse.
                draft.props[name] = draft.attrs.pop(name)

    def signature(self, draft: Draft) -> None:
        """`(operand types) -> result types`"""
        start = self.start
        type = self.function_type()
        self.spread_types(draft, type.inputs, start)
        draft.results = list(type.results)

    def spread_types(self, draft: Draft, types: Sequence[Type], offset: int) -> None:
        """Give each operand its entry of one list of types."""
        total = sum(map(len, draft.operands.values()))
        if total != len(types):
            raise self.error(f"{count(len(types), 'type')} for {count(total, 'operand')}", offset)
        remaining = iter(types)
        for slot in draft.syntax.definition.operands:
            draft.types[slot.name] = [next(remaining) for _ in draft.operands.get(slot.name, ())]

    def attributes(self, draft: Draft, keyword: bool = False) -> None:
        """An optional dictionary, behind the word `attributes` if `keyword`."""
        if self.accept("attributes") if keyword else self.token == "{":
            start = self.start
            self.add_attributes(draft, self.dictionary(), start)

    def trait_attributes(self, draft: Draft) -> None:
        """A dictionary that must be there, and may be named by an alias."""
        start, attribute = self.start, self.attribute()
        if not isinstance(attribute, DictAttr):
            raise self.error("expected a dictionary with 'indexing_maps'", start)
        self.add_attributes(draft, dict(attribute.items), start)

    def add_attributes(self, draft: Draft, entries: Mapping[str, Attribute], offset: int) -> None:
        op_name = draft.syntax.definition.name
        newer = NEWER_PROPERTIES.get(op_name, {})
        for name, attribute in entries.items():
            kind = draft.syntax.properties.get(name)
            if kind and (value := kind.decode(attribute)) is not None:
                draft.props[name] = value
            elif name in newer and (value := newer[name].kind.decode(attribute)) is not None:
                if not newer[name].adopt(draft, name, value):
                    raise self.error(f"'{op_name}' with this '{name}' is not supported", offset)
            elif kind:
                raise self.error(f"attribute '{name}' must be {kind.description}", offset)
            else:
                draft.attrs[name] = attribute

    @staticmethod
    def check_required(draft: Draft, loc: Location) -> None:
        for name in draft.syntax.required:
            if name not in draft.props:
                raise CompileError(
                    f"'{draft.syntax.definition.name}' needs attribute '{name}'", loc
                )

    def _finish(self, draft: Draft, loc: Location) -> Operation:
        """Infer the types that the text leaves out, look up the operands, and make the op."""
        definition = draft.syntax.definition
        types = draft.types
        self.check_required(draft, loc)
        bindings: dict[str, Type] = {}
        for name, variable in definition.binders:
            if variable not in bindings and (given := types.get(name)):
                bindings[variable] = given[0]
        operands: list[Value] = []
        sizes = []
        for slot in definition.operands:
            names = draft.operands.get(slot.name, ())
            sizes.append(len(names))
            given = types.get(slot.name)
            if given is None:
                expected = slot.expected(bindings)
                for each in names:
                    operands.append(self._use(each, expected))
            elif len(given) == len(names):
                operands += map(self._use, names, given)
            else:
                mismatch = f"{count(len(given), 'type')} for {count(len(names), 'operand')}"
                raise CompileError(f"'{definition.name}' lists {mismatch}", loc)
        results = draft.results
        if results is None:
            results = self._result_types(draft, operands, bindings, loc)
        if draft.attrs:
            draft.attrs.pop(SEGMENTS, None)
        segments = tuple(sizes) if definition.variadics else None
        return Operation(
            definition, loc, operands, segments, results, draft.props, draft.attrs,
            draft.regions or (), draft.successors or (),
        )  # fmt: skip

    def _result_types(
        self, draft: Draft, operands: list[Value], bindings: dict[str, Type], loc: Location
    ) -> list[Type]:
        definition = draft.syntax.definition
        results: list[Type] = []
        for slot in definition.results:
            if slot.name in draft.types:
                results += draft.types[slot.name]
            elif definition.infer:
                try:
                    return list(definition.infer(operands, draft.props))
                except ValueError as error:
                    raise CompileError(f"'{definition.name}' {error}", loc) from None
            elif not slot.arity:
                # With no type here, an operand is of the wrong class, which the verifier reports.
                results.append(slot.expected(bindings) or _UNKNOWN_TYPE)
        return results
