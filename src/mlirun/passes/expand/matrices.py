"""`gpu.subgroup_mma_*` for devices without matrix units.

The lanes form a grid that is laid over each matrix again and again, and a lane keeps the elements
that it covers in a vector. So the factors that a lane needs are at one place in the vectors of the
lanes in its row and column, and a shuffle fetches them.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from math import prod

from mlirun.builders import emit
from mlirun.builders.emit import arith, compare, constant
from mlirun.dialects.gpu import matrices as m
from mlirun.dialects.gpu.kernels import known_size
from mlirun.dialects.gpu.matrices import MatrixType
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.retype import retype
from mlirun.ir.rewrite import CAST, Pattern, Patterns, Rewriter

PER_LANE = Patterns()  # For any way of dealing out the elements.
_PATTERNS = Patterns()

_MOST_ELEMENTS = 4096
_WARP = 32
_MNEMONICS = {
    "maxf": "maximumf", "minf": "minimumf", "divs": "divsi", "divu": "divui", "negatef": "negf",
}  # fmt: skip


def expand_matrices(root: Operation, lanes: int) -> None:
    ops = root.find(*m.MATRIX_OPS)
    for op in ops if lanes > _WARP else ():
        kernel = op.enclosing("gpu.func")
        if kernel and (block := known_size(kernel, "block")) and prod(block) % lanes:
            raise op.error(f"needs whole subgroups of {lanes} here, not blocks of {prod(block)}")
    if ops:
        _Grid(root, lanes).rewrite(PER_LANE | _PATTERNS)


class MatrixRewriter(Rewriter):
    """Gives each lane its part of a matrix as a vector."""

    def __init__(self, root: Operation, lanes: int) -> None:
        super().__init__(root)
        self.lanes = lanes
        self._former: dict[Operation, tuple[Type, ...]] = {}

    def length(self, matrix: MatrixType) -> int:
        raise NotImplementedError

    def distinct(self, op: Operation, matrix: MatrixType) -> int:
        """How many elements a lane holds; a longer vector repeats them."""
        return matrix.rows * matrix.columns // self.lanes

    def rewrite(self, patterns: Mapping[str, Pattern]) -> None:
        self._former = retype(self.root, self._vector)
        self.run(patterns)

    def matrices(self, op: Operation) -> list[MatrixType]:
        """The matrix types among the op's operands and results."""
        return [type for type in self._former[op] if isinstance(type, MatrixType)]

    def _vector(self, type: Type) -> Type:
        if not isinstance(type, MatrixType):
            return type
        return t.VectorType((self.length(type),), t.signless(type.element))

    def cast(self, value: Value, type: Type) -> Value:
        """An integer with or without its signedness."""
        return value if value.type is type else self(CAST, [value], to=type)


@PER_LANE(m.CONSTANT)
def _constant(rw: MatrixRewriter, op: Operation) -> Value:
    value = rw.cast(op.operands[0], t.scalar_of(op.result.type))
    return rw("vector.broadcast", value, to=op.result.type)


@PER_LANE(m.ELEMENTWISE)
def _elementwise(rw: MatrixRewriter, op: Operation) -> Value:
    kind = op["opType"]
    if kind == "extf":
        return rw("arith.extf", op.operands[0], to=op.result.type)
    if kind == "negates":
        return arith(rw, "subi", 0, op.operands[0])
    return arith(rw, _MNEMONICS.get(kind, kind), *op.operands)


def _own_place(rw: MatrixRewriter, op: Operation) -> tuple[Value, int]:
    indices, count = op.group("indices"), rw.distinct(op, rw.matrices(op)[0])
    if len(indices) != 1:
        raise op.error("is supported with one index")
    if not 0 <= (known_integer(indices[0]) or 0) < count:
        raise op.error(f"is out of bounds: a lane of this device holds {count} elements")
    return indices[0], count


