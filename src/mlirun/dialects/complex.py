"""The complex dialect."""

from __future__ import annotations

from mlirun.dialects.arith import FAST, FASTMATH
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation
from mlirun.ir.signature import TYPE_CLASSES, TYPE_FUNCTIONS, TypeClass
from mlirun.syntax.declare import define, family
from mlirun.syntax.properties import ANY, ListOf

TYPE_CLASSES["complex"] = TypeClass(
    "a complex number of floats",
    lambda type: isinstance(type, t.ComplexType) and isinstance(type.part, t.FloatType),
)


def _part(type: Type) -> Type | None:
    element = t.element_of(type)
    return t.shaped_like(type, element.part) if isinstance(element, t.ComplexType) else None


TYPE_FUNCTIONS["part"] = _part


def _verify_constant(op: Operation) -> None:
    type = op.result.type
    assert isinstance(type, t.ComplexType)
    if [getattr(part, "type", None) for part in op["value"]] != [type.part] * 2:
        raise op.error(f"needs two numbers of type {type.part}")


def _bits(type: Type) -> int | None:
    if isinstance(type, t.ComplexType):
        return 2 * t.bit_width(type.part) if isinstance(type.part, t.FloatType) else None
    return type.width if isinstance(type, t.IntegerType | t.FloatType) else None


def _verify_bitcast(op: Operation) -> None:
    source, result = op.operands[0].type, op.result.type
    changes_kind = isinstance(source, t.ComplexType) != isinstance(result, t.ComplexType)
    if (
        not _bits(source)
        or _bits(source) != _bits(result)
        or not (changes_kind or source is result)
    ):
        raise op.error(f"cannot go from {source} to {result}")


def _arithmetic(mnemonics: str, signature: str, types: str = "type($z)") -> None:
    format = f"operands {FAST} attrs : {types}"
    define(
        family("complex", mnemonics), signature, format, props=FASTMATH, traits="pure elementwise"
    )


_arithmetic("abs angle im re", "z: Complex -> result: part(Complex)")
_arithmetic(
    "conj cos exp expm1 log log1p neg rsqrt sign sin sqrt tan tanh", "z: Complex -> result: Complex"
)
_arithmetic("add atan2 div mul pow sub", "z: Complex, w: Complex -> result: Complex")
define(
    "complex.powi",
    "z: Complex, power: counter -> result: Complex",
    f"operands {FAST} attrs : type(operands)",
    props={"fastmath": FASTMATH["fastmath"].optional()},
    traits="pure elementwise",
)
define(
    family("complex", "eq neq"),
    "z: Complex, w: Complex -> result: mask(Complex)",
    "operands attrs : type($z)",
    traits="pure elementwise",
)
define(
    "complex.create",
    "real: part(Complex), imaginary: part(Complex) -> result: Complex",
    "operands attrs : type($result)",
    traits="pure elementwise",
)
define(
    "complex.constant",
    "-> result: complex",
    "$value attrs : type($result)",
    props={"value": ListOf(ANY)},
    traits="pure",
    verify=_verify_constant,
)
define(
    "complex.bitcast",
    "source: any -> result: any",
    "$source attrs : type($source) to type($result)",
    traits="pure",
    verify=_verify_bitcast,
)
