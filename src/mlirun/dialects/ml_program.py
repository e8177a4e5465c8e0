"""The globals of the ml_program dialect."""

from __future__ import annotations

from mlirun.dialects.slices import agree
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, FloatAttr, IntegerAttr
from mlirun.ir.core import Operation
from mlirun.ir.interfaces import NO_EFFECTS, Effects
from mlirun.ir.symbols import Symbols
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import ANY, SYMBOL_NAME, SYMBOL_REF, TYPE, UNIT, VISIBILITY


@directive
def _visibility(visibility: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        if parser.token not in ("public", "private", "nested"):
            raise parser.unexpected("'public', 'private' or 'nested'")
        draft.props[visibility] = parser.advance()

    return Piece(read, lambda printer, op: printer.write(op[visibility] or "public"))


@directive
def _given_value(name: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        if parser.accept("("):
            draft.props[name] = parser.attribute()
            parser.expect(")")

    def write(printer: Printer, op: Operation) -> None:
        if op[name] is not None:
            printer.glue()
            printer.write(f"({op[name]})")

    return Piece(read, write)


def _verify_global(op: Operation) -> None:
    type, value = op["type"], op["value"]
    if value is None and not op["is_mutable"]:
        raise op.error("is not mutable, so it needs a value")
    if isinstance(value, DenseAttr) and isinstance(type, t.TensorType):
        fits = value.type.element is type.element and agree(value.type.shape, type.shape)
    else:
        fits = not isinstance(value, DenseAttr | IntegerAttr | FloatAttr) or value.type is type
    if not fits:
        raise op.error(f"needs a value of type {type}")


def _verify_access(op: Operation, symbols: Symbols) -> None:
    variable = symbols.resolve(op, op["global"], "ml_program.global")
    expect_types(op, "type", [(op.results or op.operands)[0].type], [variable["type"]])
    if op.name.endswith("const" if variable["is_mutable"] else "store"):
        needed = "not mutable" if variable["is_mutable"] else "mutable"
        raise op.error(f"needs a global that is {needed}")


define(
    "ml_program.global",
    "",
    "visibility($sym_visibility) ?mutable=is_mutable $sym_name given_value($value) : $type attrs",
    props={
        "sym_name": SYMBOL_NAME,
        "sym_visibility": VISIBILITY,
        "type": TYPE,
        "is_mutable": UNIT,
        "value": ANY.optional(),
    },
    parents="builtin.module",
    verify=_verify_global,
    effects=NO_EFFECTS,
)
define(
    ("ml_program.global_load", "ml_program.global_load_const"),
    "-> result: any",
    "$global : type($result) attrs",
    props={"global": SYMBOL_REF},
    verify_symbols=_verify_access,
    effects=NO_EFFECTS,
)
define(
    "ml_program.global_store",
    "value: any",
    "$global = $value : type($value) attrs",
    props={"global": SYMBOL_REF},
    verify_symbols=_verify_access,
    effects=Effects(writes="value"),  # It stands for the global, which no operand shows.
)
