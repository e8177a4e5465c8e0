"""Ops that rearrange elements, as shuffles."""

from __future__ import annotations

from math import prod

from mlirun.builders import emit
from mlirun.dialects.vector.shapes import shape_of
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.expand.vectors.lanes import Lanes, Position, count_of, lane_of, positions
from mlirun.syntax.directives import mixed

PATTERNS = Patterns()


@PATTERNS("vector.broadcast")
def _broadcast(rw: Lanes, op: Operation) -> Value:
    source, type = op.operands[0], t.as_vector(op.result.type)
    shape = shape_of(source.type)

    def origin(at: Position) -> list[int]:
        return [x % size for x, size in zip(at[len(at) - len(shape) :], shape, strict=True)]

    if not isinstance(source.type, t.VectorType):
        return rw.shaped(rw.splat(source, type.count), type)
    return rw.shaped(rw.arrange(source, type.shape, origin), type)


@PATTERNS("vector.transpose")
def _transpose(rw: Lanes, op: Operation) -> Value:
    order, type = op["permutation"], t.as_vector(op.result.type)
    inverse = [order.index(dim) for dim in range(len(order))]
    moved = rw.arrange(op.operands[0], type.shape, lambda at: [at[dim] for dim in inverse])
    return rw.shaped(moved, type)


def _row(rw: Lanes, op: Operation, whole: Value) -> Value | int:
    """The number of the row that an op's position names. Any row will do for poison."""
    position = mixed(op, "dynamic_position", "static_position")
    indices = [0 if at == -1 else at for at in position]
    return emit.row_major(rw, indices, shape_of(whole.type)[: len(indices)])


@PATTERNS("vector.extract")
def _extract(rw: Lanes, op: Operation) -> Value:
    source, length = op.operands[0], count_of(op.result)
    row = _row(rw, op, source)
    if not isinstance(op.result.type, t.VectorType):
        return rw.lane(source, row)
    chosen = rw.part(source, row * length if isinstance(row, int) else 0, length)
    for other in range(1, count_of(source) // length) if isinstance(row, Value) else ():
        is_named = emit.compare(rw, "eq", row, other)
        chosen = emit.select(rw, is_named, rw.part(source, other * length, length), chosen)
    return rw.shaped(chosen, op.result.type)


@PATTERNS("vector.insert")
def _insert(rw: Lanes, op: Operation) -> Value:
    value, dest = op.operands[:2]
    row, length, total = _row(rw, op, dest), count_of(value), count_of(dest)
    if not isinstance(value.type, t.VectorType):
        dynamic, static = ([row], None) if isinstance(row, Value) else ([], row)
        changed = rw("vector.insert", value, rw.flat(dest), dynamic, static_position=(static,))
        return rw.shaped(changed, dest.type)
    if isinstance(row, int):
        return rw.overwrite(dest, range(row * length, (row + 1) * length), value)
    rows = rw.numbers(lane // length for lane in range(total))
    is_named = emit.compare(rw, "eq", rows, rw.splat(row, total))
    repeated = rw.pick((lane % length for lane in range(total)), value)
    return rw.shaped(emit.select(rw, is_named, repeated, rw.flat(dest)), dest.type)


def _slice(op: Operation, part: Value, whole: Value) -> list[int]:
    """The lanes of `whole` that a strided slice covers."""
    shape, sizes = shape_of(whole.type), shape_of(part.type)
    starts = op["offsets"] + (0,) * (len(shape) - len(op["offsets"]))
    first = lane_of(starts, shape)
    return [
        first + lane_of(at, shape) for at in positions((1,) * (len(shape) - len(sizes)) + sizes)
    ]


@PATTERNS("vector.extract_strided_slice")
def _extract_slice(rw: Lanes, op: Operation) -> Value:
    source = op.operands[0]
    return rw.shaped(rw.pick(_slice(op, op.result, source), source), op.result.type)


@PATTERNS("vector.insert_strided_slice")
def _insert_slice(rw: Lanes, op: Operation) -> Value:
    value, dest = op.operands
    return rw.overwrite(dest, _slice(op, value, dest), value)


@PATTERNS("vector.shuffle")
def _shuffle(rw: Lanes, op: Operation) -> Value:
    length = prod(shape_of(op.result.type)[1:])
    lanes = (max(row, 0) * length + at for row in op["mask"] for at in range(length))
    return rw.shaped(rw.pick(lanes, *op.operands), op.result.type)


@PATTERNS("vector.interleave")
def _interleave(rw: Lanes, op: Operation) -> Value:
    half = count_of(op.operands[0])
    lanes = (lane // 2 + lane % 2 * half for lane in range(2 * half))
    return rw.shaped(rw.pick(lanes, *op.operands), op.result.type)


@PATTERNS("vector.deinterleave")
def _deinterleave(rw: Lanes, op: Operation) -> list[Value]:
    source = op.operands[0]
    halves = [rw.pick(range(start, count_of(source), 2), source) for start in (0, 1)]
    return [rw.shaped(half, op.result.type) for half in halves]


@PATTERNS("vector.create_mask")
def _create_mask(rw: Lanes, op: Operation) -> Value:
    type = t.as_vector(op.result.type)
    columns = zip(*positions(type.shape or (1,)), strict=True)
    inside = [
        emit.compare(rw, "slt", rw.numbers(column), rw.splat(bound, type.count))
        for column, bound in zip(columns, op.operands, strict=True)
    ]
    return rw.shaped(emit.all_of(rw, inside), type)


@PATTERNS("vector.constant_mask")
def _constant_mask(rw: Lanes, op: Operation) -> Value:
    type, bounds = t.as_vector(op.result.type), op["mask_dim_sizes"]
    bits = (all(map(int.__lt__, at, bounds)) for at in positions(type.shape or (1,)))
    return rw.shaped(rw.numbers(bits, t.i1), type)


@PATTERNS("vector.print")
def _print(rw: Lanes, op: Operation) -> None:
    vector = op.operands[0]
    *outer, length = shape_of(vector.type) or (1,)

    def punctuate(mark: str, times: int = 1) -> None:
        for _ in range(times if mark != "no_punctuation" else 0):
            rw.op("vector.print", punctuation=mark)

    for row, at in enumerate(positions(outer)):
        fresh = next((depth for depth, x in enumerate(reversed(at)) if x), len(at))
        punctuate("close", fresh if row else 0)
        punctuate("comma", bool(row))
        punctuate("open", fresh)
        rw.op("vector.print", rw.part(vector, row * length, length), punctuation="no_punctuation")
    punctuate("close", len(outer))
    punctuate(op["punctuation"])
