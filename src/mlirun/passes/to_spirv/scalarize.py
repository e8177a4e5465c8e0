"""Vector ops as scalar ones.

SPIR-V has few vector sizes and GPUs compute on scalars anyway. Afterwards a vector is only built,
taken apart at a constant position, loaded, stored, or carried through control flow.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import lcm, prod
from typing import TypeAlias

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, from_pattern
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter
from mlirun.passes.to_spirv.memref_groups import AS_WORDS
from mlirun.syntax.directives import mixed

_PATTERNS = Patterns()
_ELEMENTWISE = ("arith.", "math.", "gpu.subgroup_reduce")
_CONTROL_FLOW = ("scf.if", "scf.for", "scf.while", "scf.yield", "scf.condition")
# For scalars that a bitcast has made, those that it made them from.
_Origins: TypeAlias = dict[tuple[Value, ...], tuple[Value, ...]]


def scalarize(rw: Rewriter) -> None:
    names = {op.name for op in rw.root.walk() if op.name.startswith(_ELEMENTWISE)}
    patterns = dict.fromkeys(names, _elementwise) | _PATTERNS
    patterns["vector.bitcast"] = partial(_bitcast, {})
    rw.run(patterns, for_created={}, only=_touches_vectors)


def split_carried_vectors(kernel: Operation) -> None:
    """Carry scalars through control flow, since a driver might keep an array out of registers."""
    for op in filter(_touches_vectors, kernel.find(*_CONTROL_FLOW)):
        before = Builder.before(op)
        for slot, group in zip(op.definition.operands, op.groups(), strict=True):
            op.set_group(slot.name, [each for value in group for each in elements(before, value)])
        if op.results:
            op.results = _split(Builder.after(op), op.results)
        for block in (block for region in op.regions for block in region.blocks):
            block.args = _split(Builder.at_start(block, op.loc), block.args)


def _split(b: Builder, values: list[Value]) -> list[Value]:
    """Results or block arguments, with new scalars in place of each vector."""
    split: list[Value] = []
    for value in values:
        if isinstance(type := value.type, t.VectorType):
            split += [Value(type.element, value.op, value.block) for _ in range(type.count)]
            value.replace_uses(assemble(b, split[-type.count :], type))
        else:
            split.append(value)
    return split


def _touches_vectors(op: Operation) -> bool:
    return any(isinstance(value.type, t.VectorType) for value in op.operands + op.results)


def positions(type: t.VectorType) -> list[tuple[int, ...]]:
    return list(product(*map(range, type.shape)))


def elements(b: Builder, value: Value) -> list[Value]:
    """The scalars in a scalar or vector, in row-major order."""
    type = value.type
    if not isinstance(type, t.VectorType):
        return [value]
    if built := value.made_by("vector.from_elements"):
        return list(built.operands)
    return [
        b("vector.extract", value, to=type.element, static_position=at) for at in positions(type)
    ]


def assemble(b: Builder, scalars: Sequence[Value], type: Type) -> Value:
    if isinstance(type, t.VectorType):
        return b("vector.from_elements", scalars, to=type)
    return scalars[0]


def _elementwise(rw: Rewriter, op: Operation) -> Replacement:
    count = t.as_vector(op.result.type).count
    columns = [elements(rw, value) for value in op.operands]
    types = [t.scalar_of(result.type) for result in op.results]
    rows = [
        rw.op(op.name, *(each[at % len(each)] for each in columns), to=types, **op.props).results
        for at in range(count)
    ]
    return [assemble(rw, [row[at] for row in rows], x.type) for at, x in enumerate(op.results)]


@_PATTERNS("arith.constant")
def _constant(rw: Rewriter, op: Operation) -> Value:
    value: DenseAttr = op["value"]
    patterns = value.patterns()
    scalars = {
        bits: rw("arith.constant", value=from_pattern(bits, value.type.element))
        for bits in dict.fromkeys(patterns)
    }
    return assemble(rw, [scalars[bits] for bits in patterns], value.type)


@_PATTERNS("vector.broadcast")
def _broadcast(rw: Rewriter, op: Operation) -> Value:
    source, result = op.operands[0], t.as_vector(op.result.type)
    shape = source.type.shape if isinstance(source.type, t.VectorType) else ()
    scalars = dict(zip(product(*map(range, shape)), elements(rw, source), strict=True))

    def origin(at: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(x % size for x, size in zip(at[len(at) - len(shape) :], shape, strict=True))

    return assemble(rw, [scalars[origin(at)] for at in positions(result)], result)


@_PATTERNS("vector.shape_cast")
def _shape_cast(rw: Rewriter, op: Operation) -> Value:
    return assemble(rw, elements(rw, op.operands[0]), op.result.type)


@_PATTERNS("vector.shuffle")
def _shuffle(rw: Rewriter, op: Operation) -> Value:
    scalars = [each for operand in op.operands for each in elements(rw, operand)]
    row = prod(t.as_vector(op.result.type).shape[1:])
    chosen = [scalars[max(at, 0) * row + column] for at in op["mask"] for column in range(row)]
    return assemble(rw, chosen, op.result.type)


def _bitcast(origins: _Origins, rw: Rewriter, op: Operation) -> Value:
    """What an earlier bitcast has taken apart or joined is cast from its source instead."""
    source, element = elements(rw, op.operands[0]), t.scalar_of(op.result.type)
    old = t.bit_width(source[0].type)
    length, scalars = lcm(old, t.bit_width(element)) // old, list[Value]()
    for start in range(0, len(source), length):
        group = tuple(source[start : start + length])
        group = origins.get(group, group)
        if group[0].type is not element:
            made = _recast(rw, group, element)
            origins[made], group = group, made
        scalars += group
    return assemble(rw, scalars, op.result.type)


def _recast(rw: Rewriter, source: Sequence[Value], element: Type) -> tuple[Value, ...]:
    old, new = t.bit_width(source[0].type), t.bit_width(element)
    bits = [emit.bits_of(rw, each) for each in source]
    if old == new:
        return tuple(emit.from_bits(rw, each, element) for each in bits)
    integer, scalars = t.IntegerType(new), []
    for start in range(0, old * len(source), new):
        total = emit.constant(rw, 0, integer)
        for at in range(start // old, (start + new - 1) // old + 1):
            offset = at * old - start
            piece = emit.resize(rw, emit.arith(rw, "shrui", bits[at], max(-offset, 0)), integer)
            total = emit.arith(rw, "ori", total, emit.arith(rw, "shli", piece, max(offset, 0)))
        scalars.append(emit.from_bits(rw, total, element))
    return tuple(scalars)


def _row_number(rw: Rewriter, op: Operation, type: t.VectorType) -> tuple[Value | int, int]:
    """Which row the op's position names, and how many scalars a row has."""
    position = mixed(op, "dynamic_position", "static_position")
    indices = [0 if at == -1 else at for at in position]
    row = emit.row_major(rw, indices, type.shape[: len(indices)])
    return row, prod(type.shape[len(position) :])


