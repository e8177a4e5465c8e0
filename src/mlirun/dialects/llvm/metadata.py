"""What LLVM IR says beside its code. It is read and printed, but not compiled."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.attributes import DialectAttr
from mlirun.ir.base import Attribute
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW, Effects
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.declare import define, family
from mlirun.syntax.properties import ANY, SYMBOL_NAME, Enum, ListOf, Property

DEBUG_OPS = family("llvm.intr.dbg", "declare value label")
MODULE_METADATA = family("llvm", "comdat module_flags")


class _Expression(Property):
    def is_next(self, parser: AttributeParser) -> bool:
        return parser.token == "<" or parser.at("#")

    def parse(self, parser: AttributeParser) -> Attribute:
        return (
            DialectAttr("llvm.di_expression", parser.verbatim())
            if parser.token == "<"
            else parser.attribute()
        )


define(
    DEBUG_OPS[:2],
    "value: any",
    "$varInfo [[ $locationExpr ]] = $value : type($value) attrs",
    props={
        "varInfo": ANY,
        "locationExpr": _Expression("an expression").optional(
            DialectAttr("llvm.di_expression", "")
        ),
    },
    effects=Effects(inspects="value"),
)
define("llvm.intr.dbg.label", "", "$label attrs", props={"label": ANY}, effects=NO_EFFECTS)
define(
    "llvm.module_flags",
    "",
    "$flags attrs",
    props={"flags": ListOf(ANY)},
    parents="builtin.module gpu.module",
    effects=NO_EFFECTS,
)
define(
    "llvm.comdat",
    "",
    "$sym_name $body attrs",
    props={"sym_name": SYMBOL_NAME},
    traits="isolated single_block no_terminator symbol_table",
    regions="body",
    parents="builtin.module gpu.module",
    effects=NO_EFFECTS,
    flow=NO_FLOW,
)
define(
    "llvm.comdat_selector",
    "",
    "$sym_name $comdat attrs",
    props={
        "sym_name": SYMBOL_NAME,
        "comdat": Enum("any exactmatch largest nodeduplicate samesize", t.i64),
    },
    parents="llvm.comdat",
    effects=NO_EFFECTS,
)
