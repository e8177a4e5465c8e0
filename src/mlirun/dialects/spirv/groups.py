"""Barriers, and the ops that a workgroup or subgroup runs together."""

from __future__ import annotations

from mlirun.dialects.spirv.enums import SCOPE, SEMANTICS, Enumerant
from mlirun.syntax.declare import define, family


def _group(prefix: str, mnemonics: str, signature: str, format: str) -> None:
    props = {"execution_scope": SCOPE}
    if "$group_operation" in format:
        props["group_operation"] = Enumerant("GroupOperation")
    names = [f"spirv.{prefix}{mnemonic}" for mnemonic in mnemonics.split()]
    define(names, signature, f"$execution_scope {format}", props=props)


def _subgroup(mnemonics: str, signature: str, format: str) -> None:
    _group("GroupNonUniform", mnemonics, signature, format)


define(
    "spirv.ControlBarrier",
    "",
    "$execution_scope , $memory_scope , $memory_semantics attrs",
    props={"execution_scope": SCOPE, "memory_scope": SCOPE, "memory_semantics": SEMANTICS},
)
define(
    "spirv.MemoryBarrier",
    "",
    "$memory_scope , $memory_semantics attrs",
    props={"memory_scope": SCOPE, "memory_semantics": SEMANTICS},
)
define(
    family("spirv", "KHR.SubgroupBallot"),
    "predicate: i1 -> result: whole",
    "$predicate attrs : type($result)",
)

_FROM_LANE = "value: Numeric, lane: whole -> result: Numeric"
_FROM_LANE_FORMAT = "operands attrs : type($value) , type($lane)"
_group("Group", "Broadcast", _FROM_LANE, _FROM_LANE_FORMAT)
_group(
    "",
    "GroupFAdd GroupFMax GroupFMin GroupIAdd GroupSMax GroupSMin GroupUMax GroupUMin"
    " KHR.GroupFMul KHR.GroupIMul",
    "value: Numeric -> result: Numeric",
    "$group_operation $value attrs : type($value)",
)
_subgroup(
    "Broadcast Shuffle ShuffleDown ShuffleUp ShuffleXor QuadSwap", _FROM_LANE, _FROM_LANE_FORMAT
)
_subgroup("Elect", "-> result: i1", "attrs : type($result)")
_subgroup("All Any Ballot", "predicate: i1 -> result: numeric", "$predicate attrs : type($result)")
_subgroup(
    "AllEqual BallotFindLSB BallotFindMSB",
    "value: numeric -> result: numeric",
    "$value attrs : type($value) , type($result)",
)
_subgroup(
    "BallotBitCount",
    "value: whole -> result: whole",
    "$group_operation $value attrs : type($value) -> type($result)",
)
_subgroup(
    "BitwiseAnd BitwiseOr BitwiseXor FAdd FMax FMin FMul IAdd IMul LogicalAnd LogicalOr LogicalXor"
    " SMax SMin UMax UMin",
    "value: Numeric, cluster?: whole -> result: Numeric",
    "$group_operation $value [[ cluster_size ~ ( $cluster ) ]] attrs"
    " : type($value) [[ , type($cluster) ]] -> type($result)",
)
_subgroup(
    "RotateKHR",
    "value: Numeric, delta: whole, cluster?: whole -> result: Numeric",
    "$value , $delta [[ , cluster_size ~ ( $cluster ) ]] attrs"
    " : type($value) , type($delta) [[ , type($cluster) ]] -> type($result)",
)
