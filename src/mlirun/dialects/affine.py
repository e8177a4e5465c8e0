"""The affine dialect's arithmetic."""

from __future__ import annotations

from mlirun.ir.core import Operation
from mlirun.ir.diagnostics import count
from mlirun.syntax.declare import define, family
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import AFFINE_MAP


@directive
def _dims_and_symbols(map: str, group: str) -> Piece:
    """`(%i, %j)[%n]`"""

    def read(parser: Parser, draft: Draft) -> None:
        start = parser.start
        dims = parser.bracketed("()", parser.name)
        if len(dims) != draft.props[map].dims:
            raise parser.error(f"the map takes {count(draft.props[map].dims, 'dimension')}", start)
        symbols = parser.bracketed("[]", parser.name) if parser.token == "[" else []
        draft.operands[group] = dims + symbols

    def write(printer: Printer, op: Operation) -> None:
        values, dims = op.group(group), op[map].dims
        symbols = f"[{printer.names(values[dims:])}]" if values[dims:] else ""
        printer.write(f"({printer.names(values[:dims])}){symbols}")

    return Piece(read, write)


def _verify(op: Operation) -> None:
    map = op["map"]
    if len(op.operands) != map.dims + map.symbols:
        raise op.error(f"needs {count(map.dims + map.symbols, 'operand')} for its map")
    if not map.results or (op.name == "affine.apply" and len(map.results) > 1):
        raise op.error(f"cannot take a map with {count(len(map.results), 'result')}")


define(
    family("affine", "apply min max"),
    "inputs*: index -> result: index",
    "$map ~ dims_and_symbols($map,$inputs) attrs",
    props={"map": AFFINE_MAP},
    traits="pure",
    verify=_verify,
)
