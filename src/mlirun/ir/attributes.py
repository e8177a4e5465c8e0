"""The builtin attributes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod

from mlirun.ir.base import Attribute, Type, bare_or_quoted, quoted
from mlirun.ir.numbers import bits_to_float, float_literal, float_to_bits, signed, unsigned
from mlirun.ir.types import (
    ComplexType,
    FloatType,
    IntegerType,
    TensorType,
    VectorType,
    bit_width,
    i1,
    i64,
)
from mlirun.support.blobs import Bytes
from mlirun.support.errors import CompileError
from mlirun.support.limits import MOST_SPELT_ELEMENTS
from mlirun.support.location import Location, Origin
from mlirun.support.text import joined

_MOST_ELEMENTS_IN_DECIMAL = 100


@dataclass(frozen=True, repr=False)
class UnitAttr(Attribute):
    def __str__(self) -> str:
        return "unit"


UNIT = UnitAttr()


@dataclass(frozen=True, repr=False)
class IntegerAttr(Attribute):
    value: int  # As `wrapped` gives it.
    type: Type = i64

    def __str__(self) -> str:
        text = _literal(self.value, self.type)
        return text if self.type is i1 else f"{text} : {self.type}"


@dataclass(frozen=True, repr=False)
class FloatAttr(Attribute):
    bits: int
    type: FloatType

    @property
    def value(self) -> float:
        return bits_to_float(self.bits, self.type)

    def __str__(self) -> str:
        return f"{float_literal(self.bits, self.type)} : {self.type}"


@dataclass(frozen=True, repr=False)
class StringAttr(Attribute):
    value: str

    def __str__(self) -> str:
        return quoted(self.value)


@dataclass(frozen=True, repr=False)
class SymbolRefAttr(Attribute):
    path: tuple[str, ...]

    def __str__(self) -> str:
        return "::".join("@" + bare_or_quoted(name) for name in self.path)


@dataclass(frozen=True, repr=False)
class ArrayAttr(Attribute):
    items: tuple[Attribute, ...]

    def __str__(self) -> str:
        return f"[{joined(map(_without_default_type, self.items))}]"


@dataclass(frozen=True, repr=False)
class DictAttr(Attribute):
    items: tuple[tuple[str, Attribute], ...] = ()

    @staticmethod
    def of(entries: Mapping[str, Attribute]) -> DictAttr:
        return DictAttr(tuple(sorted(entries.items())))

    def get(self, name: str) -> Attribute | None:
        return dict(self.items).get(name)

    def __str__(self) -> str:
        entries = (
            bare_or_quoted(name) + ("" if isinstance(value, UnitAttr) else f" = {value}")
            for name, value in self.items
        )
        return f"{{{joined(entries)}}}"


@dataclass(frozen=True, repr=False)
class DenseArrayAttr(Attribute):
    """`array<i32: 1, 2>`. Floats are held as their bits."""

    element: Type
    values: tuple[int, ...]

    def __str__(self) -> str:
        values = joined(_literal(value, self.element) for value in self.values)
        return f"array<{self.element}{': ' if values else ''}{values}>"


@dataclass(frozen=True, repr=False)
class DenseAttr(Attribute):
    """`dense<...>`: little-endian elements of whole bytes. A splat holds only one."""

    type: VectorType | TensorType
    data: Bytes

    @staticmethod
    def of(type: VectorType | TensorType, patterns: Iterable[int]) -> DenseAttr:
        """A complex element takes two patterns."""
        width, size = bit_width(part_of(type.element)), storage_size(part_of(type.element))
        data = b"".join(unsigned(bits, width).to_bytes(size, "little") for bits in patterns)
        return DenseAttr.of_bytes(type, data)

    @staticmethod
    def of_bytes(type: VectorType | TensorType, data: bytes) -> DenseAttr:
        size = storage_size(type.element)
        is_splat = data.startswith(memoryview(data)[size:])
        return DenseAttr(type, data[:size] if is_splat else data)

    @property
    def count(self) -> int:
        return prod(size or 0 for size in self.type.shape)

    @property
    def is_splat(self) -> bool:
        return len(self.data) == storage_size(self.type.element)

    def stored(self) -> list[int]:
        """The stored elements: integers as `wrapped` gives them, floats as bits.

        A complex element gives its two parts.
        """
        element, data = part_of(self.type.element), self.data
        size = storage_size(element)
        raw = [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
        return raw if isinstance(element, FloatType) else [wrapped(bits, element) for bits in raw]

    def patterns(self, where: Location | None = None) -> list[int]:
        """Every element. A splat of too many is refused at `where`."""
        return self.stored() * self._repeats(where)

    def spelt_out(self, where: Location) -> bytes:
        return bytes(self.data) * self._repeats(where)

    def _repeats(self, where: Location | None) -> int:
        if self.is_splat and self.count > MOST_SPELT_ELEMENTS:
            limit = f"the limit of {MOST_SPELT_ELEMENTS:,} elements"
            raise CompileError(f"this splat must be written out, but has more than {limit}", where)
        return self.count if self.is_splat else 1

    def __str__(self) -> str:
        element = self.type.element
        if self.count > _MOST_ELEMENTS_IN_DECIMAL and not self.is_splat and element is not i1:
            return f'dense<"0x{self.data.hex().upper()}"> : {self.type}'
        parts = [_literal(value, part_of(element)) for value in self.stored()]
        if isinstance(element, ComplexType):
            parts = [f"({x},{y})" for x, y in zip(parts[::2], parts[1::2], strict=True)]
        if parts and not self.is_splat:
            for size in reversed(self.type.shape):
                assert size
                parts = [f"[{joined(parts[at : at + size])}]" for at in range(0, len(parts), size)]
        return f"dense<{''.join(parts)}> : {self.type}"


@dataclass(frozen=True, repr=False)
class ResourceAttr(DenseAttr):
    """`dense_resource<name>`, whose data stands at the end of the file."""

    name: str
    alignment: int

    def __hash__(self) -> int:
        return hash((self.type, self.name))  # The data may be gigabytes.

    def __str__(self) -> str:
        return f"dense_resource<{bare_or_quoted(self.name)}> : {self.type}"


@dataclass(frozen=True, repr=False)
class DialectAttr(Attribute):
    """`#name<body>`, with the body kept verbatim."""

    name: str
    body: str | None = None

    def __str__(self) -> str:
        return f"#{self.name}" + ("" if self.body is None else f"<{self.body}>")


@dataclass(frozen=True, repr=False)
class LocationAttr(Attribute):
    origin: Origin

    def __str__(self) -> str:
        return f"loc({self.origin.text})"


def part_of(element: Type) -> Type:
    return element.part if isinstance(element, ComplexType) else element


def storage_size(element: Type) -> int:
    return (bit_width(part_of(element)) + 7) // 8 * (1 + isinstance(element, ComplexType))


def wrapped(value: int, type: Type) -> int:
    """The one Python integer that stands for these bits: signed, except for i1 and `ui` types."""
    is_unsigned = type is i1 or (isinstance(type, IntegerType) and type.signedness == "u")
    return (unsigned if is_unsigned else signed)(value, bit_width(type))


def number(value: float, type: Type) -> IntegerAttr | FloatAttr | DenseAttr:
    """`value` as a constant of `type`; a splat if that is a vector."""
    scalar = type.element if isinstance(type, VectorType) else type
    if isinstance(scalar, FloatType):
        return from_pattern(float_to_bits(value, scalar), type)
    return from_pattern(int(value), type)


def from_pattern(bits: int, type: Type) -> IntegerAttr | FloatAttr | DenseAttr:
    if isinstance(type, VectorType):
        return DenseAttr.of(type, [bits])
    if isinstance(type, FloatType):
        return FloatAttr(bits, type)
    return IntegerAttr(wrapped(bits, type), type)


def _literal(value: int, type: Type) -> str:
    if isinstance(type, FloatType):
        return float_literal(value, type)
    return ("true" if value else "false") if type is i1 else str(value)


def _without_default_type(attribute: Attribute) -> str:
    plain = isinstance(attribute, IntegerAttr) and attribute.type is i64
    return str(attribute).removesuffix(" : i64") if plain else str(attribute)
