"""The math dialect."""

from __future__ import annotations

from mlirun.dialects.arith import FAST, FASTMATH
from mlirun.ir.core import Operation
from mlirun.ir.types import i1, shaped_like
from mlirun.syntax.declare import define, family


def _float(mnemonics: str, signature: str, operands: str = "operands") -> None:
    format = f"{operands} {FAST} attrs : type($a)"
    define(family("math", mnemonics), signature, format, props=FASTMATH, traits="pure elementwise")


def _verify_fpowi(op: Operation) -> None:
    if shaped_like(op.operands[0].type, i1) is not shaped_like(op.operands[1].type, i1):
        raise op.error("needs a base and an exponent of the same shape")


_float(
    "absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log"
    " log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc",
    "a: Float -> result: Float",
)
_float("atan2 copysign powf", "a: Float, b: Float -> result: Float")
_float("fma", "a: Float, b: Float, c: Float -> result: Float")
_float("sincos", "a: Float -> sin: Float, cos: Float")
_float("clampf", "a: Float, min: Float, max: Float -> result: Float", "$a to [ $min , $max ]")
define(
    family("math", "isfinite isinf isnan isnormal"),
    "a: Float -> result: mask(Float)",
    "$a attrs : type($a)",
    props=FASTMATH,
    traits="pure elementwise",
)
define(
    "math.fpowi",
    "base: Float, power: int -> result: Float",
    f"operands {FAST} attrs : type(operands)",
    props=FASTMATH,
    traits="pure elementwise",
    verify=_verify_fpowi,
)
define(
    family("math", "absi ctlz cttz ctpop"),
    "a: Int -> result: Int",
    "$a attrs : type($a)",
    traits="pure elementwise",
)
define(
    "math.ipowi",
    "a: Int, b: Int -> result: Int",
    "operands attrs : type($a)",
    traits="pure elementwise",
)
