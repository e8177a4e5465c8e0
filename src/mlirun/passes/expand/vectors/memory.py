"""Accesses of any rank as accesses of rows, and scattered ones as accesses of scalars."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

from mlirun.builders import emit
from mlirun.dialects.vector.memory import moved_type, transfer_dimensions
from mlirun.dialects.vector.shapes import shape_of
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter
from mlirun.passes.expand.vectors.lanes import Lanes, Position, count_of, positions

PATTERNS = Patterns()
TYPE_CASTS = Patterns()


def _moved(rw: Lanes, op: Operation, dims: Sequence[int], by: Sequence[Value | int]) -> list[Value]:
    """The op's indices, advanced along some dimensions."""
    indices = op.group("indices")
    for dim, distance in zip(dims, by, strict=True):
        indices[dim] = emit.constant(rw, emit.add(rw, indices[dim], distance))
    return indices


@PATTERNS("vector.load", "vector.store", "vector.maskedload", "vector.maskedstore")
def _rows(rw: Lanes, op: Operation) -> Replacement:
    type, memref = moved_type(op), t.as_memref(op.operand("memref").type)
    if memref.element is type or type.count == 1:
        return KEEP
    *outer, length = type.shape
    dims = range(memref.rank - len(type.shape), memref.rank - 1)
    row_type = [t.VectorType((length,), type.element)] * len(op.results)
    rows = []
    for row, at in enumerate(positions(outer)):
        groups = [
            _moved(rw, op, dims, at)
            if slot.name == "indices"
            else op.operand("memref")
            if slot.name == "memref"
            else rw.part(op.operand(slot.name), row * length, length)
            for slot in op.definition.operands
        ]
        rows += rw.op(op.name, *groups, to=row_type).results
    return rw.shaped(rw.join(rows), type) if rows else None


@PATTERNS("vector.gather", "vector.scatter", "vector.expandload", "vector.compressstore")
def _lane_by_lane(rw: Lanes, op: Operation) -> Replacement:
    memref, mask, values = op.operand("memref"), op.operand("mask"), op.operands[-1]
    if op in rw.masks:
        mask = emit.arith(rw, "andi", mask, rw.masks[op])
    is_packed = "offsets" not in op.definition.positions
    last = [len(op.group("indices")) - 1] if op.group("indices") else []

    def access(offset: Value | int, value: Value) -> list[Value]:
        indices = _moved(rw, op, last, [offset] * len(last))
        if op.results:
            return [rw("memref.load", memref, indices)]
        return rw.op("memref.store", value, memref, indices).results

    offset: Value | int = 0
    loaded = []
    for lane in range(count_of(values)):
        is_on, value = rw.lane(mask, lane), rw.lane(values, lane)
        if not is_packed:
            offset = emit.resize(rw, rw.lane(op.operand("offsets"), lane), t.index, signed=True)
        otherwise = [value].copy if op.results else None
        loaded += emit.if_(rw, is_on, partial(access, offset, value), otherwise)
        if is_packed:
            offset = emit.add(rw, offset, emit.resize(rw, is_on, t.index))
    return rw("vector.from_elements", loaded, to=values.type) if op.results else None


