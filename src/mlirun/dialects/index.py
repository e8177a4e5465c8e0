"""The index dialect."""

from __future__ import annotations

from mlirun.dialects import integer_folds as folds
from mlirun.dialects import integer_patterns
from mlirun.dialects.arith import TO_OR_FROM_INDEX
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.types import i1, index
from mlirun.syntax.declare import define
from mlirun.syntax.properties import BOOL, INDEX, Enum

SIGN_AGNOSTIC = ("add", "sub", "mul", "shl", "and", "or", "xor")
SIGNED_OR_NOT = ("divs", "divu", "rems", "remu", "shrs", "shru", "mins", "minu", "maxs", "maxu")
ROUNDING_DIVISIONS = ("ceildivs", "ceildivu", "floordivs")

for _name in SIGN_AGNOSTIC + SIGNED_OR_NOT + ROUNDING_DIVISIONS:
    _kind, _is_signed = _name if _name in SIGN_AGNOSTIC else _name[:-1], _name[-1] != "u"
    define(
        f"index.{_name}",
        "lhs: index, rhs: index -> result: index",
        "$lhs , $rhs attrs",
        traits="pure" + " divides" * (_kind in folds.DIVISIONS),
        fold=folds.binary(_kind, _is_signed),
        indexing=integer_patterns.indexing(_kind, _is_signed),
        patterns=integer_patterns.patterns(_kind),
    )
for _name in ("casts", "castu"):
    define(
        f"index.{_name}",
        "in: counter -> out: counter",
        "$in attrs : type($in) to type($out)",
        traits="pure",
        verify=TO_OR_FROM_INDEX,
        fold=folds.resize(_name == "casts"),
    )
define(
    "index.cmp",
    "lhs: index, rhs: index -> result: i1",
    "$pred ~ ( $lhs , $rhs ) attrs",
    props={"pred": Enum(folds.PREDICATES, "index cmp_predicate")},
    traits="pure",
    fold=folds.comparison("pred"),
    patterns=[integer_patterns.decide_comparison("pred")],
)
define(
    "index.constant",
    "-> result: index",
    "attrs $value",
    props={"value": INDEX},
    traits="pure",
    fold=lambda op, _: IntegerAttr(op["value"], index),
)
define(
    "index.bool.constant",
    "-> result: i1",
    "attrs $value",
    props={"value": BOOL},
    traits="pure",
    fold=lambda op, _: IntegerAttr(int(op["value"]), i1),
)
define("index.sizeof", "-> result: index", "attrs", traits="pure")
