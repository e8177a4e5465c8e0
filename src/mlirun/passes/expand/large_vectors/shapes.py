"""Loops for the ops that make and rearrange vectors."""

from __future__ import annotations

from functools import partial

from mlirun.builders import emit
from mlirun.dialects.vector.shapes import shape_of
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Patterns, Replacement
from mlirun.passes.expand.large_vectors.buffers import Buffers, Position
from mlirun.syntax.directives import mixed

PATTERNS = Patterns()


@PATTERNS("vector.broadcast")
def _broadcast(rw: Buffers, op: Operation) -> Replacement:
    source, shape = op.operands[0], shape_of(op.operands[0].type)
    if not isinstance(source.type, t.VectorType):
        return KEEP

    def element(at: list[Value]) -> Value:
        pairs = zip(at[len(at) - len(shape) :], shape, strict=True)
        return rw.element(source, [x if size > 1 else 0 for x, size in pairs])

    return rw.made(op.result.type, element)


@PATTERNS("vector.shape_cast")
def _shape_cast(rw: Buffers, op: Operation) -> Value:
    shape = shape_of(op.result.type)
    return rw.made(op.result.type, lambda at: rw.lane(op.operands[0], rw.number(at, shape)))


@PATTERNS("vector.transpose")
def _transpose(rw: Buffers, op: Operation) -> Value:
    inverse = [op["permutation"].index(dim) for dim in range(len(op["permutation"]))]
    return rw.made(op.result.type, lambda at: rw.element(op.operands[0], [at[x] for x in inverse]))


def _start(rw: Buffers, op: Operation, whole: Value) -> Position:
    """Where the part begins. A position outside gives poison, but must touch no other memory."""
    shape = shape_of(whole.type)
    given = op.props.get("offsets") or ()
    if "static_position" in op.props:
        pairs = zip(mixed(op, "dynamic_position", "static_position"), shape, strict=False)
        given = [
            max(x, 0) if isinstance(x, int) else emit.arith(rw, "minui", x, size - 1)
            for x, size in pairs
        ]
    return [*given, *[0] * (len(shape) - len(given))]


def _within(rw: Buffers, start: Position, at: Position) -> Position:
    steps = [*[0] * (len(start) - len(at)), *at]
    return [emit.add(rw, *pair) for pair in zip(start, steps, strict=True)]


@PATTERNS("vector.extract", "vector.extract_strided_slice")
def _extract(rw: Buffers, op: Operation) -> Value:
    source = op.operands[0]
    start = _start(rw, op, source)
    return rw.made(op.result.type, lambda at: rw.element(source, _within(rw, start, at)))


@PATTERNS("vector.insert", "vector.insert_strided_slice")
def _insert(rw: Buffers, op: Operation) -> Value:
    value, dest = op.operands[:2]
    start, shape = _start(rw, op, dest), shape_of(dest.type)
    buffer = rw.spare(dest) or rw.buffer_of(rw.made(dest.type, partial(rw.element, dest)))

    def put(at: list[Value]) -> None:
        rw.write(buffer, rw.number(_within(rw, start, at), shape), rw.element(value, at))

    rw.each(shape_of(value.type), put)
    return rw.value_in(buffer, dest.type)


@PATTERNS("vector.shuffle")
def _shuffle(rw: Buffers, op: Operation) -> Replacement:
    (first, second), type = op.operands, t.VectorType((len(op["mask"]),), t.index)
    if not shape_of(first.type):
        return KEEP
    rows, count = rw.table(type, (max(x, 0) for x in op["mask"])), shape_of(first.type)[0]

    def element(at: list[Value]) -> Value:
        row = rw.read(rows, at[0], type)
        return emit.if_(
            rw,
            emit.compare(rw, "ult", row, count),
            lambda: [rw.element(first, [row, *at[1:]])],
            lambda: [rw.element(second, [emit.add(rw, row, -count), *at[1:]])],
        )[0]

    return rw.made(op.result.type, element)


@PATTERNS("vector.interleave")
def _interleave(rw: Buffers, op: Operation) -> Value:
    def element(at: list[Value]) -> Value:
        lane = rw.number(at, shape_of(op.result.type))
        is_even = emit.compare(rw, "eq", emit.arith(rw, "andi", lane, 1), 0)
        half = emit.arith(rw, "shrui", lane, 1)
        return emit.select(rw, is_even, *(rw.lane(each, half) for each in op.operands))

    return rw.made(op.result.type, element)


@PATTERNS("vector.deinterleave")
def _deinterleave(rw: Buffers, op: Operation) -> list[Value]:
    def element(parity: int, at: list[Value]) -> Value:
        twice = emit.multiply(rw, rw.number(at, shape_of(op.result.type)), 2)
        return rw.lane(op.operands[0], emit.add(rw, twice, parity))

    return [rw.made(op.result.type, partial(element, parity)) for parity in (0, 1)]


@PATTERNS("vector.bitcast")
def _bitcast(rw: Buffers, op: Operation) -> Replacement:
    source, type = op.operands[0], t.as_vector(op.result.type)
    old, new = t.bit_width(source.type), t.bit_width(type)
    if max(old, new) % min(old, new):
        return KEEP

    def element(at: list[Value]) -> Value:
        lane, word = rw.number(at, type.shape), t.IntegerType(new)
        if new <= old:
            bits = emit.bits_of(rw, rw.lane(source, emit.arith(rw, "divui", lane, old // new)))
            shift = emit.arith(rw, "muli", emit.arith(rw, "remui", lane, old // new), new)
            bits = emit.arith(rw, "shrui", bits, emit.resize(rw, shift, bits.type))
            return emit.from_bits(rw, emit.resize(rw, bits, word), type.element)
        first, total = emit.multiply(rw, lane, new // old), emit.constant(rw, 0, word)
        for step in range(new // old):
            piece = emit.resize(
                rw, emit.bits_of(rw, rw.lane(source, emit.add(rw, first, step))), word
            )
            total = emit.arith(rw, "ori", total, emit.arith(rw, "shli", piece, step * old))
        return emit.from_bits(rw, total, type.element)

    return rw.made(type, element)


@PATTERNS("vector.step")
def _step(rw: Buffers, op: Operation) -> Value:
    return rw.made(op.result.type, lambda at: at[0])


@PATTERNS("vector.create_mask", "vector.constant_mask")
def _mask(rw: Buffers, op: Operation) -> Value:
    def element(at: list[Value]) -> Value:
        pairs = zip(at, op.operands or op["mask_dim_sizes"], strict=True)
        return emit.all_of(rw, [emit.compare(rw, "slt", *x) for x in pairs])

    return rw.made(op.result.type, element)
