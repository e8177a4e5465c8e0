"""Parsing numbers, and the constants of vectors and tensors."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from mlirun.ir.attributes import DenseAttr, ResourceAttr, part_of, storage_size, wrapped
from mlirun.ir.base import Type
from mlirun.ir.numbers import float_to_bits
from mlirun.ir.types import (
    FloatType,
    IntegerType,
    TensorType,
    VectorType,
    bit_width,
    i1,
    i64,
    is_number,
)
from mlirun.support.limits import MOST_GLOBAL_BYTES, in_mebibytes
from mlirun.syntax.lexer import Lexer
from mlirun.syntax.resources import Resources, read_name

ELEMENTS_KEYWORDS = ("dense", "dense_resource", "sparse")


class Literal(NamedTuple):
    """A number whose type is not known yet, since types follow their literals."""

    value: int | float
    offset: int
    is_hex: bool = False


def parse_literal(lexer: Lexer) -> Literal:
    start = lexer.start
    if lexer.token in ("true", "false"):
        return Literal(lexer.advance() == "true", start)
    negative = lexer.accept("-")
    if not lexer.at_number or lexer.token == "-":
        raise lexer.unexpected("a number")
    is_hex = lexer.token.startswith("0x")
    value = float(lexer.advance()) if "." in lexer.token else lexer.integer()
    return Literal(-value if negative else value, start, is_hex)


def pattern_of(lexer: Lexer, literal: Literal, type: Type) -> int:
    """The literal as a `type`: the bits of a float, or the value of an integer."""
    value, offset = literal.value, literal.offset
    if not is_number(type) or (isinstance(value, bool) and type is not i1):
        raise lexer.error(f"this literal cannot have type {type}", offset)
    width = bit_width(type)
    if isinstance(type, FloatType):
        if isinstance(value, float):
            return float_to_bits(value, type)
        if not literal.is_hex:
            raise lexer.error(f"a literal of type {type} needs a decimal point: {value}.0", offset)
        if not 0 <= value < 1 << width:
            raise lexer.error(f"these bits do not fit type {type}", offset)
        return value
    if isinstance(value, float):
        raise lexer.error(f"a literal of type {type} must be an integer", offset)
    signedness = type.signedness if isinstance(type, IntegerType) else "s"
    lowest = 0 if signedness == "u" else -(1 << width >> 1)
    if not lowest <= value < 1 << (width - (signedness == "s")):
        raise lexer.error(f"{value} does not fit type {type}", offset)
    return wrapped(value, type)


class _Elements(NamedTuple):
    """What stands between the brackets of `dense<…>`."""

    offset: int
    shape: tuple[int, ...] | None  # Of the nested lists. A complex element has two literals.
    literals: list[Literal]
    hexadecimal: str | None = None


def parse_elements(
    lexer: Lexer, type: Type | Callable[[], Type], resources: Resources
) -> DenseAttr:
    """One of `ELEMENTS_KEYWORDS`. `type` is known, or else parses the one that follows."""
    keyword = lexer.advance()
    lexer.expect("<")
    start = lexer.start
    name = read_name(lexer) if keyword == "dense_resource" else ""
    parts = [] if name else [_read_elements(lexer)]
    if keyword == "sparse" and lexer.token != ">":
        lexer.expect(",")
        parts.append(_read_elements(lexer))
    lexer.expect(">")
    if not isinstance(type, Type):
        lexer.expect(":")
        shaped = _checked_type(lexer, lexer.start, type())
    else:
        shaped = _checked_type(lexer, start, type)
    if keyword == "dense_resource":
        size = (shaped.count or 0) * storage_size(shaped.element)
        alignment, data = resources.find(lexer, name, size, start)
        return ResourceAttr(shaped, data, name, alignment)
    return _sparse(lexer, parts, shaped) if keyword == "sparse" else _dense(lexer, parts[0], shaped)


def _checked_type(lexer: Lexer, offset: int, type: Type) -> VectorType | TensorType:
    if not isinstance(type, VectorType | TensorType) or not is_number(part_of(type.element)):
        raise lexer.error("a dense constant needs a vector or tensor of numbers", offset)
    if type.count is None:
        raise lexer.error("a dense constant needs a static shape", offset)
    return type


def _read_elements(lexer: Lexer) -> _Elements:
    start, literals = lexer.start, list[Literal]()
    if lexer.at_string:
        return _Elements(start, None, literals, lexer.string())
    return _Elements(start, None if lexer.token == ">" else _nest(lexer, literals), literals)


def _dense(lexer: Lexer, elements: _Elements, type: VectorType | TensorType) -> DenseAttr:
    start, shape, literals, hexadecimal = elements
    total, part = type.count or 0, part_of(type.element)
    if hexadecimal is not None:
        return DenseAttr.of_bytes(type, _from_hex(lexer, hexadecimal, type, total, start))
    if shape != () and shape != type.shape and (literals or total):
        written = list(shape) if shape else [0]
        raise lexer.error(f"these elements have shape {written}, which is not {type}", start)
    if literals and len(literals) != prod(shape or ()) * (1 + (part is not type.element)):
        form = "a single number" if part is type.element else "a pair such as (1.0, 2.0)"
        raise lexer.error(f"each element of {type} must be {form}", start)
    return DenseAttr.of(type, (pattern_of(lexer, literal, part) for literal in literals))


def _sparse(lexer: Lexer, parts: list[_Elements], type: VectorType | TensorType) -> DenseAttr:
    """The places of some elements, and their values. The others are zero."""
    size, rank, start = storage_size(type.element), len(type.shape), parts[0].offset
    if len(parts) == 1:
        return DenseAttr(type, bytes(size))
    if (type.count or 0) * size > MOST_GLOBAL_BYTES:
        limit = in_mebibytes(MOST_GLOBAL_BYTES)
        raise lexer.error(f"written out, this constant passes the limit of {limit}", start)
    places, values = parts
    count = places.shape[0] if places.shape else 1
    listed = (count,) if rank == 1 and len(places.shape or ()) == 1 else (count, rank)
    indices = _dense(lexer, places, TensorType(listed, i64)).patterns(lexer.here())
    given = _dense(lexer, values, TensorType((count,), type.element)).spelt_out(lexer.here())
    data = bytearray((type.count or 0) * size)
    for number in reversed(range(count)):  # Of two at one place, upstream takes the first.
        place, at = indices[number * rank : (number + 1) * rank], 0
        for index, extent in zip(place, type.shape, strict=True):
            if not 0 <= index < (extent or 0):
                raise lexer.error(f"the place {place} is outside {type}", start)
            at = at * (extent or 0) + index
        data[at * size : (at + 1) * size] = given[number * size : (number + 1) * size]
    return DenseAttr.of_bytes(type, bytes(data))


def _nest(lexer: Lexer, literals: list[Literal]) -> tuple[int, ...]:
    """Collect the literals of nested lists, and give their shape."""
    if lexer.accept("("):
        literals.append(parse_literal(lexer))
        lexer.expect(",")
        literals.append(parse_literal(lexer))
        lexer.expect(")")
        return ()
    if lexer.token != "[":
        literals.append(parse_literal(lexer))
        return ()
    start = lexer.start
    shapes = lexer.nested(lambda: lexer.bracketed("[]", lambda: _nest(lexer, literals)))
    if len(set(shapes)) > 1:
        raise lexer.error("the rows of this list differ in shape", start)
    return (len(shapes), *(shapes[0] if shapes else ()))


def _from_hex(
    lexer: Lexer, text: str, type: VectorType | TensorType, count: int, offset: int
) -> bytes:
    try:
        data = bytes.fromhex(text[2:]) if text.startswith("0x") else None
    except ValueError:
        data = None
    if data is None:
        raise lexer.error('expected hexadecimal digits after "0x"', offset)
    if type.element is i1:  # Packed eight to a byte; one byte of equal bits is a splat.
        if data in (b"\x00", b"\xff"):
            return bytes([data[0] & 1])
        if len(data) == (count + 7) // 8:
            return bytes(data[at // 8] >> at % 8 & 1 for at in range(count))
    elif len(data) in (storage_size(type.element), count * storage_size(type.element)):
        return data
    raise lexer.error(f"{len(data)} bytes do not fill {type}", offset)
