"""The rocdl dialect."""

from __future__ import annotations

from typing import Any

from mlirun.dialects.amdgpu import ALLOWED
from mlirun.dialects.gpu.attributes import define_target
from mlirun.dialects.nvvm.basic import Range
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.attributes import DialectAttr
from mlirun.ir.base import Attribute
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.declare import define, family
from mlirun.syntax.properties import I32, Integer

TARGET = "rocdl.target"
# On a gpu.module whose code is right only for subgroups of this many lanes.
LANES = "mlirun.lanes"

_I16 = Integer(t.i16)
_QUERIES = family("rocdl", "workitem.id workgroup.id workgroup.dim grid.dim")
_TYPED = "operands attrs : ( type(operands) ) -> type($result)"

define_target(
    TARGET,
    {
        "O": a.IntegerAttr,
        **dict.fromkeys(("triple", "chip", "features", "abi"), a.StringAttr),
        "flags": a.DictAttr,
        "link": a.ArrayAttr,
    },
)
define(
    [f"{query}.{axis}" for query in _QUERIES for axis in "xyz"] + ["rocdl.wavefrontsize"],
    "-> result: fixed",
    "[[ range $range ]] attrs : type($result)",
    props={"range": Range("a range of i32").optional()},
    traits="pure per_thread",
)
define(
    family("rocdl", "mbcnt.lo mbcnt.hi"),
    "a: i32, b: i32 -> result: i32",
    _TYPED,
    traits="pure per_thread",
)
define(family("rocdl", "ds_bpermute ds_swizzle"), "a: i32, b: i32 -> result: i32", _TYPED)
define("rocdl.readlane", "value: Numeric, lane: i32 -> result: Numeric", _TYPED)
define("rocdl.readfirstlane", "value: Numeric -> result: Numeric", "$value attrs : type($result)")
define("rocdl.ballot", "predicate: i1 -> result: fixed", "$predicate attrs : type($result)")
define(family("rocdl", "barrier s.barrier"), "", "attrs")


class _Mask(Integer):
    """A number, or in later releases the names of its bits."""

    def decode(self, attribute: Attribute) -> Any:
        return (
            ALLOWED.decode(attribute)
            if isinstance(attribute, DialectAttr)
            else super().decode(attribute)
        )

    def parse(self, parser: AttributeParser) -> int:
        return super().parse(parser) if parser.at_number else ALLOWED.parse(parser)


_MASK = _Mask(t.i32)
# Ops without operands, whose properties are their intrinsic's arguments.
IMMEDIATES: dict[str, tuple[str, dict[str, Integer]]] = {
    "rocdl.s.barrier.signal": ("id = $id attrs", {"id": I32}),
    "rocdl.s.barrier.wait": ("id = $id attrs", {"id": _I16}),
    "rocdl.s.nop": ("attrs $count", {"count": _I16}),
    "rocdl.s.setprio": ("$priority attrs", {"priority": _I16}),
    "rocdl.s.sleep": ("attrs $count", {"count": I32}),
    "rocdl.s.wait.dscnt": ("$count attrs", {"count": _I16}),
    "rocdl.s.waitcnt": ("attrs $bitfield", {"bitfield": I32}),
    "rocdl.sched.barrier": ("$mask attrs", {"mask": _MASK}),
    "rocdl.sched.group.barrier": (
        "$mask , $size , $groupId attrs",
        {"mask": _MASK, "size": I32, "groupId": I32},
    ),
}
for _name, (_format, _properties) in IMMEDIATES.items():
    define(_name, "", _format, props=_properties)
