"""Modules, and the functions, variables and specialisation constants that they hold."""

from __future__ import annotations

from mlirun.dialects.func import FUNCTION_TYPE
from mlirun.dialects.spirv.attributes import Vce
from mlirun.dialects.spirv.composites import LITERALS
from mlirun.dialects.spirv.enums import Enumerant
from mlirun.dialects.spirv.types import PointerType, is_scalar, is_spirv, member_count, member_type
from mlirun.ir.attributes import FloatAttr, IntegerAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW
from mlirun.ir.symbols import Symbols
from mlirun.ir.types import FunctionType
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined
from mlirun.syntax import functions
from mlirun.syntax.declare import define
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import (
    ANY,
    DICTIONARIES,
    I32,
    STRING,
    SYMBOL_NAME,
    SYMBOL_REF,
    TYPE,
    ListOf,
    Property,
)

SPEC_CONSTANTS = ("spirv.SpecConstant", "spirv.SpecConstantComposite")

_CONTROL = Enumerant("FunctionControl", '""')


@directive
def _trailing(name: str) -> Piece:
    """`, a, b`: the items of a list property, each behind a comma."""

    def read(parser: Parser, draft: Draft) -> None:
        kind, items = draft.syntax.properties[name], []
        assert isinstance(kind, ListOf)
        while parser.accept(","):
            items.append(kind.item.parse(parser))
        draft.props[name] = tuple(items)

    def write(printer: Printer, op: Operation) -> None:
        for item in op[name]:
            printer.write(f", {SYMBOL_REF.text(item) if isinstance(item, str) else item}")

    return Piece(read, write)


