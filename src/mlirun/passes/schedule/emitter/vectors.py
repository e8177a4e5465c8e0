"""Shorthand for vectors of one dimension. One of width 1 is a scalar."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter.code import Code
from mlirun.passes.schedule.emitter.formulas import WORD, Condition
from mlirun.passes.schedule.nests.sizes import Size, clamped, highest, lowest

Maker: TypeAlias = Callable[[], Value]


def of(element: Type, width: int, is_vector: bool = False) -> Type:
    return t.VectorType((width,), element) if width > 1 or is_vector else element


def width_of(value: Value) -> int:
    return t.lane_count(value.type)


def zero(code: Code, type: Type) -> Value:
    if isinstance(type, t.ComplexType):
        return code("complex.create", *[code.constant(0, type.part)] * 2, to=type)
    return code.constant(0, type)


def spread(code: Code, value: Value, width: int) -> Value:
    if width == 1 or isinstance(value.type, t.VectorType):
        return value
    return code.pure("vector.broadcast", value, to=of(value.type, width))


def cast(code: Code, vector: Value, type: Type) -> Value:
    return vector if vector.type is type else code("vector.bitcast", vector, to=type)


def picked(code: Code, lanes: Iterable[int], first: Value, second: Value | None = None) -> Value:
    """Some lanes of one vector, or of two that are counted through."""
    mask, element = tuple(lanes), t.scalar_of(first.type)
    if second is None and mask == tuple(range(width_of(first))):
        return first
    if second is None and len(mask) == 1:
        return code("vector.extract", first, to=element, static_position=mask)
    return code("vector.shuffle", first, second or first, mask=mask, to=of(element, len(mask)))


def joined(code: Code, pieces: Sequence[Value]) -> Value:
    if len(pieces) == 1:
        return pieces[0]
    if width_of(pieces[0]) == 1:
        return code("vector.from_elements", pieces, to=of(pieces[0].type, len(pieces)))
    halves = joined(code, pieces[: len(pieces) // 2]), joined(code, pieces[len(pieces) // 2 :])
    return picked(code, range(sum(map(width_of, halves))), *halves)


def mask(code: Code, exists: Condition, room: Size, width: int) -> Value:
    """The first `room` lanes, or none."""
    count = code.pure("arith.index_cast", code.value(clamped(room, 0, width)), to=t.i32)
    if exists is not True:
        count = code.pure("arith.select", code.flag(exists), count, code.constant(0, t.i32))
    steps = DenseAttr.of(t.VectorType((width,), t.i32), range(width))
    lanes = code.pure("arith.constant", value=steps)
    return code.pure("arith.cmpi", lanes, spread(code, count, width), predicate="slt")


def within(code: Code, first: Size, step: Size, limit: int, width: int) -> Value:
    """The lanes whose number, which rises evenly, lies from 0 up to a limit."""
    assert isinstance(step, int)
    reach = abs(step) * width
    word = t.i32 if limit + 2 * reach < WORD else t.i64
    is_short = lowest(first) > -WORD // 2 and highest(first) < WORD // 2
    first = first if is_short else clamped(first, -reach, limit + reach)
    start = spread(code, code.pure("arith.index_cast", code.value(first), to=word), width)
    steps = DenseAttr.of(t.VectorType((width,), word), (step * lane for lane in range(width)))
    numbers = code.pure("arith.addi", start, code.pure("arith.constant", value=steps))
    return code.pure("arith.cmpi", numbers, code.constant(limit, numbers.type), predicate="ult")


def turned(code: Code, rows: Sequence[Value]) -> list[Value]:
    """The columns of a square. Each round swaps one bit of the row with that bit of the lane."""
    rows, width = list(rows), len(rows)
    for bit in (1 << at for at in range(width.bit_length() - 1)):
        lower = [x - bit + width if x & bit else x for x in range(width)]
        upper = [x + width if x & bit else x + bit for x in range(width)]
        for at in (x for x in range(width) if not x & bit):
            pair = rows[at], rows[at + bit]
            rows[at], rows[at + bit] = picked(code, lower, *pair), picked(code, upper, *pair)
    return rows


def multiply_add(code: Code, first: Value, second: Value, total: Value) -> Value:
    if not t.is_float_like(total.type):
        return emit.arith(code, "addi", emit.arith(code, "muli", first, second), total)
    if not code.target.fuses_products:
        return emit.arith(code, "addf", emit.arith(code, "mulf", first, second), total)
    return code("math.fma", first, second, total)
