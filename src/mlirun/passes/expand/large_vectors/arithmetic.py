"""Loops for the ops that compute. Each combines in the same order as its written-out form."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlirun.builders import emit
from mlirun.builders.combiners import combine, exact_neutral
from mlirun.dialects.vector.arithmetic import contraction_extents
from mlirun.dialects.vector.shapes import shape_of, without
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.expand.large_vectors.buffers import Buffers

PATTERNS = Patterns()


@PATTERNS("vector.fma")
def elementwise(rw: Buffers, op: Operation) -> list[Value]:
    name, types = op.name.replace("vector", "math"), [result.type for result in op.results]
    spares = (rw.spare(value) for value in op.operands if value.type is types[0])
    buffers = [next(filter(None, spares), None) or rw.new(types[0]), *map(rw.new, types[1:])]

    def compute(at: list[Value]) -> None:
        operands = [rw.lane(value, at[0]) for value in op.operands]
        scalar = rw.op(name, *operands, to=list(map(t.scalar_of, types)), **op.props)
        for buffer, result in zip(buffers, scalar.results, strict=True):
            rw.write(buffer, at[0], result)

    rw.each([t.as_vector(types[0]).count], compute)
    return list(map(rw.value_in, buffers, types))


def _accumulate(
    rw: Buffers,
    op: Operation,
    extents: Sequence[int],
    kept: Sequence[int],
    term: Callable[[list[Value]], Value],
) -> Value:
    """Combine the term at each point of `extents` into `acc`, whose dimensions are `kept`."""
    loops, start = [*kept, *without(range(len(extents)), kept)], op.optional("acc")

    def element(at: list[Value]) -> Value:
        def step(inner: list[Value], total: Value) -> Value:
            point = [[*at, *inner][loops.index(loop)] for loop in range(len(extents))]
            following = combine(rw, op["kind"], total, term(point))
            if following.op and op.props.get("fastmath") and t.is_float_like(total.type):
                following.op.props["fastmath"] = op["fastmath"]
            mask = rw.masks.get(op)
            return emit.select(rw, rw.element(mask, point), following, total) if mask else following

        first = rw.element(start, at) if start else exact_neutral(rw, op["kind"], op.result.type)
        return rw.fold(without(extents, kept), first, step)

    return rw.made(op.result.type, element)


@PATTERNS("vector.reduction", "vector.multi_reduction")
def _reduction(rw: Buffers, op: Operation) -> Value:
    source, shape = op.operands[0], shape_of(op.operands[0].type)
    kept = without(range(len(shape)), op.props.get("reduction_dims", [0]))
    return _accumulate(rw, op, shape, kept, lambda point: rw.element(source, point))


@PATTERNS("vector.contract")
def _contract(rw: Buffers, op: Operation) -> Value:
    *inputs, kept = ([expr.position for expr in map.results] for map in op["indexing_maps"])

    def term(point: list[Value]) -> Value:
        lhs, rhs = (
            emit.widen(
                rw, rw.element(factor, [point[x] for x in loops]), t.scalar_of(op.result.type)
            )
            for factor, loops in zip(op.operands, inputs, strict=False)
        )
        return combine(rw, "mul", lhs, rhs)

    return _accumulate(rw, op, contraction_extents(op), kept, term)


@PATTERNS("vector.outerproduct")
def _outer_product(rw: Buffers, op: Operation) -> Value:
    def element(at: list[Value]) -> Value:
        lhs, rhs = rw.element(op.operands[0], at[:1]), rw.element(op.operands[1], at[1:])
        if not op.group("acc"):
            return combine(rw, "mul", lhs, rhs)
        total, mask = rw.element(op.operand("acc"), at), rw.masks.get(op)
        if op["kind"] == "add" and t.is_float_like(total.type):
            result = rw("math.fma", lhs, rhs, total)
        else:
            result = combine(rw, op["kind"], combine(rw, "mul", lhs, rhs), total)
        return emit.select(rw, rw.element(mask, at), result, total) if mask else result

    return rw.made(op.result.type, element)


@PATTERNS("vector.scan")
def _scan(rw: Buffers, op: Operation) -> list[Value]:
    (source, initial), dim = op.operands, op["reduction_dim"]
    shape, buffer = shape_of(source.type), rw.new(source.type)

    def line(at: list[Value]) -> Value:
        def place(step: emit.Size) -> list[emit.Size]:
            return [*at[:dim], step, *at[dim:]]

        def extend(steps: list[Value], total: Value) -> Value:
            term = rw.element(source, place(emit.add(rw, steps[0], int(op["inclusive"]))))
            total = combine(rw, op["kind"], total, term)
            rw.write(buffer, rw.number(place(emit.add(rw, steps[0], 1)), shape), total)
            return total

        first = rw.element(source, place(0)) if op["inclusive"] else rw.element(initial, at)
        rw.write(buffer, rw.number(place(0), shape), first)
        return rw.fold([shape[dim] - 1], first, extend)

    last = rw.made(initial.type, line)
    return [rw.value_in(buffer, source.type), last]
