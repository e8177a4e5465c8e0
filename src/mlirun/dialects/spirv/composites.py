"""Constants, and the ops that build vectors, arrays and structs and take them apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mlirun.dialects.spirv.arithmetic import pure
from mlirun.dialects.spirv.types import ArrayType, member_count, member_type
from mlirun.ir import types as t
from mlirun.ir.attributes import ArrayAttr, DenseAttr, FloatAttr, IntegerAttr
from mlirun.ir.base import Attribute, Type
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import ANY, I32, ListOf

LITERALS = ListOf(I32)


def _own_type(value: Attribute) -> Type | None:
    is_typed = isinstance(value, IntegerAttr | FloatAttr | DenseAttr)
    type: Type | None = getattr(value, "type", None) if is_typed else None
    return None if isinstance(type, t.TensorType) else type


def _read_constant(parser: Parser, draft: Draft) -> None:
    draft.props["value"] = parser.attribute()
    type = _own_type(draft.props["value"])
    if type is None:
        parser.expect(":")
    draft.results = [type or parser.type()]


def _write_constant(printer: Printer, op: Operation) -> None:
    printer.write(str(op["value"]))
    printer.write("" if _own_type(op["value"]) else f": {op.result.type}")


def _fits(value: Attribute, type: Type) -> bool:
    if isinstance(value, ArrayAttr):
        return len(value.items) == member_count(type) and all(
            _fits(item, member_type(type, [at])) for at, item in enumerate(value.items)
        )
    if isinstance(value, DenseAttr) and isinstance(type, ArrayType):
        count = 1
        while isinstance(type, ArrayType | t.VectorType):
            count, type = count * (type.count or 0), type.element
        return (count, type) == (value.count, value.type.element)
    return _own_type(value) is type


def _verify_constant(op: Operation) -> None:
    if not _fits(op["value"], op.result.type):
        raise op.error(f"has a value that is no {op.result.type}")


def _verify_construct(op: Operation) -> None:
    type, given = op.result.type, list(types_of(op.operands))
    if isinstance(type, t.VectorType):  # Vectors may be joined.
        given = [t.scalar_of(each) for each in given for _ in range(member_count(each) or 1)]
    if len(given) != member_count(type):
        raise op.error(f"cannot make {type} from {len(given)} members")
    expect_types(op, "members", given, [member_type(type, [at]) for at in range(len(given))])


def _extracted(operands: Sequence[Value], props: Mapping[str, Any]) -> list[Type]:
    if not props["indices"]:
        raise ValueError("needs at least one index")
    return [member_type(operands[-1].type, props["indices"])]


def _inserted(operands: Sequence[Value], props: Mapping[str, Any]) -> list[Type]:
    if _extracted(operands, props) != [operands[0].type]:
        raise ValueError(f"cannot put {operands[0].type} there")
    return [operands[1].type]


def _verify_shuffle(op: Operation) -> None:
    total = sum(t.as_vector(each.type).count for each in op.operands)
    components = op["components"]
    if len(components) != member_count(op.result.type) or not all(
        -1 <= at < total for at in components
    ):
        raise op.error(f"needs one component below {total} for each element of its result")


define(
    "spirv.Constant",
    "-> result: spirv",
    (_read_constant, _write_constant),
    props={"value": ANY},
    traits="pure",
    verify=_verify_constant,
)
pure("Undef", "-> result: spirv", "attrs : type($result)")
pure(
    "CompositeConstruct",
    "members*: spirv -> result: spirv",
    "$members attrs : signature",
    verify=_verify_construct,
)
pure(
    "CompositeExtract",
    "composite: spirv -> result: spirv",
    "$composite ~ $indices attrs : type($composite)",
    props={"indices": LITERALS},
    infer=_extracted,
)
pure(
    "CompositeInsert",
    "object: spirv, composite: spirv -> result: spirv",
    "$object , $composite ~ $indices attrs : type($object) into type($composite)",
    props={"indices": LITERALS},
    infer=_inserted,
)
pure(
    "VectorExtractDynamic",
    "vector: Vector, index: whole -> result: element(Vector)",
    "$vector ~ [ $index ] attrs : type($vector) , type($index)",
)
pure(
    "VectorInsertDynamic",
    "vector: Vector, component: element(Vector), index: whole -> result: Vector",
    "$component , $vector ~ [ $index ] attrs : type($vector) , type($index)",
)
pure(
    "VectorShuffle",
    "a: vector, b: vector -> result: vector",
    "attrs $components $a , $b : type($a) , type($b) -> type($result)",
    props={"components": LITERALS},
    verify=_verify_shuffle,
)