class _Transfer:
    """Moves the vector in the memref's order of dimensions, a row or a memref element at a time."""

    def __init__(self, rw: Lanes, op: Operation) -> None:
        self.rw, self.op, self.memref = rw, op, op.operand("memref")
        self.type, self.element = moved_type(op), t.as_memref(self.memref.type).element
        self.mask = op.optional("mask") or rw.masks.get(op)
        moved = [(dim, at) for at, dim in enumerate(transfer_dimensions(op)) if dim is not None]
        self.dims = [dim for dim, _ in sorted(moved)]
        self.order = [at for _, at in sorted(moved)]  # The vector's dimensions, in that order.
        self.by_rows = bool(moved) and not isinstance(self.element, t.VectorType)
        self.outer = [self.type.shape[at] for at in self.order[: len(moved) - self.by_rows]]
        self.order += range(len(op["in_bounds"]), len(self.type.shape))
        self.stored_shape = tuple(self.type.shape[at] for at in self.order)
        self.length = prod(self.stored_shape) // prod(self.outer)

    def read(self) -> Value:
        rw, padding = self.rw, self.op.operand("padding")
        blank = rw.splat(padding, self.length) if self.by_rows else rw.flat(padding)

        def load(indices: list[Value], mask: Value | None) -> list[Value]:
            if not self.by_rows:
                return [rw.flat(rw("memref.load", self.memref, indices))]
            operands = self.memref, indices, padding, mask
            return [rw("vector.transfer_read", *operands, to=blank.type, **self._row_properties())]

        pieces = [
            self._guarded(number, at, load, [blank])[0]
            for number, at in enumerate(positions(self.outer))
        ]
        stored = rw.shaped(rw.join(pieces), t.VectorType(self.stored_shape, self.type.element))
        spread = rw.arrange(stored, self.type.shape, lambda at: [at[dim] for dim in self.order])
        return rw.shaped(spread, self.type)

    def write(self) -> None:
        rw, rank = self.rw, len(self.type.shape)

        def origin(at: Position) -> list[int]:
            return [at[self.order.index(dim)] if dim in self.order else 0 for dim in range(rank)]

        stored = rw.arrange(self.op.operand("value"), self.stored_shape, origin)

        def store(number: int, indices: list[Value], mask: Value | None) -> list[Value]:
            piece = rw.part(stored, number * self.length, self.length)
            if self.by_rows:
                operands = piece, self.memref, indices, mask
                return rw.op("vector.transfer_write", *operands, **self._row_properties()).results
            return rw.op(
                "memref.store", rw.shaped(piece, self.element), self.memref, indices
            ).results

        for number, at in enumerate(positions(self.outer)):
            self._guarded(number, at, partial(store, number), [])

    def _row_properties(self) -> dict[str, Any]:
        map = AffineMap(len(self.op.group("indices")), 0, (Dim(self.dims[-1]),))
        return {"permutation_map": map, "in_bounds": (self.op["in_bounds"][self.order[-1]],)}

    def _guarded(
        self,
        number: int,
        at: Position,
        access: Callable[[list[Value], Value | None], list[Value]],
        otherwise: list[Value],
    ) -> list[Value]:
        rw, dims, mask = self.rw, self.dims[: len(at)], None
        indices = _moved(rw, self.op, dims, at)
        tests = [
            emit.compare(
                rw, "slt", indices[dim], rw("memref.dim", self.memref, emit.constant(rw, dim))
            )
            for dim, along in zip(dims, self.order, strict=False)
            if not self.op["in_bounds"][along]
        ]
        if self.mask and self.by_rows:
            mask = rw.part(self.mask, number * self.length, self.length)
        elif self.mask:
            tests.append(rw.lane(self.mask, number))
        if not tests:
            return access(indices, mask)
        is_inside = emit.all_of(rw, tests)
        return emit.if_(rw, is_inside, lambda: access(indices, mask), lambda: otherwise)


@PATTERNS("vector.transfer_read")
def _read(rw: Lanes, op: Operation) -> Value:
    return _Transfer(rw, op).read()


@PATTERNS("vector.transfer_write")
def _write(rw: Lanes, op: Operation) -> None:
    _Transfer(rw, op).write()


@TYPE_CASTS("memref.load", "memref.store")
def _through_type_cast(rw: Rewriter, op: Operation) -> Replacement:
    """An access of the memref that was cast, since vectors in memory may be padded."""
    cast = op.operand("memref").made_by("vector.type_cast")
    if cast is None:
        return KEEP
    source, indices = cast.operands[0], op.group("indices")
    memref, type = t.as_memref(source.type), t.as_memref(cast.result.type).element
    if (extra := memref.rank - len(indices)) > 0:
        indices += [emit.constant(rw, 0)] * extra
        map = AffineMap.minor_identity(memref.rank, extra)
        props: dict[str, Any] = {"permutation_map": map, "in_bounds": (True,) * extra}
        if op.results:
            padding = emit.constant(rw, 0, memref.element)
            return rw("vector.transfer_read", source, indices, padding, to=type, **props)
        return rw.op("vector.transfer_write", op.operands[0], source, indices, **props).results
    outer, inner = indices[: memref.rank], indices[memref.rank :]
    whole, position = rw("memref.load", source, outer), (None,) * len(inner)
    if not shape_of(memref.element):
        whole = rw("vector.broadcast", whole, to=t.VectorType((), t.scalar_of(type)))
    if op.results:
        return rw("vector.extract", whole, inner, to=type, static_position=position)
    changed = rw("vector.insert", op.operands[0], whole, inner, static_position=position)
    if changed.type is not memref.element:
        changed = rw("vector.extract", changed, to=memref.element, static_position=())
    return rw.op("memref.store", changed, source, outer).results
