"""The target, the special registers, and the ops within a warp."""

from __future__ import annotations

import re

from mlirun.dialects.gpu.attributes import define_target
from mlirun.dialects.llvm.types import StructType
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation
from mlirun.ir.verifier import expect_types
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.declare import define, family
from mlirun.syntax.properties import BOOL, I32, STRING, UNIT, Enum, Property

TARGET = "nvvm.target"
REGISTER = "nvvm.read.ptx.sreg"

_PER_AXIS = "tid ntid ctaid nctaid clusterid nclusterid cluster.ctaid cluster.nctaid"


class Range(Property):
    """`<i32, 0, 32>`: the bounds of a register, the upper one excluded."""

    def decode(self, attribute: Attribute) -> tuple[int, int] | None:
        body = attribute.body if isinstance(attribute, a.DialectAttr) else None
        match = re.fullmatch(r"\s*i32\s*,\s*(-?\d{1,10})\s*,\s*(-?\d{1,10})\s*", body or "")
        return (int(match[1]), int(match[2])) if match else None

    def encode(self, value: tuple[int, int]) -> Attribute:
        return a.DialectAttr("llvm.constant_range", self.text(value)[1:-1])

    def parse(self, parser: AttributeParser) -> tuple[int, int]:
        parser.expect("<", "i32", ",")
        lower = parser.int64()
        parser.expect(",")
        upper = parser.int64()
        parser.expect(">")
        return lower, upper

    def text(self, value: tuple[int, int]) -> str:
        return f"<i32, {value[0]}, {value[1]}>"


def _verify_shuffle(op: Operation) -> None:
    type = op.operand("value").type
    if type not in (t.i32, t.f32):
        raise op.error(f"moves i32 or f32, not {type}")
    result = StructType((type, t.i1)) if op["return_value_and_is_valid"] else type
    expect_types(op, "a result of type", [op.result.type], [result])


def _verify_register_count(op: Operation) -> None:
    if op["regCount"] not in range(24, 257, 8):
        raise op.error("needs a multiple of 8 from 24 to 256")


define_target(
    TARGET,
    {
        "O": a.IntegerAttr,
        **dict.fromkeys(("triple", "chip", "features"), a.StringAttr),
        "flags": a.DictAttr,
        "link": a.ArrayAttr,
        "verifyTarget": a.IntegerAttr,
    },
)
define(
    [f"{register}.{axis}" for register in family(REGISTER, _PER_AXIS) for axis in "xyz"]
    + family(REGISTER, "laneid warpsize nwarpid nsmid gridid cluster.ctarank cluster.nctarank"),
    "-> result: i32",
    "[[ range $range ]] attrs : type($result)",
    props={"range": Range("a range of i32").optional()},
    traits="pure per_thread",
)
define(
    family(REGISTER, "warpid smid"),  # These change when a thread is moved.
    "-> result: i32",
    "[[ range $range ]] attrs : type($result)",
    props={"range": Range("a range of i32").optional()},
)
define(
    family(REGISTER, "lanemask.eq lanemask.le lanemask.lt lanemask.ge lanemask.gt clock")
    + family(REGISTER, "dynamic.smem.size total.smem.size"),
    "-> result: i32",
    "attrs : type($result)",
)
define(family(REGISTER, "clock64 globaltimer"), "-> result: i64", "attrs : type($result)")
define(family("nvvm", "barrier0 exit"), "", "attrs")
define("nvvm.bar.warp.sync", "mask: i32", "$mask attrs : type($mask)")
define("nvvm.nanosleep", "duration: i32", "attrs $duration")
define("nvvm.rcp.approx.ftz.f", "in: f32 -> out: f32", "$in attrs : type($out)", traits="pure")
define(
    "nvvm.shfl.sync",
    "mask: i32, value: any, offset: i32, clamp: i32 -> result: any",
    "$kind operands attrs : type($value) -> type($result)",
    props={"kind": Enum("bfly up down idx", "nvvm shfl_kind"), "return_value_and_is_valid": UNIT},
    verify=_verify_shuffle,
)
define(
    "nvvm.vote.sync",
    "mask: i32, predicate: i1 -> result: fixed",
    "$kind operands attrs -> type($result)",
    props={"kind": Enum("any all ballot uni", "nvvm vote_sync_kind")},
)
define(
    "nvvm.redux.sync",
    "value: i32, mask: i32 -> result: i32",
    "$kind operands attrs : type($value) -> type($result)",
    props={
        "kind": Enum("add and max min or umax umin xor", "nvvm redux_kind"),
        **dict.fromkeys(("abs", "nan"), BOOL.optional()),
    },
)
define("nvvm.elect.sync", "mask?: i32 -> result: i1", "[[ $mask ]] attrs -> type($result)")
define(
    "nvvm.setmaxregister",
    "",
    "$action $regCount attrs",
    props={"action": Enum("decrease increase", "nvvm action"), "regCount": I32},
    verify=_verify_register_count,
)
define(
    "nvvm.inline_ptx",
    "read*: any, updated*: any, predicate?: i1 -> written*: any",
    "$ptxCode [[ ro ( $read : type($read) ) ]] [[ rw ( $updated : type($updated) ) ]]"
    " [[ , predicate = $predicate ]] attrs [[ -> type($written) ]]",
    props={"ptxCode": STRING},
)
