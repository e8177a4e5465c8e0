"""The syntax that all function-like ops share: `@name(%a: i32 {attrs}) -> (f32 {attrs})`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mlirun.ir.attributes import DictAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Region
from mlirun.ir.types import result_list
from mlirun.support.text import joined
from mlirun.syntax.op_syntax import Argument, Draft, Name
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer


class Header(NamedTuple):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]
    arguments: list[Argument]  # Empty if the inputs have no names.
    is_variadic: bool


def read_header(parser: Parser, draft: Draft, allow_variadic: bool = False) -> Header:
    """Parse inputs and results, and put their attributes on `draft`."""
    is_variadic = False

    def entry() -> tuple[Name | None, Type, DictAttr] | None:
        nonlocal is_variadic
        if allow_variadic and parser.accept("..."):
            is_variadic = True
            return None
        name, type = parser.argument() if parser.at("%") else (None, parser.type())
        attributes = DictAttr.of(parser.dictionary() if parser.token == "{" else {})
        parser.skip_location()
        return name, type, attributes

    def entries(attribute: str) -> list[tuple[Name | None, Type, DictAttr]]:
        found = [each for each in parser.bracketed("()", entry) if each]
        if any(attributes.items for _, _, attributes in found):
            draft.props[attribute] = tuple(attributes for _, _, attributes in found)
        return found

    start = parser.start
    inputs = entries("arg_attrs")
    arguments = [(name, type) for name, type, _ in inputs if name]
    if arguments and len(arguments) != len(inputs):
        raise parser.error("name either all arguments or none", start)
    results: list[Type] = []
    if parser.accept("->"):
        results = (
            [each[1] for each in entries("res_attrs")] if parser.token == "(" else [parser.type()]
        )
    return Header(tuple(type for _, type, _ in inputs), tuple(results), arguments, is_variadic)


def read_body(parser: Parser, draft: Draft, arguments: Sequence[Argument]) -> None:
    if parser.token != "{":
        draft.regions.append(Region())
        return
    start = parser.start
    if not parser.region(draft, arguments).blocks:
        raise parser.error("a function body cannot be empty", start)


def write_header(
    printer: Printer,
    op: Operation,
    inputs: Sequence[Type],
    results: Sequence[Type],
    is_variadic: bool = False,
) -> None:
    def entries(texts: Sequence[object], attribute: str) -> list[str]:
        dictionaries = op[attribute] or [DictAttr()] * len(texts)
        pairs = zip(texts, dictionaries, strict=True)
        return [f"{text} {each}" if each.items else str(text) for text, each in pairs]

    named = [printer.typed_name(arg) for arg in op.body.args[: len(inputs)]] if has_body(op) else []
    printer.glue()
    printer.write(f"({joined(entries(named or inputs, 'arg_attrs') + ['...'] * is_variadic)})")
    if op["res_attrs"]:
        printer.write(f"-> ({joined(entries(results, 'res_attrs'))})")
    elif results:
        printer.write(f"-> {result_list(results)}")


def write_body(printer: Printer, op: Operation) -> None:
    if has_body(op):
        printer.region(op.regions[0], entry_arguments=False)


def has_body(function: Operation) -> bool:
    return bool(function.regions[0].blocks)


def check_header(op: Operation, inputs: Sequence[Type], results: Sequence[Type]) -> None:
    for attribute, types in (("arg_attrs", inputs), ("res_attrs", results)):
        if op[attribute] is not None and len(op[attribute]) != len(types):
            raise op.error(f"needs {len(types)} entries in '{attribute}'")


HEADER_PROPERTIES = frozenset(("sym_name", "function_type", "arg_attrs", "res_attrs"))
