"""Products and reductions, as elementwise steps on shuffled operands."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from mlirun.builders import emit
from mlirun.builders.combiners import combine, exact_neutral
from mlirun.dialects.vector.arithmetic import contraction_extents
from mlirun.dialects.vector.shapes import shape_of, without
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.expand.vectors.lanes import Lanes, Position, count_of, lane_of, positions

PATTERNS = Patterns()

# Given the points of an iteration space, it gives the vector of their terms.
_Terms = Callable[[Sequence[Position]], Value]


@PATTERNS("vector.mask")
def _mask(rw: Lanes, op: Operation) -> list[Value]:
    mask, others = op.operands[0], op.optional("passthru")
    *inner, exit = op.body.ops()
    for each in inner:
        rw.masks[rw.insert(each)] = mask
    return [emit.select(rw, mask, exit.operands[0], others)] if others else exit.operands


def _reduce_all(rw: Lanes, op: Operation, terms: Value, total: Value | None) -> Value:
    if mask := rw.masks.get(op):
        terms = emit.select(rw, rw.flat(mask), terms, exact_neutral(rw, op["kind"], terms.type))
    flags = op.props.get("fastmath", frozenset())
    return rw("vector.reduction", terms, total, kind=op["kind"], fastmath=flags)


def _accumulate(
    rw: Lanes, op: Operation, extents: Sequence[int], kept: Sequence[int], terms: _Terms
) -> Value:
    """Combine the terms into `acc`, whose dimensions are the loops `kept`."""
    total, mask = op.operand("acc"), rw.masks.get(op)
    if not isinstance(total.type, t.VectorType):
        return _reduce_all(rw, op, terms(list(positions(extents))), total)
    loops = [*kept, *without(range(len(extents)), kept)]
    places = [loops.index(loop) for loop in range(len(extents))]
    total = rw.flat(total)
    for step in positions(without(extents, kept)):
        joined = (at + step for at in positions([extents[loop] for loop in kept]))
        points = [tuple(point[place] for place in places) for point in joined]
        following = combine(rw, op["kind"], total, terms(points))
        if mask:
            following = emit.select(rw, _at(rw, mask, points), following, total)
        total = following
    return rw.shaped(total, op.result.type)


def _at(rw: Lanes, vector: Value, points: Collection[Sequence[int]]) -> Value:
    return rw.pick((lane_of(point, shape_of(vector.type)) for point in points), vector)


@PATTERNS("vector.reduction")
def _reduction(rw: Lanes, op: Operation) -> Value:
    return _reduce_all(rw, op, rw.flat(op.operands[0]), op.optional("acc"))


@PATTERNS("vector.multi_reduction")
def _multi_reduction(rw: Lanes, op: Operation) -> Value:
    source = op.operands[0]
    shape = shape_of(source.type)
    kept = without(range(len(shape)), op["reduction_dims"])
    return _accumulate(rw, op, shape, kept, lambda points: _at(rw, source, points))


@PATTERNS("vector.contract")
def _contract(rw: Lanes, op: Operation) -> Value:
    *inputs, kept = ([expr.position for expr in map.results] for map in op["indexing_maps"])
    factors = [emit.widen(rw, value, t.scalar_of(op.result.type)) for value in op.operands[:2]]

    def terms(points: Sequence[Position]) -> Value:
        lhs, rhs = (
            _at(rw, factor, [[point[loop] for loop in loops] for point in points])
            for factor, loops in zip(factors, inputs, strict=True)
        )
        return combine(rw, "mul", lhs, rhs)

    return _accumulate(rw, op, contraction_extents(op), kept, terms)


@PATTERNS("vector.outerproduct")
def _outer_product(rw: Lanes, op: Operation) -> Value:
    lanes, columns = range(count_of(op.result)), count_of(op.operands[1])
    lhs = rw.pick((lane // columns for lane in lanes), op.operands[0])
    rhs = rw.pick((lane % columns for lane in lanes), op.operands[1])
    if not op.group("acc"):
        return rw.shaped(combine(rw, "mul", lhs, rhs), op.result.type)
    total = rw.flat(op.operand("acc"))
    if op["kind"] == "add" and t.is_float_like(total.type):  # Upstream promises this one fused.
        result = rw("math.fma", lhs, rhs, total)
    else:
        result = combine(rw, op["kind"], combine(rw, "mul", lhs, rhs), total)
    if mask := rw.masks.get(op):
        result = emit.select(rw, rw.flat(mask), result, total)
    return rw.shaped(result, op.result.type)


@PATTERNS("vector.scan")
def _scan(rw: Lanes, op: Operation) -> list[Value]:
    source, initial = op.operands
    shape, dim = shape_of(source.type), op["reduction_dim"]
    rest = without(shape, [dim])

    def layer(step: int) -> Value:
        return _at(rw, source, [(*at[:dim], step, *at[dim:]) for at in positions(rest)])

    totals = [layer(0) if op["inclusive"] else rw.flat(initial)]
    for step in range(1, shape[dim]):
        totals.append(combine(rw, op["kind"], totals[-1], layer(step - (not op["inclusive"]))))
    lanes = (
        lane_of((at[dim], *without(at, [dim])), (shape[dim], *rest)) for at in positions(shape)
    )
    whole = rw.pick(lanes, rw.join(totals))
    return [rw.shaped(whole, source.type), rw.shaped(totals[-1], initial.type)]
