"""Variables, pointers, loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mlirun.dialects.spirv.enums import SCOPE, SEMANTICS, Enumerant
from mlirun.dialects.spirv.types import (
    ArrayType,
    PointerType,
    StructType,
    as_pointer,
    member_type,
)
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.folding import integer_of
from mlirun.ir.interfaces import Effects
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define, family
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import I32

_STORAGE = Enumerant("StorageClass", '""')
_ACCESS = {
    "memory_access": Enumerant("MemoryAccess", '""').optional(),
    "alignment": I32.optional(),
}
_ACCESS_FORMAT = "[[ [ $memory_access [[ , $alignment ]] ] ]]"


@directive
def _storage_class() -> Piece:
    """The storage class of the pointer. Its type is completed once the value's type is read."""

    def read(parser: Parser, draft: Draft) -> None:
        draft.types["pointer"] = [PointerType(t.i1, _STORAGE.parse(parser))]

    def write(printer: Printer, op: Operation) -> None:
        printer.write(_STORAGE.text(as_pointer(op.operands[0].type).storage))

    return Piece(read, write)


@directive
def _pointee_type(value: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        type = parser.type()
        storage = as_pointer(draft.types["pointer"][0]).storage
        draft.types = {"pointer": [PointerType(type, storage)], value: [type]}

    return Piece(read, lambda out, op: out.write(str(as_pointer(op.operands[0].type).pointee)))


def _pointee(operands: Sequence[Value], _: Mapping[str, Any]) -> list[Type]:
    if not isinstance(pointer := operands[0].type, PointerType):
        raise ValueError(f"needs a pointer, but got {pointer}")
    return [pointer.pointee]


def _verify_values(op: Operation) -> None:
    given = types_of(op.operands[1:])
    expect_types(op, "values", given, _pointee(op.operands, {}) * len(given))


def _verify_access(op: Operation) -> None:
    _verify_values(op)
    if ("Aligned" in (op["memory_access"] or "")) != (op["alignment"] is not None):
        raise op.error("takes an alignment exactly if its access is 'Aligned'")


def _verify_atomic(op: Operation) -> None:
    _verify_values(op)
    type = op.result.type
    is_float = op.name == "spirv.EXT.AtomicFAdd"
    wanted = t.FloatType if is_float else t.IntegerType
    if not isinstance(type, t.FloatType | t.IntegerType if "Exchange" in op.name else wanted):
        raise op.error(f"cannot work on {type}")


def _verify_chain(op: Operation) -> None:
    pointer = as_pointer(op.operands[0].type)
    type = pointer.pointee
    for index in op.group("indices"):
        constant = index.made_by("spirv.Constant") if isinstance(type, StructType) else None
        if not isinstance(type, StructType | ArrayType | t.VectorType):
            raise op.error(f"cannot index into {type}")
        try:
            type = member_type(type, [integer_of(constant["value"]) if constant else None])
        except ValueError as error:
            raise op.error(str(error)) from None
    expect_types(op, "type", [op.result.type], [PointerType(type, pointer.storage)])


def _read_variable(parser: Parser, draft: Draft) -> None:
    if parser.accept("init"):
        parser.expect("(")
        draft.operands["initializer"] = [parser.name()]
        parser.expect(")")
    parser.attributes(draft)
    parser.expect(":")
    start = parser.start
    if not isinstance(type := parser.type(), PointerType):
        raise parser.error("expected a !spirv.ptr", start)
    draft.results, draft.props["storage_class"] = [type], type.storage


def _write_variable(printer: Printer, op: Operation) -> None:
    printer.write(f"init({printer.names(op.operands)})" if op.operands else "")
    printer.attributes(op, ["storage_class"])
    printer.write(f": {op.result.type}")


def _verify_variable(op: Operation) -> None:
    if {op["storage_class"], as_pointer(op.result.type).storage} != {"Function"}:
        raise op.error("needs storage class Function; use 'spirv.GlobalVariable' for others")
    if op.operands and not op.operands[0].made_by(
        *family("spirv", "Constant mlir.referenceof mlir.addressof")
    ):
        raise op.error("needs a constant or a global variable as its initializer")


define(
    "spirv.Variable",
    "initializer?: spirv -> result: ptr",
    (_read_variable, _write_variable),
    props={"storage_class": _STORAGE},
    verify=_verify_variable,
)
define(
    "spirv.Load",
    "pointer: ptr -> result: spirv",
    f"storage_class() $pointer {_ACCESS_FORMAT} attrs : pointee_type($result)",
    props=_ACCESS,
    infer=_pointee,
    verify=_verify_access,
    effects=Effects(reads="pointer"),
)
define(
    "spirv.Store",
    "pointer: ptr, value: spirv",
    f"storage_class() $pointer , $value {_ACCESS_FORMAT} : pointee_type($value) attrs",
    props=_ACCESS,
    verify=_verify_access,
)
define(
    "spirv.AccessChain",
    "base: ptr, indices*: whole -> result: ptr",
    "$base ~ [ $indices ] attrs : type($base) , type($indices) -> type($result)",
    traits="pure",
    verify=_verify_chain,
)
define(
    family("spirv", "PtrAccessChain InBoundsPtrAccessChain"),
    "base: ptr, element: whole, indices*: whole -> result: ptr",
    "$base ~ [ $element [[ $indices ]] ] attrs"
    " : type($base) , type($element) [[ , type($indices) ]] -> type($result)",
    traits="pure",
    verify=_verify_chain,
)

for _mnemonics, _values, _semantics in (
    ("AtomicIIncrement AtomicIDecrement", "", ["semantics"]),
    (
        "AtomicAnd AtomicExchange AtomicIAdd AtomicISub AtomicOr AtomicSMax AtomicSMin AtomicUMax"
        " AtomicUMin AtomicXor EXT.AtomicFAdd",
        ", value: spirv",
        ["semantics"],
    ),
    (
        "AtomicCompareExchange AtomicCompareExchangeWeak",
        ", value: spirv, comparator: spirv",
        ["equal_semantics", "unequal_semantics"],
    ),
):
    define(
        family("spirv", _mnemonics),
        f"pointer: ptr{_values} -> result: spirv",
        f"$memory_scope ${' $'.join(_semantics)} operands attrs : type($pointer)",
        props={"memory_scope": SCOPE, **dict.fromkeys(_semantics, SEMANTICS)},
        infer=_pointee,
        verify=_verify_atomic,
    )
