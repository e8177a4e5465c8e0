"""Parsing numbers and dense constants."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from mlirun.ir.attributes import DenseAttr, storage_size, wrapped
from mlirun.ir.base import Type
from mlirun.ir.numbers import float_to_bits
from mlirun.ir.types import FloatType, IntegerType, TensorType, VectorType, bit_width, i1, is_number
from mlirun.syntax.lexer import Lexer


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


def parse_dense(lexer: Lexer, type: Type | Callable[[], Type]) -> DenseAttr:
    """What follows the keyword `dense`. `type` is known, or else parses the one that follows."""
    lexer.expect("<")
    start = lexer.start
    literals: list[Literal] = []
    hexadecimal = lexer.string() if lexer.at_string else None
    shape = None if hexadecimal is not None or lexer.token == ">" else _nest(lexer, literals)
    lexer.expect(">")
    type_start = start
    if not isinstance(type, Type):
        lexer.expect(":")
        type_start = lexer.start
        type = type()
    if not isinstance(type, VectorType | TensorType) or not is_number(type.element):
        raise lexer.error("a dense constant needs a vector or tensor of numbers", type_start)
    sizes = [size for size in type.shape if size is not None]
    if len(sizes) != len(type.shape):
        raise lexer.error("a dense constant needs a static shape", type_start)
    total: int = prod(sizes)
    if hexadecimal is not None:
        return DenseAttr.of_bytes(type, _from_hex(lexer, hexadecimal, type, total, start))
    if shape != () and shape != type.shape and (literals or total):
        written = list(shape) if shape else [0]
        raise lexer.error(f"these elements have shape {written}, which is not {type}", start)
    return DenseAttr.of(type, (pattern_of(lexer, literal, type.element) for literal in literals))


def _nest(lexer: Lexer, literals: list[Literal]) -> tuple[int, ...]:
    """Collect the literals of nested lists, and give their shape."""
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
