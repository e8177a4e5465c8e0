"""Softmax, attention, pack and unpack as linalg.generic ops."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf

from mlirun.builders import emit, tensors
from mlirun.builders.emit import Size
from mlirun.builders.tensors import generic, whole
from mlirun.dialects.bufferization import tensor_like
from mlirun.dialects.linalg.compound import outer_order
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.passes.tensors.expand import expect_equal, inside_or
from mlirun.syntax.directives import mixed

PATTERNS = Patterns()


def _wide(type: Type) -> Type:
    """The float in which sums of a tensor's elements are kept."""
    return t.f64 if t.element_of(type) is t.f64 else t.f32


def _filled(b: Builder, number: float, extents: list[Size], element: Type) -> Value:
    return tensors.fill(b, emit.constant(b, number, element), tensors.empty(b, extents, element))


def _softmax(b: Builder, source: Value, dim: int, dest: Value, allows_no_weight: bool) -> Value:
    """With `allows_no_weight`, a row that is all minus infinity gives zeros instead of NaN."""
    extents, wide = tensors.sizes(b, source), _wide(source.type)
    rows = [at for at in range(len(extents)) if at != dim]

    def along_rows(values: Value, mnemonic: str, start: float) -> tensors.Walked:
        def step(value: Value, total: Value) -> Value:
            return emit.arith(b, mnemonic, emit.resize_float(b, value, wide), total)

        totals = _filled(b, start, [extents[at] for at in rows], wide)
        return generic(b, [whole(values)], [(totals, rows)], step)[0], rows

    def power(value: Value, most: Value, _: Value) -> Value:
        return b("math.exp", emit.arith(b, "subf", emit.resize_float(b, value, wide), most))

    def share(value: Value, total: Value, most: Value, old: Value) -> Value:
        part = emit.arith(b, "divf", value, total)
        if allows_no_weight:
            part = emit.select(b, emit.compare(b, "oeq", most, -inf), 0, part)
        return emit.resize_float(b, part, old.type)

    largest = along_rows(source, "maximumf", -inf)
    blank = tensors.empty(b, extents, wide)
    [powers] = generic(b, [whole(source), largest], [whole(blank)], power)
    sums = along_rows(powers, "addf", 0)
    return generic(b, [whole(powers), sums, largest], [whole(dest)], share)[0]


def _plain_softmax(b: Builder, op: Operation, operands: list[Value]) -> Value:
    return _softmax(b, operands[0], op["dimension"], operands[1], allows_no_weight=False)


def _attention(b: Builder, op: Operation, operands: list[Value]) -> Value:
    query, key, value, *masks, dest = operands
    *batch_sizes, rows, depth = tensors.sizes(b, query)
    *batch, i, j, k = range(len(batch_sizes) + 3)
    wide, extents = _wide(query.type), [*batch_sizes, rows, tensors.size(b, key, len(batch))]
    if op["scale"] is not None:
        scale = emit.constant(b, op["scale"].value, wide)
    else:
        count = b("arith.uitofp", emit.resize(b, emit.constant(b, depth), t.i32), to=wide)
        scale = emit.arith(b, "divf", 1, b("math.sqrt", count))

    def product(lhs: Value, rhs: tensors.Walked, extents: list[Size]) -> Value:
        def step(x: Value, y: Value, total: Value) -> Value:
            term = emit.arith(
                b, "mulf", emit.resize_float(b, x, wide), emit.resize_float(b, y, wide)
            )
            return emit.arith(b, "addf", total, term)

        zeros = whole(_filled(b, 0, extents, wide))
        return generic(b, [(lhs, [*batch, i, k]), rhs], [zeros], step)[0]

    def masked(*elements: Value) -> Value:
        score = emit.arith(b, "mulf", elements[-1], scale)
        if not masks:
            return score
        if elements[0].type is t.i1:
            return emit.select(b, elements[0], score, -inf)
        return emit.arith(b, "addf", score, emit.resize_float(b, elements[0], wide))

    scores = product(query, (key, [*batch, j, k]), extents)
    [scores] = generic(b, list(map(whole, masks)), [whole(scores)], masked)
    weights = _softmax(b, scores, j, scores, allows_no_weight=True)
    sums = product(weights, (value, [*batch, k, j]), tensors.sizes(b, dest))
    return generic(
        b, [whole(sums)], [whole(dest)], lambda x, old: emit.resize_float(b, x, old.type)
    )[0]


