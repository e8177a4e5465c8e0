"""Format strings: one line that gives an op both its parser and its printer.

The pieces of a format stand apart, between spaces:

    $name               an operand group, property or region
    type($name)         the types of an operand or result group
    operands            all operands
    type(operands)      their types; likewise type(results)
    signature           (operand types) -> result types
    attrs               the remaining attributes; `attributes` puts that word before them
    ?word  ?word=name   a keyword whose presence sets a unit property
    [[ ... ]]           optional: read if its first piece is there, printed if its first `$` is set
    ~                   print no space here
    name($a,$b)         a directive: a reader and writer that several ops share
    anything else       that token
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mlirun.ir.core import Operation, Value
from mlirun.ir.signature import Slot, group_sizes
from mlirun.syntax.attribute_parser import TYPE_PARSERS
from mlirun.syntax.loose_properties import read_loose_properties
from mlirun.syntax.op_syntax import Draft, OpSyntax, Read, Write
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer


class Piece(NamedTuple):
    read: Read
    write: Write
    is_next: Callable[[Parser], bool] | None = None
    is_set: Callable[[Operation], bool] | None = None


# Each takes the names in its brackets.
DIRECTIVES: dict[str, Callable[..., Piece]] = {}

_CALL = re.compile(r"(\w+)\((.*)\)")


def directive(make: Callable[..., Piece]) -> Callable[..., Piece]:
    DIRECTIVES[make.__name__.lstrip("_")] = make
    return make


def compile_format(text: str, syntax: OpSyntax) -> tuple[Read, Write]:
    whole = _Compiler(text, syntax).sequence(iter(text.split()))
    return whole.read, whole.write


class _Compiler:
    def __init__(self, text: str, syntax: OpSyntax) -> None:
        self.syntax = syntax
        self.definition = syntax.definition
        self.operands = {slot.name: slot for slot in self.definition.operands}
        self.words_after_attrs = frozenset([":", *text.partition("attrs")[2].split()]) - {","}
        self.shown = frozenset(re.findall(r"[$?=](\w+)(?![\w=])", text))

    def sequence(self, words: Iterator[str]) -> Piece:
        pieces = []
        for word in words:
            if word == "]]":
                break
            pieces.append(_optional(self.sequence(words)) if word == "[[" else self._piece(word))
        readers = [piece.read for piece in pieces if piece is not _FIXED["~"]]
        writers = [piece.write for piece in pieces]

        def read(parser: Parser, draft: Draft) -> None:
            for reader in readers:
                reader(parser, draft)

        def write(printer: Printer, op: Operation) -> None:
            for writer in writers:
                writer(printer, op)

        is_next = _start_test([piece for piece in pieces if piece.is_next][:2])
        is_set = next((piece.is_set for piece in pieces if piece.is_set), None)
        return Piece(read, write, is_next, is_set)

    def _piece(self, word: str) -> Piece:
        if word[0] == "$":
            name = word[1:]
            if name in self.operands:
                return _operand(self.operands[name])
            return self._property(name) if name in self.syntax.properties else self._region(name)
        if word[0] == "?":
            keyword, _, name = word[1:].partition("=")
            return _flag(keyword, name or keyword)
        if word in ("attrs", "attributes"):
            return _attributes(self.shown, word == "attributes", self.words_after_attrs)
        if word in _FIXED:
            return _FIXED[word]
        if call := _CALL.fullmatch(word):
            names = [name.lstrip("$") for name in call[2].split(",") if name]
            return self._types(*names) if call[1] == "type" else DIRECTIVES[call[1]](*names)
        return _token(word)

    def _property(self, name: str) -> Piece:
        kind = self.syntax.properties[name]

        def read(parser: Parser, draft: Draft) -> None:
            draft.props[name] = kind.parse(parser)

        return Piece(
            read,
            lambda printer, op: printer.write(kind.text(op[name])),
            kind.is_next,
            lambda op: bool(op[name] != kind.default),
        )

    def _region(self, name: str) -> Piece:
        position = [each.rstrip("?") for each in self.definition.regions].index(name)

        def read(parser: Parser, draft: Draft) -> None:
            parser.region(draft)

        return Piece(read, lambda printer, op: printer.region(op.regions[position]))

    def _types(self, name: str) -> Piece:
        results = self.definition.results
        slot = self.operands.get(name) or next(each for each in results if each.name == name)

        def values(op: Operation) -> list[Value]:
            if name in self.operands:
                return op.group(name)
            if len(results) == 1:
                return op.results
            sizes = group_sizes(results, len(op.results)) or ()
            start = sum(sizes[: results.index(slot)])
            return op.results[start : start + sizes[results.index(slot)]]

        def read(parser: Parser, draft: Draft) -> None:
            if parser.token == "<" and self.definition.name.startswith("nvvm."):  # As `<3>`.
                draft.types[name] = [TYPE_PARSERS["llvm.ptr"](parser)]
            else:
                draft.types[name] = parser.types() if slot.arity == "*" else [parser.type()]

        return Piece(
            read,
            lambda printer, op: printer.write(printer.types(values(op))),
            is_set=lambda op: bool(values(op)),
        )


def _start_test(first: list[Piece]) -> Callable[[Parser], bool] | None:
    """A keyword behind a comma may be a loose property, so the piece behind it decides."""
    if len(first) < 2 or first[0] is not _FIXED[","]:
        return first[0].is_next if first else None

    def is_next(parser: Parser) -> bool:
        assert first[1].is_next is not None
        start, end = parser.start, parser.previous_end
        found = parser.accept(",") and (not parser.at_keyword or first[1].is_next(parser))
        parser.seek(start)
        parser.previous_end = end
        return found

    return is_next


def _token(word: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        if parser.token != word:
            raise parser.unexpected(f"'{word}'")
        parser.advance()

    return Piece(read, lambda printer, _: printer.write(word), lambda parser: parser.token == word)


def _attributes(shown: frozenset[str], keyed: bool, following: frozenset[str]) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        if not keyed and parser.token not in following:
            read_loose_properties(parser, draft)
        if keyed or parser.token == "{":
            parser.attributes(draft, keyed)

    def write(printer: Printer, op: Operation) -> None:
        if op.attrs or not shown.issuperset(op.props):
            printer.attributes(op, shown, keyed)

    return Piece(read, write)


def _optional(group: Piece) -> Piece:
    is_next, is_set = group.is_next, group.is_set
    assert is_next and is_set

    def read(parser: Parser, draft: Draft) -> None:
        if is_next(parser):
            group.read(parser, draft)

    def write(printer: Printer, op: Operation) -> None:
        if is_set(op):
            group.write(printer, op)

    return Piece(read, write)


def _operand(slot: Slot) -> Piece:
    name = slot.name

    def read_one(parser: Parser, draft: Draft) -> None:
        draft.operands[name] = [parser.name()]

    def read_many(parser: Parser, draft: Draft) -> None:
        draft.operands[name] = parser.names()

    def write(printer: Printer, op: Operation) -> None:
        if op.segments is None:
            printer.write(printer.name(op.operands[op.definition.positions[name]]))
        else:
            printer.write(printer.names(op.group(name)))

    return Piece(
        read_many if slot.arity == "*" else read_one,
        write,
        lambda parser: parser.at("%") and not parser.at_results,
        lambda op: bool(op.group(name)),
    )


def _flag(keyword: str, name: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        if parser.accept(keyword):
            draft.props[name] = True

    return Piece(read, lambda printer, op: printer.write(keyword if op[name] else ""))


def _read_operands(parser: Parser, draft: Draft) -> None:
    start = parser.start
    names = parser.names()
    definition = draft.syntax.definition
    sizes = group_sizes(definition.operands, len(names))
    if sizes is None:
        raise parser.error(f"wrong number of operands for '{definition.name}'", start)
    for slot, size in zip(definition.operands, sizes, strict=True):
        draft.operands[slot.name], names = names[:size], names[size:]


def _read_operand_types(parser: Parser, draft: Draft) -> None:
    start = parser.start
    parser.spread_types(draft, parser.types(), start)


def _read_result_types(parser: Parser, draft: Draft) -> None:
    draft.results = parser.types()


_FIXED = {
    ",": _token(","),
    "~": Piece(lambda parser, draft: None, lambda printer, _: printer.glue()),
    "signature": Piece(Parser.signature, Printer.signature),
    "operands": Piece(
        _read_operands, lambda printer, op: printer.write(printer.names(op.operands))
    ),
    "type(operands)": Piece(
        _read_operand_types, lambda printer, op: printer.write(printer.types(op.operands))
    ),
    "type(results)": Piece(
        _read_result_types,
        lambda printer, op: printer.write(printer.types(op.results)),
        is_set=lambda op: bool(op.results),
    ),
}
