"""The func dialect."""

from __future__ import annotations

from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import NO_EFFECTS, Call
from mlirun.ir.symbols import Symbols
from mlirun.ir.types import FunctionType
from mlirun.ir.verifier import expect_types
from mlirun.syntax import functions
from mlirun.syntax.declare import define
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import (
    DICTIONARIES,
    SYMBOL_NAME,
    SYMBOL_REF,
    UNIT,
    VISIBILITY,
    Property,
)

FUNCTION_TYPE = Property("a function type", FunctionType)
_ARGUMENT_ATTRIBUTES = {"arg_attrs": DICTIONARIES, "res_attrs": DICTIONARIES}


def read_function(parser: Parser, draft: Draft) -> None:
    if parser.token in ("private", "public", "nested"):
        draft.props["sym_visibility"] = parser.advance()
    draft.props["sym_name"] = parser.symbol()
    header = functions.read_header(parser, draft)
    draft.props["function_type"] = FunctionType(header.inputs, header.results)
    parser.attributes(draft, keyword=True)
    functions.read_body(parser, draft, header.arguments)


def write_function(printer: Printer, op: Operation) -> None:
    printer.write(op["sym_visibility"] or "")
    printer.write(SYMBOL_NAME.text(op["sym_name"]))
    functions.write_header(printer, op, op["function_type"].inputs, op["function_type"].results)
    printer.attributes(op, functions.HEADER_PROPERTIES | {"sym_visibility"}, keyword=True)
    functions.write_body(printer, op)


def _verify_function(op: Operation) -> None:
    type = op["function_type"]
    functions.check_header(op, type.inputs, type.results)
    if functions.has_body(op):
        expect_types(op, "entry arguments", types_of(op.body.args), type.inputs)
    elif op["sym_visibility"] in (None, "public"):
        raise op.error("has no body, so it must be declared 'func.func private'")


def verify_return(op: Operation) -> None:
    assert op.parent is not None
    expect_types(op, "operands", types_of(op.operands), op.parent["function_type"].results)


def _verify_call(op: Operation, symbols: Symbols) -> None:
    type = symbols.resolve(op, op["callee"], "func.func")["function_type"]
    expect_types(op, "arguments", types_of(op.operands), type.inputs)
    expect_types(op, "results", types_of(op.results), type.results)


def _verify_constant(op: Operation, symbols: Symbols) -> None:
    function = symbols.resolve(op, op["value"], "func.func")
    expect_types(op, "type", [op.result.type], [function["function_type"]])


def _verify_indirect_call(op: Operation) -> None:
    called = FunctionType(types_of(op.operands[1:]), types_of(op.results))
    expect_types(op, "a callee of type", [op.operands[0].type], [called])


def _read_indirect_call(parser: Parser, draft: Draft) -> None:
    draft.operands["callee"] = [parser.name()]
    draft.operands["arguments"] = parser.bracketed("()", parser.name)
    parser.attributes(draft)
    parser.expect(":")
    type = parser.function_type()
    draft.types = {"callee": [type], "arguments": list(type.inputs)}
    draft.results = list(type.results)


def _write_indirect_call(printer: Printer, op: Operation) -> None:
    printer.write(f"{printer.name(op.operands[0])}({printer.names(op.operands[1:])})")
    printer.attributes(op)
    printer.write(f": {op.operands[0].type}")


define(
    "func.func",
    "",
    (read_function, write_function),
    props={
        "sym_name": SYMBOL_NAME,
        "function_type": FUNCTION_TYPE,
        "sym_visibility": VISIBILITY,
        "no_inline": UNIT,
        **_ARGUMENT_ATTRIBUTES,
    },
    traits="function isolated",
    regions="body?",
    parents="builtin.module gpu.module",
    ends_with="func.return",
    verify=_verify_function,
    effects=NO_EFFECTS,
)
define(
    "func.return",
    "values*: any",
    "attrs [[ $values : type($values) ]]",
    traits="terminator",
    parents="func.func",
    verify=verify_return,
    effects=NO_EFFECTS,
)
define(
    "func.call",
    "arguments*: any -> results*: any",
    "$callee ~ ( $arguments ) attrs : signature",
    props={"callee": SYMBOL_REF, "no_inline": UNIT, **_ARGUMENT_ATTRIBUTES},
    verify_symbols=_verify_call,
    call=Call("arguments"),
)
define(
    "func.call_indirect",
    "callee: function, arguments*: any -> results*: any",
    (_read_indirect_call, _write_indirect_call),
    props=_ARGUMENT_ATTRIBUTES,
    verify=_verify_indirect_call,
    call=Call("arguments"),
)
define(
    "func.constant",
    "-> result: function",
    "attrs $value : type($result)",
    props={"value": SYMBOL_REF},
    traits="pure",
    verify_symbols=_verify_constant,
)