@_PATTERNS("vector.extract")
def _extract(rw: Rewriter, op: Operation) -> Replacement:
    source, position = op.operands[0], op["static_position"]
    is_final = not (op.operands[1:] or -1 in position or isinstance(op.result.type, t.VectorType))
    if is_final and not source.made_by("vector.from_elements"):
        return KEEP
    scalars = elements(rw, source)
    row, length = _row_number(rw, op, t.as_vector(source.type))
    if isinstance(row, int):
        return assemble(rw, scalars[row * length :][:length], op.result.type)
    chosen = scalars[:length]
    for at, scalar in enumerate(scalars[length:], length):
        is_named = emit.compare(rw, "eq", row, at // length)
        chosen[at % length] = emit.select(rw, is_named, scalar, chosen[at % length])
    return assemble(rw, chosen, op.result.type)


@_PATTERNS("vector.insert")
def _insert(rw: Rewriter, op: Operation) -> Value:
    new, scalars = (elements(rw, value) for value in op.operands[:2])
    row, length = _row_number(rw, op, t.as_vector(op.result.type))
    if isinstance(row, int):
        scalars[row * length : (row + 1) * length] = new
    else:
        for at, scalar in enumerate(scalars):
            is_named = emit.compare(rw, "eq", row, at // length)
            scalars[at] = emit.select(rw, is_named, new[at % length], scalar)
    return assemble(rw, scalars, op.result.type)


@_PATTERNS("vector.load", "vector.store", "vector.maskedload", "vector.maskedstore")
def _access(rw: Rewriter, op: Operation) -> Replacement:
    if AS_WORDS in op.attrs:
        return KEEP
    memref, indices = op.operand("memref"), op.group("indices")
    type = t.as_vector((op.result if op.results else op.operand("value")).type)
    is_masked = "masked" in op.name
    if isinstance(t.as_memref(memref.type).element, t.VectorType):
        if is_masked:
            raise op.error(f"on {memref.type} is not supported: its elements must be scalars")
        return KEEP
    if len(type.shape) > max(1, len(indices)):
        raise op.error(f"cannot move {type} to or from {memref.type}")
    stored = [] if op.results else elements(rw, op.operand("value"))
    allowed = elements(rw, op.operand("mask")) if is_masked else []
    padding = elements(rw, op.operand("pass_thru")) if is_masked and op.results else []

    def access(lane: int, position: tuple[int, ...]) -> list[Value]:
        steps = (0,) * len(indices) + position
        pairs = zip(indices, steps[len(position) :], strict=True)
        at = [emit.constant(rw, emit.add(rw, index, step)) for index, step in pairs]
        if op.results:
            return [rw("memref.load", memref, at)]
        return rw.op("memref.store", stored[lane], memref, at).results

    def guarded(lane: int, position: tuple[int, ...]) -> list[Value]:
        return emit.if_(
            rw, allowed[lane], lambda: access(lane, position), lambda: padding[lane : lane + 1]
        )

    move = guarded if is_masked else access
    loaded = [value for each in enumerate(positions(type)) for value in move(*each)]
    return assemble(rw, loaded, type) if op.results else None
