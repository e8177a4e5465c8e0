"""Making affine loops count from zero in steps of one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mlirun.builders.blocks import move_body
from mlirun.dialects.affine.control import bound_inputs, by_dimension
from mlirun.dialects.affine.patterns import affine_trip_count
from mlirun.ir.affine import Expr, combine
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.schedule.affine.loops import Inputs


@dataclass(frozen=True)
class NormalizeLoops(Pass):
    """Have each affine loop with a single lower bound count from 0 in steps of 1."""

    name = "affine-loop-normalize"

    promote_single_iter: bool = False

    def run(self, op: Operation, context: Context) -> None:
        for loop in op.find("affine.parallel"):
            _normalize_parallel(loop)
        for loop in op.find("affine.for"):
            inputs, b = Inputs(), Builder.before(loop)
            [lower, *others], upper = inputs.bounds(loop, "lower"), inputs.bounds(loop, "upper")
            if others:
                continue
            if self.promote_single_iter and affine_trip_count(loop) == 1:
                start = inputs.value(b, [lower])
                loop.replace_with(move_body(b, loop.body, [start, *loop.group("inits")]))
            else:
                trips = _count(inputs, loop, loop.body.args[0], lower, upper, loop["step"])
                inputs.set_range(loop, [0], trips, 1)


def _count(
    inputs: Inputs, loop: Operation, counter: Value, lower: Expr, upper: Sequence[Expr], step: int
) -> Sequence[Expr]:
    """Have the body compute its former counter from the number of the trip. Gives their bounds."""
    if (lower, step) == (0, 1):
        return upper
    place = combine("+", combine("*", inputs.dim(counter), step), lower)
    former = inputs.value(Builder.at_start(loop.body, loop.loc), [place])
    counter.replace_uses(former, lambda user: user is not former.op)
    spans = (combine("+", each, combine("*", lower, -1)) for each in upper)
    return [combine("ceildiv", span, step) for span in spans]


def _normalize_parallel(loop: Operation) -> None:
    inputs = Inputs()
    lower, upper = (
        by_dimension(loop, end, inputs.results(loop[f"{end}BoundsMap"], bound_inputs(loop, end)))
        for end in ("lower", "upper")
    )
    if any(each[1:] for each in lower):
        return
    rows = zip(loop.body.args, (each[0] for each in lower), upper, loop["steps"], strict=True)
    trips = [expr for row in rows for expr in _count(inputs, loop, *row)]
    loop.props["upperBoundsMap"], values = inputs.map(trips)
    loop.props.update(lowerBoundsMap=inputs.map([0] * len(lower))[0], steps=(1,) * len(lower))
    loop.set_group("inputs", values)