@PER_LANE(m.EXTRACT)
def _extract(rw: MatrixRewriter, op: Operation) -> Value:
    return rw.cast(emit.lane(rw, op.operands[0], _own_place(rw, op)[0]), op.result.type)


@PER_LANE(m.INSERT)
def _insert(rw: MatrixRewriter, op: Operation) -> Value:
    vector, (at, count) = op.operand("matrix"), _own_place(rw, op)
    value = rw.cast(op.operands[0], t.scalar_of(vector.type))
    for repeat in range(0, t.as_vector(vector.type).count, count):
        place = constant(rw, emit.add(rw, at, repeat))
        vector = rw(
            "vector.insert", value, vector, [place], to=vector.type, static_position=(None,)
        )
    return vector


class _Grid(MatrixRewriter):
    def __init__(self, root: Operation, lanes: int) -> None:
        super().__init__(root, lanes)
        self.width = 1 << (lanes.bit_length() - 1) // 2
        self.height = lanes // self.width

    def repeats(self, matrix: MatrixType) -> tuple[int, int]:
        """How often the grid fits down and across; the last may overhang."""
        return -(-matrix.rows // self.height), -(-matrix.columns // self.width)

    def length(self, matrix: MatrixType) -> int:
        down, across = self.repeats(matrix)
        return down * across

    def distinct(self, op: Operation, matrix: MatrixType) -> int:
        if self.length(matrix) * self.lanes != matrix.rows * matrix.columns:
            raise op.error(
                f"needs multiples of {self.height} rows and {self.width} columns on this device"
            )
        return self.length(matrix)

    def split(self, index: Value, size: int) -> tuple[Value, Value]:
        return arith(self, "divui", index, size), arith(self, "remui", index, size)

    def read(self, value: Value, row: Value, column: Value) -> Value:
        """`value` of the lane at a place in the grid."""
        if self.lanes == 1:
            return value
        lane = arith(self, "addi", arith(self, "muli", row, self.width), column)
        source, width = emit.resize(self, lane, t.i32), constant(self, self.lanes, t.i32)
        return self("gpu.shuffle", value, source, width, mode="idx")

    def meet(self) -> None:
        """Lanes that take turns must not pass each other's loads and stores."""
        zero = constant(self, 0)
        self.read(constant(self, 0, t.i32), zero, zero)


def _places(rw: _Grid, op: Operation) -> tuple[Value, list[tuple[Value, Value | None]]]:
    """The memory as one row; and where each of the lane's elements is, and whether it exists."""
    memref, matrix = op.operand("memref"), rw.matrices(op)[0]
    type = t.as_memref(memref.type)
    if not t.is_number(type.element) or t.bit_width(type.element) != t.bit_width(matrix.element):
        raise op.error(f"needs a memref of {t.signless(matrix.element)} on this device, not {type}")
    if matrix.rows * matrix.columns > _MOST_ELEMENTS:
        raise op.error(f"is supported for matrices of up to {_MOST_ELEMENTS} elements")
    parts = [t.MemRefType((), type.element, None, type.space), *[t.index] * (1 + 2 * type.rank)]
    base, start, *extents = rw.op("memref.extract_strided_metadata", memref, to=parts).results
    for index, stride in zip(op.group("indices"), extents[type.rank :], strict=True):
        start = arith(rw, "addi", start, arith(rw, "muli", index, stride))
    steps = (1, op["leadDimension"]) if op["transpose"] else (op["leadDimension"], 1)
    span = (matrix.rows - 1) * steps[0] + (matrix.columns - 1) * steps[1] + 1
    flat = rw(
        "memref.reinterpret_cast",
        base,
        [start],
        to=t.MemRefType((span,), type.element, t.StridedLayout((1,), None), type.space),
        static_offsets=(None,),
        static_sizes=(span,),
        static_strides=(1,),
    )
    row, column = rw.split(rw("gpu.lane_id"), rw.width)
    own = arith(rw, "addi", arith(rw, "muli", row, steps[0]), arith(rw, "muli", column, steps[1]))
    places: list[tuple[Value, Value | None]] = []
    for top in range(0, matrix.rows, rw.height):
        for left in range(0, matrix.columns, rw.width):
            exists = None
            if top + rw.height > matrix.rows or left + rw.width > matrix.columns:
                inside = (row, matrix.rows - top), (column, matrix.columns - left)
                exists = arith(rw, "andi", *(compare(rw, "ult", *each) for each in inside))
            places.append((arith(rw, "addi", own, top * steps[0] + left * steps[1]), exists))
    return flat, places


def _reinterpret(rw: _Grid, value: Value, type: Type) -> Value:
    return value if value.type is type else rw("arith.bitcast", value, to=type)


@_PATTERNS(m.LOAD)
def _load(rw: _Grid, op: Operation) -> Value:
    flat, places = _places(rw, op)
    rw.meet()
    indices = [at if exists is None else emit.select(rw, exists, at, 0) for at, exists in places]
    element = t.scalar_of(op.result.type)
    values = [_reinterpret(rw, rw("memref.load", flat, [at]), element) for at in indices]
    rw.meet()
    return rw("vector.from_elements", values, to=op.result.type)


@_PATTERNS(m.STORE)
def _store(rw: _Grid, op: Operation) -> None:
    flat, places = _places(rw, op)

    def store(value: Value, at: Value) -> None:
        rw.op("memref.store", _reinterpret(rw, value, t.as_memref(flat.type).element), flat, [at])

    rw.meet()
    for value, (at, exists) in zip(emit.lanes(rw, op.operands[0]), places, strict=True):
        if exists is None:
            store(value, at)
        else:
            emit.if_(rw, exists, partial(store, value, at))
    rw.meet()


def _converted(rw: _Grid, vector: Value, matrix: MatrixType, element: Type) -> Value:
    if isinstance(matrix.element, t.IntegerType):
        return emit.resize(rw, vector, element, signed=matrix.element.signedness != "u")
    return emit.resize_float(rw, vector, t.shaped_like(vector.type, element))


@_PATTERNS(m.COMPUTE)
def _compute(rw: _Grid, op: Operation) -> Value:
    """The transpose flags only repeat how the factors were loaded, so they change nothing here."""
    types = rw.matrices(op)[:3]
    is_float = t.is_float_like(op.result.type)
    wide = t.i32 if not is_float else t.f64 if any(x.element is t.f64 for x in types) else t.f32
    add, multiply = ("addf", "mulf") if is_float else ("addi", "muli")
    a, b, c = (_converted(rw, x, type, wide) for x, type in zip(op.operands, types, strict=True))
    (down, depth), across = rw.repeats(types[0]), rw.repeats(types[1])[1]
    row, column = rw.split(rw("gpu.lane_id"), rw.width)

    def step(k: Value, *sums: Value) -> list[Value]:
        (a_place, a_column), (b_place, b_row) = rw.split(k, rw.width), rw.split(k, rw.height)
        b_start = emit.multiply(rw, b_place, across)
        lefts = [emit.lane(rw, a, emit.add(rw, a_place, i * depth)) for i in range(down)]
        rights = [emit.lane(rw, b, emit.add(rw, b_start, j)) for j in range(across)]
        lefts = [rw.read(value, row, a_column) for value in lefts]
        rights = [rw.read(value, b_row, column) for value in rights]
        products = [arith(rw, multiply, left, right) for left in lefts for right in rights]
        return [arith(rw, add, *pair) for pair in zip(sums, products, strict=True)]

    sums = emit.for_(rw, 0, types[0].columns, step, emit.lanes(rw, c))
    total = rw("vector.from_elements", sums, to=c.type)
    return _converted(rw, total, types[2], t.scalar_of(op.result.type))
