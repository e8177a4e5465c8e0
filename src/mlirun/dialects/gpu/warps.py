"""Vector code that one lane runs for its whole subgroup."""

from __future__ import annotations

from math import prod

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import NO_FLOW, Effects
from mlirun.syntax.declare import define
from mlirun.syntax.properties import I64


def _is_share(part: Type, whole: Type, lanes: int) -> bool:
    if part is whole or not (isinstance(part, t.VectorType) and isinstance(whole, t.VectorType)):
        return part is whole
    pairs = list(zip(whole.shape, part.shape, strict=False))
    return (
        (part.element, len(part.shape)) == (whole.element, len(whole.shape))
        and not any(total % size for total, size in pairs)
        and prod(total // size for total, size in pairs) == lanes
    )


def _verify(op: Operation) -> None:
    for parts, wholes in (
        (op.group("args"), op.body.args),
        (op.results, op.body.terminator.operands),
    ):
        if len(parts) != len(wholes):
            raise op.error("needs as many values inside its region as outside")
        for part, whole in zip(types_of(parts), types_of(wholes), strict=True):
            if not _is_share(part, whole, op["warp_size"]):
                raise op.error(f"cannot share {whole} among {op['warp_size']} lanes as {part}")


define(
    "gpu.warp_execute_on_lane_0",
    "lane: index, args*: any -> results*: numeric",
    "~ ( $lane ) ~ [ $warp_size ] [[ args ~ ( $args : type($args) ) ]] arrow_results() $body attrs",
    props={"warp_size": I64},
    traits="single_block",
    regions="body",
    ends_with="gpu.yield",
    implicit_terminator=True,
    verify=_verify,
    effects=Effects(meets="subgroup", regions=True),
    flow=NO_FLOW,
)
