"""The spirv dialect's types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from mlirun.dialects.spirv.enums import enumerant, one_of
from mlirun.ir import types as t
from mlirun.ir.base import Attribute, Type
from mlirun.ir.signature import TYPE_CLASSES, TypeClass
from mlirun.support.text import joined
from mlirun.syntax.attribute_parser import TYPE_PARSERS, AttributeParser

Decorations: TypeAlias = tuple[tuple[str, Attribute | None], ...]

MATRIX_USES = ("MatrixA", "MatrixB", "MatrixAcc")  # In the order of their numbers.

_WIDTHS = (1, 8, 16, 32, 64)
_VECTOR_SIZES = (2, 3, 4, 8, 16)


def _stride(stride: int) -> str:
    return f", stride={stride}" if stride else ""


def _decorations(decorations: Decorations) -> list[str]:
    return [name if value is None else f"{name}={value}" for name, value in decorations]


@dataclass(frozen=True, eq=False, repr=False)
class PointerType(Type):
    pointee: Type
    storage: str

    def __str__(self) -> str:
        return f"!spirv.ptr<{self.pointee}, {self.storage}>"


@dataclass(frozen=True, eq=False, repr=False)
class ArrayType(Type):
    element: Type
    count: int | None  # None for a run-time array.
    stride: int = 0

    def __str__(self) -> str:
        if self.count is None:
            return f"!spirv.rtarray<{self.element}{_stride(self.stride)}>"
        return f"!spirv.array<{self.count} x {self.element}{_stride(self.stride)}>"


class Member(NamedTuple):
    type: Type
    offset: int | None = None
    decorations: Decorations = ()

    def __str__(self) -> str:
        notes = ([] if self.offset is None else [str(self.offset)]) + _decorations(self.decorations)
        return f"{self.type} [{joined(notes)}]" if notes else str(self.type)


@dataclass(frozen=True, eq=False, repr=False)
class StructType(Type):
    members: tuple[Member, ...]
    decorations: Decorations = ()
    name: str | None = None

    def __str__(self) -> str:
        parts = [*filter(None, [self.name]), f"({joined(self.members)})"]
        return f"!spirv.struct<{joined(parts + _decorations(self.decorations))}>"


@dataclass(frozen=True, eq=False, repr=False)
class MatrixType(Type):
    """A cooperative matrix."""

    rows: int
    columns: int
    element: Type
    scope: str
    use: str

    def __str__(self) -> str:
        shape = f"{self.rows}x{self.columns}x{self.element}"
        return f"!spirv.coopmatrix<{shape}, {self.scope}, {self.use}>"


def is_scalar(type: Type) -> bool:
    if isinstance(type, t.IntegerType):
        return type.width in _WIDTHS
    return type in (t.f16, t.f32, t.f64)


def is_numeric(type: Type) -> bool:
    if isinstance(type, t.VectorType):
        return len(type.shape) == 1 and type.count in _VECTOR_SIZES and is_scalar(type.element)
    return is_scalar(type)


def is_spirv(type: Type) -> bool:
    return is_numeric(type) or isinstance(type, PointerType | ArrayType | StructType | MatrixType)


def as_pointer(type: Type) -> PointerType:
    assert isinstance(type, PointerType), type
    return type


def member_count(type: Type) -> int | None:
    if isinstance(type, StructType):
        return len(type.members)
    if isinstance(type, MatrixType):
        return 1  # One scalar fills it.
    return type.count if isinstance(type, ArrayType | t.VectorType) else 0


def member_type(type: Type, position: Sequence[int | None]) -> Type:
    """The type at `position` inside nested composites; None is an index not known yet."""
    for at in position:
        if isinstance(type, ArrayType | t.VectorType):
            if at is not None and type.count is not None and not 0 <= at < type.count:
                raise ValueError(f"finds no member {at} in {type}")
            type = type.element
        elif isinstance(type, MatrixType):
            type = type.element
        elif isinstance(type, StructType) and at is not None and 0 <= at < len(type.members):
            type = type.members[at].type
        else:
            raise ValueError(f"cannot index {type} by {'a variable' if at is None else at}")
    return type


def _parse_inner(parser: AttributeParser) -> Type:
    start = parser.start
    type = parser.type()
    if not is_spirv(type):
        raise parser.error(f"{type} cannot be part of a SPIR-V type", start)
    return type


def _parse_size(parser: AttributeParser, least: int) -> int:
    start = parser.start
    size = parser.integer()
    if not least <= size < 2**32:
        raise parser.error(f"expected a number from {least} to {2**32 - 1}", start)
    return size


def _parse_pointer(parser: AttributeParser) -> Type:
    parser.expect("<")
    pointee = _parse_inner(parser)
    parser.expect(",")
    storage = enumerant(parser, "StorageClass")
    parser.expect(">")
    return PointerType(pointee, storage)


def _parse_elements(parser: AttributeParser, count: int | None) -> Type:
    element, stride = _parse_inner(parser), 0
    if parser.accept(","):
        parser.expect("stride", "=")
        stride = _parse_size(parser, 1)
    parser.expect(">")
    return ArrayType(element, count, stride)


def _parse_array(parser: AttributeParser) -> Type:
    parser.expect("<")
    count = _parse_size(parser, 1)
    if not parser.token.startswith("x"):
        raise parser.unexpected("'x'")
    parser.seek(parser.start + 1)  # In `4xf32` the x is part of the next word.
    return _parse_elements(parser, count)


def _parse_runtime_array(parser: AttributeParser) -> Type:
    parser.expect("<")
    return _parse_elements(parser, None)


def _parse_decoration(parser: AttributeParser) -> tuple[str, Attribute | None]:
    return enumerant(parser, "Decoration"), parser.attribute() if parser.accept("=") else None


def _parse_member(parser: AttributeParser) -> Member:
    type, offset, decorations = _parse_inner(parser), None, []
    if parser.accept("["):
        if parser.at_number:
            offset = _parse_size(parser, 0)
        if offset is None or parser.accept(","):
            decorations = parser.separated(lambda: _parse_decoration(parser))
        parser.expect("]")
    return Member(type, offset, tuple(decorations))


def _parse_struct(parser: AttributeParser) -> Type:
    parser.expect("<")
    name = parser.advance() if parser.at_keyword else None
    if name:
        if parser.token == ">":
            raise parser.error("recursive structs are not supported")
        parser.expect(",")
    members = parser.bracketed("()", lambda: _parse_member(parser))
    decorations = parser.separated(lambda: _parse_decoration(parser)) if parser.accept(",") else []
    parser.expect(">")
    return StructType(tuple(members), tuple(decorations), name)


def _parse_matrix(parser: AttributeParser) -> Type:
    start = parser.start
    parser.expect("<")
    shape, element = parser.dimensions(), parser.type()
    rows, columns = shape if len(shape) == 2 else (None, None)
    if not rows or not columns or not is_scalar(element):
        raise parser.error("a cooperative matrix needs two static sizes and a scalar", start)
    parser.expect(",")
    scope = enumerant(parser, "Scope")
    parser.expect(",")
    use = one_of(parser, "matrix use", MATRIX_USES)
    parser.expect(">")
    return MatrixType(rows, columns, element, scope, use)


def _class_of(description: str, kind: type[Type]) -> TypeClass:
    def contains(type: Type) -> bool:
        x = type.element if isinstance(type, MatrixType) else type
        return is_numeric(x) and isinstance(t.scalar_of(x), kind) and t.scalar_of(x) is not t.i1

    return TypeClass(f"a SPIR-V {description}, or a vector of them", contains)


TYPE_PARSERS["spirv.ptr"] = _parse_pointer
TYPE_PARSERS["spirv.array"] = _parse_array
TYPE_PARSERS["spirv.rtarray"] = _parse_runtime_array
TYPE_PARSERS["spirv.struct"] = _parse_struct
TYPE_PARSERS["spirv.coopmatrix"] = _parse_matrix
TYPE_CLASSES["cooperative"] = TypeClass("a !spirv.coopmatrix", lambda x: isinstance(x, MatrixType))
TYPE_CLASSES["spirv"] = TypeClass("a SPIR-V type", is_spirv)
TYPE_CLASSES["ptr"] = TypeClass("a !spirv.ptr", lambda x: isinstance(x, PointerType))
TYPE_CLASSES["whole"] = _class_of("integer", t.IntegerType)
TYPE_CLASSES["real"] = _class_of("float", t.FloatType)
