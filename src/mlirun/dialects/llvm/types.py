"""The llvm dialect's types. Inside one of them, the others are written without `!llvm.`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlirun.ir import types as t
from mlirun.ir.base import Type, quoted
from mlirun.ir.signature import CONCRETE_TYPES, TYPE_CLASSES, TypeClass
from mlirun.support.text import joined
from mlirun.syntax.attribute_parser import TYPE_PARSERS, AttributeParser


@dataclass(frozen=True, eq=False, repr=False)
class PointerType(Type):
    space: int = 0
    holds_memory = True

    def __str__(self) -> str:
        return f"!llvm.ptr<{self.space}>" if self.space else "!llvm.ptr"


@dataclass(frozen=True, eq=False, repr=False)
class ArrayType(Type):
    count: int
    element: Type

    def __str__(self) -> str:
        return f"!llvm.array<{self.count} x {_inner(self.element)}>"


@dataclass(frozen=True, eq=False, repr=False)
class StructType(Type):
    fields: tuple[Type, ...]
    is_packed: bool = False
    name: str | None = None
    is_incomplete: bool = False  # Only its name is known, as for a global of a library.

    def __str__(self) -> str:
        name = "" if self.name is None else f"{quoted(self.name)}, "
        if self.is_incomplete:
            return f"!llvm.struct<{name}opaque>"
        packed = "packed " if self.is_packed else ""
        return f"!llvm.struct<{name}{packed}({joined(map(_inner, self.fields))})>"


@dataclass(frozen=True, eq=False, repr=False)
class FuncType(Type):
    result: Type
    inputs: tuple[Type, ...]
    is_variadic: bool = False

    @property
    def results(self) -> tuple[Type, ...]:
        return () if self.result is void else (self.result,)

    def __str__(self) -> str:
        inputs = joined([*map(_inner, self.inputs), *["..."] * self.is_variadic])
        return f"!llvm.func<{_inner(self.result)} ({inputs})>"


ptr = PointerType()
void = t.DialectType("llvm.void")
token = t.DialectType("llvm.token")


def is_llvm(type: Type) -> bool:
    """Whether LLVM IR has values of this type."""
    if isinstance(type, t.VectorType):
        return len(type.shape) == 1 and is_llvm(type.element)
    if isinstance(type, t.IntegerType):
        return not type.signedness
    if isinstance(type, t.FloatType):
        return type not in t.FLOAT8
    return isinstance(type, PointerType | ArrayType | StructType) or type is token


def member_type(type: Type, position: Sequence[int]) -> Type:
    """The type at `position` inside nested structs and arrays."""
    for at in position:
        if isinstance(type, StructType) and 0 <= at < len(type.fields):
            type = type.fields[at]
        elif isinstance(type, ArrayType) and 0 <= at < type.count:
            type = type.element
        else:
            raise ValueError(f"finds no member {at} in {type}")
    return type


def _inner(type: Type) -> str:
    return str(type).removeprefix("!llvm.")


def _parse_inner(parser: AttributeParser, allow_void: bool = False) -> Type:
    start = parser.start
    read = _PARSERS[parser.advance()] if parser.token in _PARSERS else AttributeParser.type
    type = parser.nested(lambda: read(parser))
    if not is_llvm(type) and not (allow_void and type is void):
        raise parser.error(f"{type} cannot be part of an LLVM type", start)
    return type


def _parse_member(parser: AttributeParser) -> Type:
    start, type = parser.start, _parse_inner(parser)
    if type is token:
        raise parser.error("a struct or an array cannot hold a token", start)
    return type


def _parse_pointer(parser: AttributeParser) -> Type:
    if not parser.accept("<"):
        return ptr
    if not parser.at_number:
        raise parser.error("pointers have no element type since LLVM 17; write '!llvm.ptr'")
    start, space = parser.start, parser.int64()
    parser.check_address_space(space, start)
    parser.expect(">")
    return PointerType(space)


def _parse_array(parser: AttributeParser) -> Type:
    parser.expect("<")
    start, count = parser.start, parser.int64()
    if count < 0:
        raise parser.error("an array cannot have a negative length", start)
    parser.expect("x")
    element = _parse_member(parser)
    parser.expect(">")
    return ArrayType(count, element)


def _parse_struct(parser: AttributeParser) -> Type:
    parser.expect("<")
    name = None
    if parser.at_string:
        name = parser.string()
        parser.expect(",")
        if parser.accept("opaque"):
            parser.expect(">")
            return StructType((), False, name, True)
    is_packed = parser.accept("packed")
    fields = parser.bracketed("()", lambda: _parse_member(parser))
    parser.expect(">")
    return StructType(tuple(fields), is_packed, name)


def _parse_function(parser: AttributeParser) -> Type:
    parser.expect("<")
    result = _parse_inner(parser, allow_void=True)
    inputs = parser.bracketed("()", lambda: None if parser.accept("...") else _parse_inner(parser))
    parser.expect(">")
    return FuncType(result, tuple(each for each in inputs if each), None in inputs)


_PARSERS: dict[str, Callable[[AttributeParser], Type]] = {
    "ptr": _parse_pointer,
    "array": _parse_array,
    "struct": _parse_struct,
    "func": _parse_function,
    "void": lambda _: void,
    "token": lambda _: token,
}
TYPE_PARSERS.update((f"llvm.{name}", parse) for name, parse in _PARSERS.items())
CONCRETE_TYPES["llvm_token"] = token
TYPE_CLASSES["llvm"] = TypeClass("an LLVM type", is_llvm)
TYPE_CLASSES["fp"] = TypeClass(
    "a float of LLVM's, or a vector of them",
    lambda x: t.is_float_like(x) and not t.is_float8_like(x),
)
TYPE_CLASSES["pointer"] = TypeClass("a pointer", lambda x: isinstance(t.scalar_of(x), PointerType))
