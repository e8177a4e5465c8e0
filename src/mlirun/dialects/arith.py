"""The arith dialect."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mlirun.dialects import float_folds, integer_patterns
from mlirun.dialects import integer_folds as folds
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, FloatAttr, IntegerAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.definition import Fold
from mlirun.ir.interfaces import Effects
from mlirun.syntax.declare import define, family
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import ANY, UNIT, Enum, Flags

FASTMATH = {"fastmath": Flags("reassoc nnan ninf nsz arcp contract afn", "arith.fastmath", "fast")}
FAST = "[[ fastmath ~ $fastmath ]]"
FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"

_OVERFLOW = {"overflowFlags": Flags("nsw nuw", "arith.overflow")}
_WRAPS = "[[ overflow ~ $overflowFlags ]]"
_CAST_FASTMATH = {"fastmath": FASTMATH["fastmath"].optional()}
_ROUNDING = Enum("to_nearest_even downward upward toward_zero to_nearest_away", t.i32).optional()
_INTEGER_BINARY = "lhs: Int, rhs: Int -> result: Int"


def _constant_type(_: Sequence[Value], props: Mapping[str, Any]) -> list[Type]:
    value = props["value"]
    if not isinstance(value, IntegerAttr | FloatAttr | DenseAttr):
        raise ValueError("needs a number or a dense constant")
    return [value.type]


def _verify_constant(op: Operation) -> None:
    if getattr(t.scalar_of(op.result.type), "signedness", ""):
        raise op.error("needs a signless integer type")


def cast_check(rule: str, holds: Callable[[Type, Type], bool]) -> Callable[[Operation], None]:
    """A verifier for an elementwise cast; `holds` sees the two element types."""

    def verify(op: Operation) -> None:
        source, result = op.operands[0].type, op.result.type
        if t.shaped_like(source, t.i1) is not t.shaped_like(result, t.i1):
            raise op.error(f"cannot change the shape from {source} to {result}")
        if not holds(*(t.scalar_of(t.element_of(each)) for each in (source, result))):
            raise op.error(f"cannot go from {source} to {result}: {rule}")

    return verify


WIDENS = cast_check("the result must be wider", lambda a, b: t.bit_width(a) < t.bit_width(b))
NARROWS = cast_check("the result must be narrower", lambda a, b: t.bit_width(a) > t.bit_width(b))
KEEPS_SHAPE = cast_check("", lambda a, b: True)
TO_OR_FROM_INDEX = cast_check(
    "exactly one side must be an index", lambda a, b: (a is t.index) != (b is t.index)
)
_KEEPS_WIDTH = cast_check(
    "the widths must be equal",
    lambda a, b: t.index not in (a, b) and t.bit_width(a) == t.bit_width(b),
)


def verify_select(op: Operation) -> None:
    if op.operands[0].type not in (t.i1, t.shaped_like(op.result.type, t.i1)):
        raise op.error(f"cannot choose {op.result.type} by {op.operands[0].type}")


@directive
def _select_types() -> Piece:
    """The result's type, behind the condition's if that is a vector."""

    def read(parser: Parser, draft: Draft) -> None:
        first = parser.type()
        condition, result = (first, parser.type()) if parser.accept(",") else (t.i1, first)
        draft.types = {"condition": [condition], "result": [result]}

    def write(printer: Printer, op: Operation) -> None:
        condition = op.operands[0].type
        printer.write(("" if condition is t.i1 else f"{condition}, ") + str(op.result.type))

    return Piece(read, write)


def _integer(mnemonic: str, kind: str, modifier: str = "", **props: Any) -> None:
    is_signed = not mnemonic.endswith("ui")
    define(
        f"arith.{mnemonic}",
        _INTEGER_BINARY,
        f"$lhs , $rhs {modifier} attrs : type($result)",
        props=props,
        traits="pure elementwise" + " divides" * (kind in folds.DIVISIONS),
        fold=folds.binary(kind, is_signed),
        indexing=integer_patterns.indexing(kind, is_signed),
        patterns=integer_patterns.patterns(kind),
    )


def _float(mnemonics: str, fold: Fold | None = None) -> None:
    define(
        family("arith", mnemonics),
        "lhs: Float, rhs: Float -> result: Float",
        f"$lhs , $rhs {FAST} attrs : type($result)",
        props=FASTMATH,
        traits="pure elementwise",
        fold=fold,
    )


def _resizing(is_signed: bool) -> dict[str, Any]:
    return {
        "fold": folds.resize(is_signed),
        "indexing": integer_patterns.resizing(is_signed),
        "patterns": [integer_patterns.join_resizes],
    }


def _cast(mnemonics: str, signature: str, modifier: str = "", **options: Any) -> None:
    format = f"$in {modifier} attrs : type($in) to type($out)"
    define(family("arith", mnemonics), signature, format, traits="pure elementwise", **options)


define(
    "arith.constant",
    "-> result: any",
    "attrs $value",
    props={"value": ANY},
    traits="pure constant",
    infer=_constant_type,
    verify=_verify_constant,
)

for _kind in ("add", "sub", "mul", "shl"):
    _integer(f"{_kind}i", _kind, _WRAPS, **_OVERFLOW)
for _kind in ("and", "or", "xor"):
    _integer(f"{_kind}i", _kind)
for _sign in ("si", "ui"):
    for _kind in ("div", "shr"):
        _integer(_kind + _sign, _kind, "?exact=isExact", isExact=UNIT)
    for _kind in ("rem", "min", "max", "ceildiv"):
        _integer(_kind + _sign, _kind)
_integer("floordivsi", "floordiv")

define(
    family("arith", "addui_extended subui_extended"),
    "lhs: Int, rhs: Int -> result: Int, overflow: mask(Int)",
    "$lhs , $rhs attrs : type($result) , type($overflow)",
    traits="pure elementwise",
)
define(
    family("arith", "mulsi_extended mului_extended"),
    "lhs: Int, rhs: Int -> low: Int, high: Int",
    "$lhs , $rhs attrs : type($lhs)",
    traits="pure elementwise",
)
for _kind in ("addf", "subf", "mulf", "divf"):
    _float(_kind, float_folds.binary(_kind))
_float("remf maximumf minimumf maxnumf minnumf")
define(
    "arith.negf",
    "operand: Float -> result: Float",
    f"$operand {FAST} attrs : type($result)",
    props=FASTMATH,
    traits="pure elementwise",
    fold=float_folds.negation,
)
define(
    "arith.cmpi",
    "lhs: Int, rhs: Int -> result: mask(Int)",
    "$predicate , $lhs , $rhs attrs : type($lhs)",
    props={"predicate": Enum(folds.PREDICATES, t.i64)},
    traits="pure elementwise",
    fold=folds.comparison("predicate"),
    patterns=[integer_patterns.decide_comparison("predicate")],
)
define(
    "arith.cmpf",
    "lhs: Float, rhs: Float -> result: mask(Float)",
    f"$predicate , $lhs , $rhs {FAST} attrs : type($lhs)",
    props={"predicate": Enum(FLOAT_PREDICATES, t.i64), **FASTMATH},
    traits="pure elementwise",
    fold=float_folds.comparison,
    patterns=[float_folds.narrow_comparison],
)
define(
    "arith.select",
    "condition: bool, true_value: Any, false_value: Any -> result: Any",
    "operands attrs : select_types()",
    traits="pure elementwise",
    verify=verify_select,
    fold=folds.select,
    effects=Effects(views="true_value false_value"),
    patterns=[integer_patterns.select_as_condition],
)

_RESIZE = "in: fixed -> out: fixed"
_cast("extsi", _RESIZE, verify=WIDENS, **_resizing(True))
_cast("extui", _RESIZE, verify=WIDENS, **_resizing(False))
_cast("trunci", _RESIZE, _WRAPS, props=_OVERFLOW, verify=NARROWS, **_resizing(True))
_cast("index_cast", "in: int -> out: int", verify=TO_OR_FROM_INDEX, **_resizing(True))
_cast("index_castui", "in: int -> out: int", verify=TO_OR_FROM_INDEX, **_resizing(False))
_cast("sitofp uitofp", "in: fixed -> out: float", verify=KEEPS_SHAPE, fold=float_folds.from_integer)
_cast("fptosi fptoui", "in: float -> out: fixed", verify=KEEPS_SHAPE)
_cast("bitcast", "in: numeric -> out: numeric", verify=_KEEPS_WIDTH, fold=float_folds.bitcast)
_cast(
    "extf",
    "in: float -> out: float",
    FAST,
    props=_CAST_FASTMATH,
    verify=WIDENS,
    fold=float_folds.resize,
)
_cast(
    "truncf",
    "in: float -> out: float",
    f"[[ $roundingmode ]] {FAST}",
    props={"roundingmode": _ROUNDING, **_CAST_FASTMATH},
    verify=NARROWS,
    fold=float_folds.resize,
)
