"""How affine ops write a map together with its operands."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mlirun.ir.affine import AffineMap, Dim, Expr, IntegerSet, Symbol
from mlirun.ir.core import Operation, Value
from mlirun.support.errors import count
from mlirun.support.text import joined
from mlirun.syntax.affine_parser import Expression
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft, Name
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer


def verify_inputs(op: Operation, map: AffineMap | IntegerSet, values: Sequence[Value]) -> None:
    if len(values) != map.dims + map.symbols:
        raise op.error(f"needs {count(map.dims + map.symbols, 'operand')} for {map}")


def read_inputs(parser: Parser, map: AffineMap | IntegerSet) -> list[Name]:
    """`(%i, %j)[%n]`"""
    start = parser.start
    dims = parser.bracketed("()", parser.name)
    if len(dims) != map.dims:
        raise parser.error(f"the map takes {count(map.dims, 'dimension')}", start)
    return dims + (parser.bracketed("[]", parser.name) if parser.token == "[" else [])


def inputs_text(printer: Printer, map: AffineMap | IntegerSet, values: Sequence[Value]) -> str:
    symbols = f"[{printer.names(values[map.dims :])}]" if map.symbols else ""
    return f"({printer.names(values[: map.dims])}){symbols}"


@directive
def _dims_and_symbols(map: str, group: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        draft.operands[group] = read_inputs(parser, draft.props[map])

    return Piece(
        read, lambda printer, op: printer.write(inputs_text(printer, op[map], op.group(group)))
    )


class InlineMap(Expression):
    """Reads expressions such as `%i + symbol(%n)`, and gathers the values that they name."""

    def __init__(self, parser: Parser) -> None:
        super().__init__(parser, {})
        self.parser = parser
        self.dims: list[Name] = []
        self.symbols: list[Name] = []

    def expression(self) -> Expr:
        self.terms = 0
        return self.sum()

    def variable(self) -> Expr:
        is_symbol = self.parser.accept("symbol")
        if is_symbol:
            self.parser.expect("(")
        name = self.parser.name()
        if is_symbol:
            self.parser.expect(")")
        if name.text not in self.names:
            names = self.symbols if is_symbol else self.dims
            self.names[name.text] = Symbol(len(names)) if is_symbol else Dim(len(names))
            names.append(name)
        return self.names[name.text]

    def finish(self, results: Sequence[Expr]) -> tuple[AffineMap, list[Name]]:
        map = AffineMap(len(self.dims), len(self.symbols), tuple(results))
        return map, self.dims + self.symbols


def inline_texts(printer: Printer, map: AffineMap, values: Sequence[Value]) -> list[str]:
    def named(match: re.Match[str]) -> str:
        if match[1] == "d":
            return printer.name(values[int(match[2])])
        return f"symbol({printer.name(values[map.dims + int(match[2])])})"

    return [re.sub(r"\b([ds])(\d+)", named, str(expr)) for expr in map.results]


@directive
def _subscripts(map: str, group: str) -> Piece:
    """`[%i + 1, symbol(%n)]`"""

    def read(parser: Parser, draft: Draft) -> None:
        inline = InlineMap(parser)
        results = parser.bracketed("[]", inline.expression)
        draft.props[map], draft.operands[group] = inline.finish(results)

    def write(printer: Printer, op: Operation) -> None:
        printer.write(f"[{joined(inline_texts(printer, op[map], op.group(group)))}]")

    return Piece(read, write)