@directive
def _symbol_list(name: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        draft.props[name] = tuple(parser.bracketed("()", parser.symbol))

    return Piece(read, lambda out, op: out.write(f"({joined(map(SYMBOL_REF.text, op[name]))})"))


@directive
def _spec_id() -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        if parser.accept("spec_id"):
            parser.expect("(")
            draft.attrs["spec_id"] = IntegerAttr(parser.int64())
            parser.expect(")")

    def write(printer: Printer, op: Operation) -> None:
        id = op.attrs.get("spec_id")
        printer.write(f"spec_id({id.value})" if isinstance(id, IntegerAttr) else "")

    return Piece(read, write)


@directive
def _binding(set: str, binding: str) -> Piece:
    """`bind(0, 1)`, or a dictionary that holds only one of the two."""

    def read(parser: Parser, draft: Draft) -> None:
        if parser.accept("bind"):
            parser.expect("(")
            draft.props[set] = parser.int64()
            parser.expect(",")
            draft.props[binding] = parser.int64()
            parser.expect(")")

    def write(printer: Printer, op: Operation) -> None:
        if op[set] is not None and op[binding] is not None:
            printer.write(f"bind({op[set]}, {op[binding]})")

    return Piece(read, write)


def _read_function(parser: Parser, draft: Draft) -> None:
    draft.props["sym_name"] = parser.symbol()
    header = functions.read_header(parser, draft)
    draft.props["function_type"] = FunctionType(header.inputs, header.results)
    draft.props["function_control"] = _CONTROL.parse(parser)
    parser.attributes(draft, keyword=True)
    functions.read_body(parser, draft, header.arguments)


def _write_function(printer: Printer, op: Operation) -> None:
    printer.write(SYMBOL_NAME.text(op["sym_name"]))
    functions.write_header(printer, op, op["function_type"].inputs, op["function_type"].results)
    printer.write(_CONTROL.text(op["function_control"]))
    printer.attributes(op, functions.HEADER_PROPERTIES | {"function_control"}, keyword=True)
    functions.write_body(printer, op)


def _verify_function(op: Operation) -> None:
    type = op["function_type"]
    functions.check_header(op, type.inputs, type.results)
    if len(type.results) > 1:
        raise op.error("can return at most one value")
    for each in type.inputs + type.results:
        if not is_spirv(each):
            raise op.error(f"needs SPIR-V types, not {each}")
    if functions.has_body(op):
        expect_types(op, "entry arguments", types_of(op.body.args), type.inputs)


def _verify_module(op: Operation) -> None:
    for inner in op.body.ops():
        if not inner.name.startswith("spirv."):
            raise inner.error("cannot stand in a 'spirv.module'")


def _verify_global(op: Operation, symbols: Symbols) -> None:
    if op["type"].storage in ("Function", "Generic"):
        raise op.error(f"cannot have storage class {op['type'].storage}")
    if (op["descriptor_set"] is None) != (op["binding"] is None):
        raise op.error("needs both a descriptor set and a binding, or neither")
    if op["initializer"]:
        symbols.resolve(op, op["initializer"], "spirv.GlobalVariable", *SPEC_CONSTANTS)


def _spec_type(op: Operation) -> Type:
    type: Type = op["type"] if "type" in op.props else op["default_value"].type
    return type


def _verify_spec_constant(op: Operation) -> None:
    value = op["default_value"]
    if not isinstance(value, IntegerAttr | FloatAttr) or not is_scalar(value.type):
        raise op.error("needs a boolean, integer or float as its default")


def _verify_spec_composite(op: Operation, symbols: Symbols) -> None:
    given = [_spec_type(symbols.resolve(op, each, *SPEC_CONSTANTS)) for each in op["constituents"]]
    if not given or len(given) != member_count(op["type"]):
        raise op.error(f"cannot make {op['type']} from {len(given)} members")
    expect_types(op, "members", given, [member_type(op["type"], [at]) for at in range(len(given))])


def _verify_address(op: Operation, symbols: Symbols) -> None:
    variable = symbols.resolve(op, op["variable"], "spirv.GlobalVariable")
    expect_types(op, "type", [op.result.type], [variable["type"]])


def _verify_reference(op: Operation, symbols: Symbols) -> None:
    constant = symbols.resolve(op, op["spec_const"], *SPEC_CONSTANTS)
    expect_types(op, "type", [op.result.type], [_spec_type(constant)])


def _verify_entry_symbols(op: Operation, symbols: Symbols) -> None:
    symbols.resolve(op, op["fn"], "spirv.func")
    for name in op.props.get("interface", ()):
        symbols.resolve(op, name, "spirv.GlobalVariable")


define(
    "spirv.module",
    "",
    "[[ $sym_name ]] $addressing_model $memory_model [[ requires $vce_triple ]] attributes $body",
    props={
        "sym_name": SYMBOL_NAME.optional(),
        "addressing_model": Enumerant("AddressingModel", ""),
        "memory_model": Enumerant("MemoryModel", ""),
        "vce_triple": Property("a #spirv.vce", Vce).optional(),
    },
    traits="isolated single_block no_terminator symbol_table",
    regions="body",
    verify=_verify_module,
    effects=NO_EFFECTS,
    flow=NO_FLOW,
)
define(
    "spirv.func",
    "",
    (_read_function, _write_function),
    props={
        "sym_name": SYMBOL_NAME,
        "function_type": FUNCTION_TYPE,
        "function_control": _CONTROL,
        "arg_attrs": DICTIONARIES,
        "res_attrs": DICTIONARIES,
        "linkage_attributes": ANY.optional(),
    },
    traits="function isolated",
    regions="body?",
    verify=_verify_function,
    effects=NO_EFFECTS,
)
define(
    "spirv.GlobalVariable",
    "",
    "$sym_name [[ initializer ~ ( $initializer ) ]] binding($descriptor_set,$binding)"
    " [[ built_in ~ ( $built_in ) ]] attrs : $type",
    props={
        "sym_name": SYMBOL_NAME,
        "type": Property("a !spirv.ptr", PointerType),
        "initializer": SYMBOL_REF.optional(),
        **dict.fromkeys(("descriptor_set", "binding", "location"), I32.optional()),
        "built_in": STRING.optional(),
        "linkage_attributes": ANY.optional(),
    },
    verify_symbols=_verify_global,
)
define(
    "spirv.SpecConstant",
    "",
    "$sym_name spec_id() = $default_value",
    props={"sym_name": SYMBOL_NAME, "default_value": ANY},
    verify=_verify_spec_constant,
)
define(
    "spirv.SpecConstantComposite",
    "",
    "$sym_name symbol_list($constituents) : $type",
    props={"sym_name": SYMBOL_NAME, "constituents": ListOf(SYMBOL_REF), "type": TYPE},
    verify_symbols=_verify_spec_composite,
)
define(
    "spirv.mlir.addressof",
    "-> result: ptr",
    "$variable attrs : type($result)",
    props={"variable": SYMBOL_REF},
    traits="pure",
    verify_symbols=_verify_address,
)
define(
    "spirv.mlir.referenceof",
    "-> result: spirv",
    "$spec_const attrs : type($result)",
    props={"spec_const": SYMBOL_REF},
    traits="pure",
    verify_symbols=_verify_reference,
)
define(
    "spirv.EntryPoint",
    "",
    "$execution_model $fn trailing($interface)",
    props={
        "execution_model": Enumerant("ExecutionModel", '""'),
        "fn": SYMBOL_REF,
        "interface": ListOf(SYMBOL_REF),
    },
    parents="spirv.module",
    verify_symbols=_verify_entry_symbols,
)
define(
    "spirv.ExecutionMode",
    "",
    "$fn $execution_mode trailing($values)",
    props={
        "fn": SYMBOL_REF,
        "execution_mode": Enumerant("ExecutionMode", '""'),
        "values": LITERALS,
    },
    parents="spirv.module",
    verify_symbols=_verify_entry_symbols,
)
