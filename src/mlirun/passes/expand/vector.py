"""Expansions of vector ops of rank 0 and 1."""

from __future__ import annotations

from functools import reduce

from mlirun.builders import emit
from mlirun.builders.combiners import combine
from mlirun.ir import types as t
from mlirun.ir.affine import Dim
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter

TRANSFERS = Patterns()  # To loads and stores.
PRINT = Patterns()  # To prints of scalars.
VECTOR = Patterns()  # Masks, steps, reductions and their like, to elementwise ops.

_LONGEST_UNROLLED_PRINT = 8


def flat_type(op: Operation, value: Value) -> t.VectorType:
    type = t.as_vector(value.type)
    if len(type.shape) > 1:
        raise op.error(f"on {type} is not supported: vectors may have one dimension")
    return type


def _steps(b: Builder, type: t.VectorType) -> Value:
    indices = t.VectorType(type.shape, t.index)
    return b("arith.constant", value=DenseAttr.of(indices, range(type.count)))


def _first_lanes(b: Builder, type: t.VectorType, count: Value) -> Value:
    steps = _steps(b, type)
    return emit.compare(b, "slt", steps, b("vector.broadcast", count, to=steps.type))


@VECTOR("vector.step")
def _step(rw: Rewriter, op: Operation) -> Value:
    return _steps(rw, flat_type(op, op.result))


@VECTOR("vector.create_mask")
def _create_mask(rw: Rewriter, op: Operation) -> Value:
    return _first_lanes(rw, flat_type(op, op.result), op.operands[0])


@VECTOR("vector.constant_mask")
def _constant_mask(rw: Rewriter, op: Operation) -> Value:
    type = flat_type(op, op.result)
    bits = [int(at < op["mask_dim_sizes"][0]) for at in range(type.count)]
    return rw("arith.constant", value=DenseAttr.of(type, bits))


@VECTOR("vector.to_elements")
def _to_elements(rw: Rewriter, op: Operation) -> list[Value]:
    flat_type(op, op.operands[0])
    return emit.lanes(rw, op.operands[0])


@VECTOR("vector.fma")
def _fma(rw: Rewriter, op: Operation) -> Value:
    return rw("math.fma", *op.operands)


@VECTOR("vector.reduction")
def _reduction(rw: Rewriter, op: Operation) -> Value:
    values = op.group("acc") + emit.lanes(rw, op.operands[0])
    return reduce(lambda lhs, rhs: combine(rw, op["kind"], lhs, rhs), values)


@TRANSFERS("vector.transfer_read", "vector.transfer_write")
def _transfer(rw: Rewriter, op: Operation) -> Replacement:
    type = flat_type(op, op.result if op.results else op.operands[0])
    memref, indices, mask = op.operand("memref"), op.group("indices"), op.optional("mask")
    source = t.as_memref(memref.type)
    if source.element is not type.element:
        raise op.error(f"on {source} is not supported: its elements must be scalars")
    along = next(iter(op["permutation_map"].results), None)
    dim = along.position if isinstance(along, Dim) else None
    if dim is not None and not op["in_bounds"][0]:
        size = rw("memref.dim", memref, emit.constant(rw, dim))
        inside = _first_lanes(rw, type, emit.arith(rw, "subi", size, indices[dim]))
        mask = emit.arith(rw, "andi", mask, inside) if mask else inside
    layout = source.strided
    if dim != source.rank - 1 or layout is None or layout.strides[-1] != 1:
        return _transfer_by_element(rw, op, type, dim, mask)
    if not op.results:
        value = op.operands[0]
        if mask:
            rw.op("vector.maskedstore", memref, indices, mask, value)
        else:
            rw.op("vector.store", value, memref, indices)
        return None
    if mask is None:
        return rw("vector.load", memref, indices, to=type)
    padding = rw("vector.broadcast", op.operand("padding"), to=type)
    return rw("vector.maskedload", memref, indices, mask, padding)


def _transfer_by_element(
    rw: Rewriter, op: Operation, type: t.VectorType, dim: int | None, mask: Value | None
) -> Replacement:
    values = [] if op.results else emit.lanes(rw, op.operands[0])
    allowed = emit.lanes(rw, mask) if mask else []
    padding = [op.operand("padding")] if op.results else []

    def access(lane: int) -> list[Value]:
        indices = op.group("indices")
        if dim is not None:
            indices[dim] = emit.constant(rw, emit.add(rw, indices[dim], lane))
        if op.results:
            return [rw("memref.load", op.operand("memref"), indices)]
        return rw.op("memref.store", values[lane], op.operand("memref"), indices).results

    def guarded(lane: int) -> list[Value]:
        condition = allowed[min(lane, len(allowed) - 1)]
        return emit.if_(rw, condition, lambda: access(lane), lambda: padding)

    read = [value for lane in range(type.count) for value in (guarded if mask else access)(lane)]
    return rw("vector.from_elements", read, to=type) if op.results else None


@PRINT("vector.print")
def _print(rw: Rewriter, op: Operation) -> Replacement:
    if not op.operands or not isinstance(op.operands[0].type, t.VectorType):
        return KEEP
    vector = op.operands[0]
    type = flat_type(op, vector)

    def show(value: Value, punctuation: str) -> None:
        rw.op("vector.print", value, punctuation=punctuation)

    rw.op("vector.print", punctuation="open")
    if type.count <= _LONGEST_UNROLLED_PRINT:
        *leading, last = emit.lanes(rw, vector)
        for value in leading:
            show(value, "comma")
    else:
        emit.for_(rw, 0, type.count - 1, lambda at: show(emit.lane(rw, vector, at), "comma"))
        last = emit.lane(rw, vector, emit.constant(rw, type.count - 1))
    show(last, "close")
    if op["punctuation"] != "no_punctuation":
        rw.op("vector.print", punctuation=op["punctuation"])
    return None
