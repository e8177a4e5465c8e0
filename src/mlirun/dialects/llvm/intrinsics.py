"""Ops that stand for LLVM intrinsics: `llvm.intr.sqrt` is `@llvm.sqrt`."""

from __future__ import annotations

from typing import Any

from mlirun.dialects.llvm.instructions import FASTMATH
from mlirun.syntax.declare import define, family
from mlirun.syntax.properties import BOOL, I32, I32S, UNIT

_CALL = "~ ( operands ) attrs : signature"


def _pure(mnemonics: str, signature: str, format: str | None = _CALL, **props: Any) -> None:
    define(family("llvm.intr", mnemonics), signature, format, props=props, traits="pure")


_pure(
    "acos asin atan ceil cos cosh exp exp10 exp2 fabs floor log log10 log2 nearbyint rint round"
    " roundeven sin sinh sqrt tan tanh trunc",
    "a: Float -> result: Float",
    **FASTMATH,
)
_pure(
    "atan2 copysign maximum maxnum minimum minnum pow",
    "a: Float, b: Float -> result: Float",
    **FASTMATH,
)
_pure("fma fmuladd", "a: Float, b: Float, c: Float -> result: Float", **FASTMATH)
_pure("powi ldexp", "a: Float, b: fixed -> result: Float", **FASTMATH)
_pure("sincos frexp", "a: float -> result: llvm", **FASTMATH)
_pure("lrint llrint lround llround", "a: float -> result: fixed")
_pure("is.fpclass", "a: Float -> result: mask(Float)", None, bit=I32)

_pure("bitreverse bswap ctpop", "a: Fixed -> result: Fixed")
_pure("smax smin umax umin sadd.sat ssub.sat uadd.sat usub.sat", "a: Fixed, b: Fixed -> c: Fixed")
_pure("fshl fshr", "a: Fixed, b: Fixed, c: Fixed -> result: Fixed")
_pure("abs", "a: Fixed -> result: Fixed", None, is_int_min_poison=BOOL)
_pure("ctlz cttz", "a: Fixed -> result: Fixed", None, is_zero_poison=BOOL)
_pure(
    " ".join(f"{sign}{op}.with.overflow" for sign in "su" for op in ("add", "sub", "mul")),
    "a: Fixed, b: Fixed -> result: llvm",
    None,
)
_pure("expect", "a: Fixed, b: Fixed -> result: Fixed", "operands attrs : type($a)")

_REDUCES = "vector: Vector -> result: element(Vector)"
_pure(" ".join(family("vector.reduce", "add mul and or xor smax smin umax umin")), _REDUCES, None)
_pure(" ".join(family("vector.reduce", "fmax fmin fmaximum fminimum")), _REDUCES, **FASTMATH)
_pure("vector.reduce.fadd vector.reduce.fmul", f"start: float, {_REDUCES}", None, **FASTMATH)

define(
    family("llvm.intr", "memcpy memmove"),
    "target: pointer, source: pointer, size: fixed",
    props={"isVolatile": BOOL},
)
define("llvm.intr.memset", "target: pointer, byte: fixed, size: fixed", props={"isVolatile": BOOL})
define(
    "llvm.intr.masked.load",
    "address: pointer, mask: mask(Vector), pass_thru?: Vector -> result: Vector",
    "operands attrs : signature",
    props={"alignment": I32, "nontemporal": UNIT},
    traits="reads",
)
define(
    "llvm.intr.masked.store",
    "value: Vector, address: pointer, mask: mask(Vector)",
    "operands attrs : type($value) , type($mask) into type($address)",
    props={"alignment": I32},
)
define("llvm.intr.stacksave", "-> result: pointer", "attrs : type($result)")
define(
    family("llvm.intr", "stackrestore lifetime.start lifetime.end"),
    "address: pointer",
    "$address attrs : type($address)",
)
define(
    "llvm.intr.assume",
    "condition: i1, bundles*: any",
    "$condition : type($condition) attrs",
    props={"op_bundle_sizes": I32S.optional(())},
)
define(family("llvm.intr", "trap debugtrap"), "", "attrs")
