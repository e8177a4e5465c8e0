"""Arithmetic, comparisons, conversions, and the GLSL and OpenCL extended instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mlirun.dialects.arith import KEEPS_SHAPE, cast_check, verify_select
from mlirun.dialects.spirv.enums import Enumerant
from mlirun.dialects.spirv.types import Member, StructType
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define, family
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser

_ORDERINGS = ("GreaterThan", "GreaterThanEqual", "LessThan", "LessThanEqual")


def pure(mnemonics: str, signature: str, format: str, traits: str = "", **options: Any) -> None:
    define(family("spirv", mnemonics), signature, format, traits=f"pure {traits}", **options)


def _in(prefix: str, mnemonics: str) -> str:
    return " ".join(prefix + each for each in mnemonics.split())


def _unary(mnemonics: str, kind: str, result: str = "") -> None:
    pure(mnemonics, f"a: {kind} -> result: {result or kind}", "$a : type($a) attrs")


def _alike(mnemonics: str, kind: str, operands: str = "ab", traits: str = "") -> None:
    signature = ", ".join(f"{name}: {kind}" for name in operands) + f" -> result: {kind}"
    pure(mnemonics, signature, "operands attrs : type($result)", traits)


def _comparison(mnemonics: str, kind: str) -> None:
    pure(mnemonics, f"a: {kind}, b: {kind} -> result: mask({kind})", "$a , $b : type($a) attrs")


def _cast(
    mnemonics: str, source: str, result: str, verify: Callable[[Operation], None] | None = None
) -> None:
    format = "$a attrs : type($a) to type($result)"
    pure(mnemonics, f"a: {source} -> result: {result}", format, verify=verify)


def _between(source: Type, result: Type) -> Callable[[Operation], None]:
    return cast_check(f"it converts {source} to {result}", lambda *ends: ends == (source, result))


def pair_of(type: Type) -> StructType:
    """The result type of the ops that give a low and a high part."""
    return StructType((Member(type), Member(type)))


@directive
def _pair_type() -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        start = parser.start
        type = parser.type()
        if not isinstance(type, StructType) or len(type.members) != 2:
            raise parser.error("expected a struct of two members", start)
        draft.types = {"a": [type.members[0].type], "result": [type]}

    return Piece(read, lambda printer, op: printer.write(str(op.result.type)))


def _verify_pair(op: Operation) -> None:
    type = op.result.type
    members = [each.type for each in type.members] if isinstance(type, StructType) else [type]
    expect_types(op, "result members", members, types_of(op.operands))


def _verify_bitcast(op: Operation) -> None:
    def bits(type: Type) -> int:
        return t.bit_width(type) * t.lane_count(type)

    source, result = op.operands[0].type, op.result.type
    numbers = [t.is_number(t.scalar_of(each)) for each in (source, result)]
    if source is result or (all(numbers) and bits(source) != bits(result)):
        raise op.error(f"needs two different types of one size, not {source} and {result}")


_CHANGES_WIDTH = cast_check("the widths must differ", lambda a, b: t.bit_width(a) != t.bit_width(b))

_alike("IAdd ISub IMul BitwiseAnd BitwiseOr BitwiseXor", "Whole")
_alike("SDiv UDiv SMod SRem UMod", "Whole", traits="divides")
_alike("FAdd FSub FMul FDiv FMod FRem", "Real")
_alike("SNegate", "Whole", "a")
_alike("FNegate", "Real", "a")
_unary("BitCount BitReverse Not", "Whole")
_unary("LogicalNot", "Bool")
_unary("IsFinite IsInf IsNan", "Real", "mask(Real)")
_comparison("LogicalAnd LogicalOr LogicalEqual LogicalNotEqual", "Bool")
_comparison("IEqual INotEqual", "Whole")
_comparison("Ordered Unordered FOrdEqual FOrdNotEqual FUnordEqual FUnordNotEqual", "Real")
for _ordering in _ORDERINGS:
    _comparison(f"S{_ordering} U{_ordering}", "Whole")
    _comparison(f"FOrd{_ordering} FUnord{_ordering}", "Real")

_cast("ConvertFToS ConvertFToU", "real", "whole", KEEPS_SHAPE)
_cast("ConvertSToF ConvertUToF", "whole", "real", KEEPS_SHAPE)
_cast("SConvert UConvert", "whole", "whole", _CHANGES_WIDTH)
_cast("FConvert", "real", "real", _CHANGES_WIDTH)
_cast("Bitcast", "spirv", "spirv", _verify_bitcast)
_cast("INTEL.ConvertFToBF16", "real", "whole", _between(t.f32, t.i16))
_cast("INTEL.ConvertBF16ToF", "whole", "real", _between(t.i16, t.f32))
_cast("ConvertUToPtr", "whole", "ptr")
_cast("ConvertPtrToU", "ptr", "whole")
_cast("PtrCastToGeneric GenericCastToPtr", "ptr", "ptr")

pure(
    "ShiftLeftLogical ShiftRightArithmetic ShiftRightLogical",
    "a: Whole, b: whole -> result: Whole",
    "operands attrs : type($a) , type($b)",
)
_FIELD = "operands attrs : type($base) , type($offset) , type($count)"
pure(
    "BitFieldInsert",
    "base: Whole, insert: Whole, offset: whole, count: whole -> result: Whole",
    _FIELD,
)
pure(
    "BitFieldSExtract BitFieldUExtract",
    "base: Whole, offset: whole, count: whole -> result: Whole",
    _FIELD,
)
pure(
    "IAddCarry ISubBorrow SMulExtended UMulExtended",
    "a: Whole, b: Whole -> result: spirv",
    "attrs operands : pair_type()",
    verify=_verify_pair,
)
pure(
    "Select",
    "condition: bool, a: Spirv, b: Spirv -> result: Spirv",
    "operands attrs : type($condition) , type($result)",
    verify=verify_select,
)
pure("Dot", "a: Real, b: Real -> result: real", "operands attrs : type($a) -> type($result)")
pure("VectorTimesScalar", "a: Real, b: element(Real) -> result: Real", "operands attrs : signature")
for _suffix, _accumulator in (("", ""), ("AccSat", ", accumulator: Whole2")):
    pure(
        f"SDot{_suffix} SUDot{_suffix} UDot{_suffix}",
        f"a: Whole, b: Whole{_accumulator} -> result: Whole2",
        f"$a , $b {', $accumulator' if _suffix else ''} [[ , $format ]] attrs"
        " : type($a) -> type($result)",
        props={"format": Enumerant("PackedVectorFormat").optional()},
    )

_GL_FLOAT = (
    "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Exp2 FAbs FSign Floor Fract InverseSqrt Log"
    " Log2 Normalize Round RoundEven Sin Sinh Sqrt Tan Tanh"
)
_CL_FLOAT = (
    "acos acosh asin asinh atan atanh ceil cos cosh erf exp fabs floor log rint round rsqrt sin"
    " sinh sqrt tan tanh"
)
_unary(f"{_in('GL.', _GL_FLOAT)} {_in('CL.', _CL_FLOAT)}", "Real")
_unary(_in("GL.", "FindILsb FindSMsb FindUMsb SAbs SSign") + " CL.s_abs", "Whole")
_alike(_in("GL.", "Cross FMax FMin Pow Reflect ") + _in(" CL.", "atan2 fmax fmin pow"), "Real")
_alike(_in("GL.", "SMax SMin UMax UMin") + _in(" CL.", "s_max s_min u_max u_min"), "Whole")
_alike("GL.FClamp GL.Fma CL.fma CL.mix", "Real", "abc")
_alike("GL.SClamp GL.UClamp", "Whole", "abc")
pure(
    _in("GL.", "FrexpStruct PackHalf2x16 PackSnorm4x8 UnpackHalf2x16 UnpackSnorm4x8"),
    "a: numeric -> result: spirv",
    "attrs $a : type($a) -> type($result)",
)
pure(
    "GL.FMix",
    "x: Real, y: Real, a: Real -> result: Real",
    "attrs $x : type($x) , $y : type($y) , $a : type($a) -> type($result)",
)
pure(
    "GL.Ldexp",
    "x: Real, exp: whole -> result: Real",
    "attrs $x : type($x) , $exp : type($exp) -> type($result)",
)
pure("GL.Length", "a: real -> result: real", "$a attrs : type($a) -> type($result)")
pure(
    "GL.Distance",
    "a: Real, b: Real -> result: real",
    "operands attrs : type($a) , type($b) -> type($result)",
)
define(
    "spirv.CL.printf",
    "format: ptr, arguments*: spirv -> result: whole",
    "$format [[ $arguments ]] attrs : type($format) [[ , type($arguments) ]] -> type($result)",
)
