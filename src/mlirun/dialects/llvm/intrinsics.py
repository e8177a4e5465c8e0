"""Ops that stand for LLVM intrinsics: `llvm.intr.sqrt` is `@llvm.sqrt`."""

from __future__ import annotations

from typing import Any

from mlirun.dialects.llvm.instructions import FASTMATH
from mlirun.ir.base import quoted
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import Effects
from mlirun.ir.types import i64
from mlirun.support.text import joined
from mlirun.syntax.declare import define, family
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import ALIGNMENT_I32, BOOL, I32, I32S, STRING, UNIT, Enum, ListOf

_CALL = "~ ( operands ) attrs : signature"


def _pure(mnemonics: str, signature: str, format: str | None = _CALL, **props: Any) -> None:
    define(family("llvm.intr", mnemonics), signature, format, props=props, traits="pure")


@directive
def _bundles(tags: str, sizes: str) -> Piece:
    """`["align"(%p, %n : !llvm.ptr, i64)]`, or nothing."""

    def read(parser: Parser, draft: Draft) -> None:
        def bundle() -> tuple[str, int]:
            tag = parser.string()
            parser.expect("(")
            names = parser.names()
            draft.operands.setdefault("bundles", []).extend(names)
            draft.types.setdefault("bundles", []).extend(
                parser.types() if parser.accept(":") else ()
            )
            parser.expect(")")
            return tag, len(names)

        if parser.token == "[" and (found := parser.bracketed("[]", bundle)):
            draft.props[tags], draft.props[sizes] = zip(*found, strict=True)

    def write(printer: Printer, op: Operation) -> None:
        values, texts = op.group("bundles"), []
        for tag, size in zip(op[tags] or (), op[sizes], strict=False):
            own, values = values[:size], values[size:]
            typed = f"{printer.names(own)} : {joined(types_of(own))}" if own else ""
            texts.append(f"{quoted(tag)}({typed})")
        printer.write(f"[{joined(texts)}]" if texts else "")

    return Piece(read, write)


_pure(
    "acos asin atan ceil cos cosh exp exp10 exp2 fabs floor log log10 log2 nearbyint rint round"
    " roundeven sin sinh sqrt tan tanh trunc",
    "a: Fp -> result: Fp",
    **FASTMATH,
)
_pure(
    "atan2 copysign maximum maxnum minimum minnum pow",
    "a: Fp, b: Fp -> result: Fp",
    **FASTMATH,
)
_pure("fma fmuladd", "a: Fp, b: Fp, c: Fp -> result: Fp", **FASTMATH)
_pure("powi ldexp", "a: Fp, b: fixed -> result: Fp", **FASTMATH)
_pure("sincos frexp", "a: fp -> result: llvm", **FASTMATH)
_pure("lrint llrint lround llround", "a: fp -> result: fixed")
_pure("is.fpclass", "a: Fp -> result: mask(Fp)", None, bit=I32)

_pure("bitreverse bswap ctpop", "a: Fixed -> result: Fixed")
_pure("smax smin umax umin sadd.sat ssub.sat uadd.sat usub.sat", "a: Fixed, b: Fixed -> c: Fixed")
_pure("sshl.sat ushl.sat", "a: Fixed, b: Fixed -> result: Fixed")
_pure("scmp ucmp", "a: Fixed, b: Fixed -> result: fixed")
_pure("ptrmask", "a: Pointer, b: fixed -> result: Pointer", "operands attrs : signature")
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
_pure("vector.reduce.fadd vector.reduce.fmul", f"start: fp, {_REDUCES}", None, **FASTMATH)

define(
    family("llvm.intr", "memcpy memmove"),
    "target: pointer, source: pointer, size: fixed",
    props={"isVolatile": BOOL},
    effects=Effects(reads="source", writes="target"),
)
define(
    "llvm.intr.memset",
    "target: pointer, byte: fixed, size: fixed",
    props={"isVolatile": BOOL},
    effects=Effects(writes="target"),
)
define(
    "llvm.intr.masked.load",
    "address: pointer, mask: mask(Vector), pass_thru?: Vector -> result: Vector",
    "operands attrs : signature",
    props={"alignment": ALIGNMENT_I32, "nontemporal": UNIT},
    effects=Effects(reads="address"),
)
define(
    "llvm.intr.masked.store",
    "value: Vector, address: pointer, mask: mask(Vector)",
    "operands attrs : type($value) , type($mask) into type($address)",
    props={"alignment": ALIGNMENT_I32},
    effects=Effects(writes="address"),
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
    "$condition bundles($op_bundle_tags,$op_bundle_sizes) : type($condition) attrs",
    props={"op_bundle_sizes": I32S.optional(()), "op_bundle_tags": ListOf(STRING).optional()},
)
define("llvm.intr.prefetch", "address: pointer", props=dict.fromkeys(("rw", "hint", "cache"), I32))
define(
    "llvm.intr.experimental.constrained.fptrunc",
    "in: fp -> out: fp",
    "$in $roundingmode $fpExceptionBehavior attrs : type($in) to type($out)",
    props={
        "roundingmode": Enum("towardzero tonearest upward downward tonearestaway _ _ dynamic", i64),
        "fpExceptionBehavior": Enum("ignore maytrap strict", i64),
    },
    traits="pure",
)
define(family("llvm.intr", "trap debugtrap"), "", "attrs")

for _name, _signature in {
    "id": "align: i32, promise: pointer, function: pointer, parts: pointer -> id: llvm",
    "begin": "id: llvm, memory: pointer -> handle: pointer",
    "save": "handle: pointer -> state: llvm",
    "end": "handle: pointer, unwinds: i1, results: llvm -> result: i1",
    "free": "id: llvm, handle: pointer -> memory: pointer",
    "promise": "handle: pointer, align: i32, is_reversed: i1 -> result: pointer",
}.items():
    define(f"llvm.intr.coro.{_name}", _signature, "operands attrs : signature")
define(family("llvm.intr.coro", "size align"), "-> result: fixed", "attrs : type($result)")
define("llvm.intr.coro.resume", "handle: pointer", "$handle attrs : type($handle)")
define(
    "llvm.intr.coro.suspend",
    "state: llvm, is_final: i1 -> result: fixed",
    "operands attrs : type($result)",
)
