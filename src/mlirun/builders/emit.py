"""Shorthand for building arith and scf ops, in which expansions are written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import TypeAlias

from mlirun.ir import types as t
from mlirun.ir.affine import Binary, Dim, Expr
from mlirun.ir.attributes import number
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Region, Value, types_of

Size: TypeAlias = Value | int  # An index, as a Python number where it is known.
Number: TypeAlias = Value | int | float
Body: TypeAlias = Callable[..., Sequence[Value] | None]


def constant(b: Builder, value: Number, type: Type = t.index) -> Value:
    """`value` as a constant of `type`, unless it is a value already."""
    return value if isinstance(value, Value) else b("arith.constant", value=number(value, type))


def _alike(b: Builder, operands: Sequence[Number]) -> list[Value]:
    type = next((each.type for each in operands if isinstance(each, Value)), t.index)
    return [constant(b, each, type) for each in operands]


def arith(b: Builder, mnemonic: str, *operands: Number) -> Value:
    """An op whose operands share one type; Python numbers become constants of it."""
    return b(f"arith.{mnemonic}", *_alike(b, operands))


def compare(b: Builder, predicate: str, lhs: Number, rhs: Number) -> Value:
    operands = _alike(b, (lhs, rhs))
    name = "arith.cmpf" if t.is_float_like(operands[0].type) else "arith.cmpi"
    return b(name, *operands, predicate=predicate)


def select(b: Builder, condition: Value, if_true: Number, if_false: Number) -> Value:
    return b("arith.select", condition, *_alike(b, (if_true, if_false)))


def add(b: Builder, lhs: Value | int, rhs: Value | int) -> Value | int:
    """A sum of indices that stays a Python number for as long as it can."""
    if isinstance(lhs, int) and isinstance(rhs, int):
        return lhs + rhs
    return rhs if lhs == 0 else lhs if rhs == 0 else arith(b, "addi", lhs, rhs)


def multiply(b: Builder, lhs: Value | int, rhs: Value | int) -> Value | int:
    if isinstance(lhs, int) and isinstance(rhs, int):
        return lhs * rhs
    if 0 in (lhs, rhs):
        return 0
    return rhs if lhs == 1 else lhs if rhs == 1 else arith(b, "muli", lhs, rhs)


def strided_offset(
    b: Builder, start: Size, indices: Iterable[Size], strides: Iterable[Size]
) -> Size:
    for index, stride in zip(indices, strides, strict=True):
        start = add(b, start, multiply(b, index, stride))
    return start


def row_major(b: Builder, indices: Iterable[Size], sizes: Iterable[Size]) -> Size:
    """The number of an element, where the last index changes fastest."""
    number: Size = 0
    for index, size in zip(indices, sizes, strict=True):
        number = add(b, multiply(b, number, size), index)
    return number


def all_of(b: Builder, conditions: Iterable[Value]) -> Value:
    """There must be at least one."""
    return reduce(partial(arith, b, "andi"), conditions)


def any_of(b: Builder, conditions: Iterable[Value]) -> Value:
    """There must be at least one."""
    return reduce(partial(arith, b, "ori"), conditions)


def widen(b: Builder, value: Value, scalar: Type) -> Value:
    """As a contraction widens its factors: floats exactly, and integers with their sign."""
    if isinstance(scalar, t.FloatType) and t.scalar_of(value.type) is not scalar:
        return b("arith.extf", value, to=t.shaped_like(value.type, scalar))
    return resize(b, value, scalar, signed=True)


def resize_float(b: Builder, value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    widens = t.bit_width(value.type) < t.bit_width(type)
    return b("arith.extf" if widens else "arith.truncf", value, to=type)


def resize(b: Builder, value: Value, scalar: Type, signed: bool = False) -> Value:
    """An integer or index, or a vector of them, with `scalar` as its element type."""
    old, result = t.scalar_of(value.type), t.shaped_like(value.type, scalar)
    if old is scalar:
        return value
    if t.index in (old, scalar):
        return b("arith.index_cast" if signed else "arith.index_castui", value, to=result)
    if t.bit_width(old) == t.bit_width(scalar):  # One of them has a sign.
        return b("arith.bitcast", value, to=result)
    if t.bit_width(old) > t.bit_width(scalar):
        return b("arith.trunci", value, to=result)
    return b("arith.extsi" if signed else "arith.extui", value, to=result)


def bits_of(b: Builder, value: Value) -> Value:
    """A number as an integer of the same width and bits."""
    integer = t.IntegerType(t.bit_width(value.type))
    if t.is_float_like(value.type):
        return b("arith.bitcast", value, to=t.shaped_like(value.type, integer))
    return resize(b, value, integer)


def from_bits(b: Builder, bits: Value, type: Type) -> Value:
    """The inverse of `bits_of`."""
    if t.is_float_like(type):
        return b("arith.bitcast", bits, to=type)
    return resize(b, bits, t.scalar_of(type))


def lane(b: Builder, vector: Value, at: Size) -> Value:
    """One element of a vector of rank 1."""
    dynamic, static = ([at], None) if isinstance(at, Value) else ([], at)
    type = t.scalar_of(vector.type)
    return b("vector.extract", vector, dynamic, to=type, static_position=(static,))


def lanes(b: Builder, vector: Value) -> list[Value]:
    """The elements of a vector of rank 0 or 1."""
    type = t.as_vector(vector.type)
    positions = [(at,) for at in range(type.count)] if type.shape else [()]
    return [b("vector.extract", vector, to=type.element, static_position=at) for at in positions]


def per_element(b: Builder, type: Type, make: Callable[..., Value], *operands: Value) -> Value:
    """`make` of scalar operands; of vectors, a vector of `make` of their elements."""
    if not isinstance(type, t.VectorType):
        return make(*operands)
    columns = zip(*(lanes(b, operand) for operand in operands), strict=True)
    return b("vector.from_elements", [make(*column) for column in columns], to=type)


def _region(b: Builder, types: Sequence[Type], body: Body) -> Region:
    block = Block(types)
    with b.at(block):
        b.op("scf.yield", body(*block.args))
    return Region([block])


def if_(b: Builder, condition: Value, then: Body, otherwise: Body | None = None) -> list[Value]:
    regions = [_region(b, (), then), _region(b, (), otherwise) if otherwise else Region()]
    types = types_of(regions[0].blocks[0].terminator.operands)
    return b.op("scf.if", condition, to=types, regions=regions).results


def for_(
    b: Builder, lower: Number, upper: Number, body: Body, inits: Sequence[Value] = ()
) -> list[Value]:
    """`body(i, *carried)` for each i from `lower` up to `upper`."""
    bounds = _alike(b, (lower, upper, 1))
    region = _region(b, types_of([bounds[0], *inits]), body)
    return b.op("scf.for", *bounds, inits, to=types_of(inits), regions=[region]).results


def while_(
    b: Builder, inits: Sequence[Value], condition: Callable[..., Value], body: Body
) -> list[Value]:
    types = types_of(inits)
    before = Block(types)
    with b.at(before):
        b.op("scf.condition", condition(*before.args), before.args)
    regions = [Region([before]), _region(b, types, body)]
    return b.op("scf.while", inits, to=types, regions=regions).results


def product(b: Builder, sizes: Sequence[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = multiply(b, total, size)
    return total


def evaluate(b: Builder, expr: Expr, dims: Sequence[Value], symbols: Sequence[Value]) -> Value:
    if isinstance(expr, int):
        return constant(b, expr)
    if not isinstance(expr, Binary):
        return (dims if isinstance(expr, Dim) else symbols)[expr.position]
    lhs, rhs = (evaluate(b, side, dims, symbols) for side in (expr.lhs, expr.rhs))
    if expr.operator in "+*":
        return arith(b, "addi" if expr.operator == "+" else "muli", lhs, rhs)
    if expr.operator == "mod":
        rest = arith(b, "remsi", lhs, rhs)
        return select(b, compare(b, "slt", rest, 0), arith(b, "addi", rest, rhs), rest)
    return arith(b, f"{expr.operator}si", lhs, rhs)