def _tiles(b: Builder, op: Operation, plain: Value, packed: Value) -> dict[int, Size]:
    """The tile of each plain dimension that has one. The packed form must have just enough."""
    listed = mixed(op, "inner_tiles", "static_inner_tiles")
    tiles, extents = dict(zip(op["inner_dims_pos"], listed, strict=True)), tensors.sizes(b, plain)
    needed: list[Size] = []
    for dim in outer_order(op, len(extents)):
        size, tile = extents[dim], tiles.get(dim, 1)
        if isinstance(size, int) and isinstance(tile, int):
            needed.append(-(-size // tile))
        else:
            needed.append(size if tile == 1 else emit.arith(b, "ceildivui", size, tile))
    for dim, pair in enumerate(zip(tensors.sizes(b, packed), [*needed, *listed], strict=True)):
        expect_equal(b, op, *pair, f"another size in dimension {dim} of its packed form")
    return tiles


def _pack(b: Builder, op: Operation, operands: list[Value]) -> Value:
    source, dest = operands[:2]
    tiles, extents = _tiles(b, op, source, dest), tensors.sizes(b, source)
    padding = op.optional("padding_value")
    for dim, tile in tiles.items() if padding is None else ():
        if not (isinstance(extents[dim], int) and isinstance(tile, int)):
            rest = emit.arith(b, "remui", extents[dim], tile)
            expect_equal(b, op, rest, 0, f"a padding_value, or whole tiles in dimension {dim}")

    def element_at(indices: list[Value]) -> Value:
        outer = dict(zip(outer_order(op, len(extents)), indices, strict=False))
        at = [outer[dim] for dim in range(len(extents))]
        for (dim, tile), inner in zip(tiles.items(), indices[len(at) :], strict=True):
            at[dim] = emit.arith(b, "addi", emit.arith(b, "muli", at[dim], tile), inner)
        if padding is None:
            return b("tensor.extract", source, at)
        return inside_or(b, source, at, extents, lambda: padding)

    return tensors.tabulate(b, dest, element_at)


def _unpack(b: Builder, op: Operation, operands: list[Value]) -> Value:
    source, dest = operands[:2]
    tiles = _tiles(b, op, dest, source)

    def element_at(at: list[Value]) -> Value:
        outer = [
            emit.arith(b, "divui", at[dim], tiles[dim]) if dim in tiles else at[dim]
            for dim in outer_order(op, len(at))
        ]
        inner = [emit.arith(b, "remui", at[dim], tile) for dim, tile in tiles.items()]
        return b("tensor.extract", source, outer + inner)

    return tensors.tabulate(b, dest, element_at)


def _expand(
    make: Callable[[Builder, Operation, list[Value]], Value], rw: Rewriter, op: Operation
) -> Value | None:
    """On memrefs, the result is made apart and then copied, since they may overlap."""

    def as_tensor(value: Value) -> Value:
        if not isinstance(value.type, t.MemRefType):
            return value
        return rw("bufferization.to_tensor", value, to=tensor_like(value.type), restrict=True)

    if op.results:
        return make(rw, op, list(map(as_tensor, op.operands)))
    at = op.places("dest" if "dest" in op.definition.positions else "outs")[0]
    dest, others = op.operands[at], op.operands[at + 1 :]
    blank = tensors.empty(rw, tensors.sizes(rw, dest), t.element_of(dest.type))
    result = make(rw, op, [*map(as_tensor, op.operands[:at]), blank, *others])
    rw.op("bufferization.materialize_in_destination", result, dest, to=(), writable=True)
    return None


for _name, _make in (
    ("linalg.softmax", _plain_softmax),
    ("linalg.pack", _pack),
    ("linalg.unpack", _unpack),
    ("tm_tensor.attention", _attention),
):
    PATTERNS[_name] = partial(_expand, _make)
