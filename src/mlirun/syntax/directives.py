"""Pieces of syntax that ops of several dialects share."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.ir.cfg import edges
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.types import Extent, result_list
from mlirun.support.text import joined
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft, Name
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer


def mixed(op: Operation, dynamic: str, static: str) -> list[Value | int]:
    """A list that is kept as a property of numbers and a group of operands for its gaps."""
    values = iter(op.group(dynamic))
    return [next(values) if entry is None else entry for entry in op[static]]


def unmixed(entries: Sequence[Value | int]) -> tuple[list[Value], tuple[Extent, ...]]:
    values = [entry for entry in entries if isinstance(entry, Value)]
    return values, tuple(entry if isinstance(entry, int) else None for entry in entries)


def check_mixed(op: Operation, dynamic: str, static: str) -> None:
    if len(op.group(dynamic)) != op[static].count(None):
        raise op.error(f"needs one operand for each dynamic entry of '{static}'")


@directive
def _index_list(dynamic: str, static: str, brackets: str = "[]") -> Piece:
    """`[%i, 4]`"""

    def read(parser: Parser, draft: Draft) -> None:
        entries = parser.bracketed(
            brackets, lambda: parser.name() if parser.at("%") else parser.int64()
        )
        draft.operands[dynamic] = [entry for entry in entries if isinstance(entry, Name)]
        draft.props[static] = tuple(entry if isinstance(entry, int) else None for entry in entries)

    def write(printer: Printer, op: Operation) -> None:
        entries = mixed(op, dynamic, static)
        texts = (printer.name(e) if isinstance(e, Value) else e for e in entries)
        printer.write(brackets[0] + joined(texts) + brackets[1])

    return Piece(read, write)


@directive
def _index_tuple(dynamic: str, static: str) -> Piece:
    """`(%i, 4)`"""
    return _index_list(dynamic, static, "()")


def read_successor(parser: Parser, draft: Draft, group: str) -> int:
    """`^next(%a : i32)`. Appends the values to `group`, and gives their number."""
    draft.successors.append(parser.successor())
    if not parser.accept("("):
        return 0
    names = parser.names()
    parser.expect(":")
    start = parser.start
    types = parser.types()
    if len(types) != len(names):
        raise parser.error("expected one type for each branch operand", start)
    parser.expect(")")
    draft.operands.setdefault(group, []).extend(names)
    draft.types.setdefault(group, []).extend(types)
    return len(names)


@directive
def _successor(position: str, group: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        read_successor(parser, draft, group)

    return Piece(
        read, lambda printer, op: printer.write(printer.successor(*edges(op)[int(position)]))
    )


@directive
def _arrow_results() -> Piece:
    """`-> (i32, f32)`, or nothing."""

    def read(parser: Parser, draft: Draft) -> None:
        draft.results = parser.result_types() if parser.accept("->") else []

    def write(printer: Printer, op: Operation) -> None:
        if op.results:
            types = result_list(types_of(op.results))
            printer.write(f"-> {types}" if types[0] == "(" else f"-> ({types})")

    return Piece(read, write)
