"""Loops for the ops that load, store and print."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from mlirun.builders import emit
from mlirun.dialects.vector.memory import moved_type, transfer_dimensions
from mlirun.dialects.vector.shapes import shape_of
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.expand.large_vectors.buffers import Buffers, Position

PATTERNS = Patterns()

# For a position in the vector: how far its element is along each of the memref's last dimensions,
# and the conditions under which it moves.
_Locate = Callable[[list[Value]], tuple[Position, Sequence[Value]]]


def _move(
    rw: Buffers, op: Operation, at: list[Value], steps: Position, tests: Sequence[Value]
) -> list[Value]:
    """One element, which is given if it is loaded."""
    memref, indices = op.operand("memref"), op.group("indices")
    for dim, step in enumerate(steps[::-1][: len(indices)], 1):
        indices[-dim] = emit.constant(rw, emit.add(rw, indices[-dim], step))

    def access() -> list[Value]:
        if op.results:
            return [rw("memref.load", memref, indices)]
        return rw.op("memref.store", rw.element(op.operand("value"), at), memref, indices).results

    def otherwise() -> list[Value]:
        if "padding" in op.definition.positions:
            return [op.operand("padding")]
        return [rw.element(op.operand("pass_thru"), at)] if op.results else []

    if not tests:
        return access()
    return emit.if_(rw, emit.all_of(rw, tests), access, otherwise)


def _move_all(rw: Buffers, op: Operation, locate: _Locate) -> Value | None:
    if op.results:
        return rw.made(op.result.type, lambda at: _move(rw, op, at, *locate(at))[0])
    rw.each(moved_type(op).shape, lambda at: _move(rw, op, at, *locate(at)))
    return None


def _masks(rw: Buffers, op: Operation, at: Position) -> list[Value]:
    own = op.group("mask") if "mask" in op.definition.positions else []
    return [rw.element(mask, at) for mask in (*own, rw.masks.get(op)) if mask]


@PATTERNS("vector.load", "vector.store", "vector.maskedload", "vector.maskedstore")
def _rows(rw: Buffers, op: Operation) -> Value | None:
    return _move_all(rw, op, lambda at: (at, _masks(rw, op, at)))


@PATTERNS("vector.gather", "vector.scatter")
def _scattered(rw: Buffers, op: Operation) -> Value | None:
    def locate(at: list[Value]) -> tuple[Position, Sequence[Value]]:
        offset = emit.resize(rw, rw.element(op.operand("offsets"), at), t.index, signed=True)
        return [offset], _masks(rw, op, at)

    return _move_all(rw, op, locate)


@PATTERNS("vector.transfer_read", "vector.transfer_write")
def _transfer(rw: Buffers, op: Operation) -> Value | None:
    dims, indices = transfer_dimensions(op), op.group("indices")

    def locate(at: list[Value]) -> tuple[Position, Sequence[Value]]:
        moved = {dim: x for dim, x in zip(dims, at, strict=True) if dim is not None}
        tests = _masks(rw, op, [moved[dim] for dim in sorted(moved)] or [0])
        for dim, is_inside in zip(dims, op["in_bounds"], strict=True):
            if dim is not None and not is_inside:
                size = rw("memref.dim", op.operand("memref"), emit.constant(rw, dim))
                tests.append(emit.compare(rw, "slt", emit.add(rw, indices[dim], moved[dim]), size))
        return [moved.get(dim, 0) for dim in range(len(indices))], tests

    return _move_all(rw, op, locate)


@PATTERNS("vector.expandload", "vector.compressstore")
def _packed(rw: Buffers, op: Operation) -> Value | None:
    type = moved_type(op)
    buffer = rw.new(type) if op.results else None

    def step(at: list[Value], offset: Value) -> Value:
        tests = _masks(rw, op, at)
        loaded = _move(rw, op, at, [offset], tests)
        if buffer:
            rw.write(buffer, rw.number(at, type.shape), loaded[0])
        return emit.arith(rw, "addi", offset, emit.resize(rw, tests[0], t.index))

    rw.fold(type.shape, emit.constant(rw, 0), step)
    return rw.value_in(buffer, type) if buffer else None


@PATTERNS("vector.print")
def _print(rw: Buffers, op: Operation) -> None:
    vector, shape = op.operands[0], shape_of(op.operands[0].type)

    def punctuate(mark: str) -> None:
        rw.op("vector.print", punctuation=mark)

    def show(at: list[Value]) -> None:
        def item(counter: Value) -> None:
            emit.if_(rw, emit.compare(rw, "ne", counter, 0), partial(punctuate, "comma"))
            show([*at, counter])

        if len(at) == len(shape):
            rw.op("vector.print", rw.element(vector, at), punctuation="no_punctuation")
        else:
            punctuate("open")
            emit.for_(rw, 0, shape[len(at)], item)
            punctuate("close")

    show([])
    if op["punctuation"] != "no_punctuation":
        punctuate(op["punctuation"])
