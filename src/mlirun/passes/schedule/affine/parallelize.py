"""Turning the affine loops whose iterations are independent into `affine.parallel`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mlirun.analysis.dependences import Dependences
from mlirun.builders.combiners import ATOMIC_KINDS, combine
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Region, types_of
from mlirun.passes.manager.base import Context, Pass


@dataclass(frozen=True)
class Parallelize(Pass):
    """Write each affine.for whose iterations are independent as affine.parallel."""

    name = "affine-parallelize"

    max_nested: int = 2**32 - 1
    parallel_reductions: bool = False

    def run(self, op: Operation, context: Context) -> None:
        dependences = Dependences(op, context.aliases)
        chosen = [
            loop
            for loop in op.find("affine.for")
            if (not loop.results or (self.parallel_reductions and all(_combiners(loop))))
            and dependences.is_parallel(loop)
        ]
        for loop in chosen:
            if sum(each.name == "affine.parallel" for each in loop.ancestors()) < self.max_nested:
                _replace(loop)


def _combiners(loop: Operation) -> list[Operation | None]:
    """For each carried value, the op that adds a term to it, if nothing else looks at either."""
    exit, found = loop.body.terminator, list[Operation | None]()
    for carried, yielded in zip(loop.body.args[1:], exit.operands, strict=True):
        op = yielded.made_by(*ATOMIC_KINDS)
        is_alone = op and list(carried.users) == [op] and list(yielded.users) == [exit]
        is_once = op and op.operands.count(carried) == exit.operands.count(yielded) == 1
        found.append(op if is_alone and is_once and t.is_number(yielded.type) else None)
    return found


def _replace(loop: Operation) -> None:
    body, kinds = loop.body, []
    for combiner in filter(None, _combiners(loop)):
        carried = body.args.pop(1)
        kinds.append(ATOMIC_KINDS[combiner.name])
        combiner.replace_with([value for value in combiner.operands if value is not carried])
    props: dict[str, Any] = {"steps": (loop["step"],), "reductions": tuple(kinds)}
    for end in ("lower", "upper"):
        map = props[f"{end}BoundsMap"] = loop[f"{end}BoundMap"]
        props[f"{end}BoundsGroups"] = DenseAttr.of(t.TensorType((1,), t.i32), [len(map.results)])
    b, regions = Builder.before(loop), [Region(loop.regions[0].take_blocks())]
    inputs = loop.group("lower") + loop.group("upper")
    totals = b.op("affine.parallel", inputs, to=types_of(loop.results), regions=regions, **props)
    rows = zip(kinds, loop.group("inits"), totals.results, strict=True)
    loop.replace_with([combine(b, *row) for row in rows])
