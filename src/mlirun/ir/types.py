"""The builtin types. A dynamic size, stride or offset is `None`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import TypeAlias

from mlirun.ir.affine import AffineMap
from mlirun.ir.base import Attribute, Type
from mlirun.support.text import joined

Extent: TypeAlias = int | None


@dataclass(frozen=True, eq=False, repr=False)
class IntegerType(Type):
    width: int
    signedness: str = ""  # "s", "u", or "" for signless.

    def __str__(self) -> str:
        return f"{self.signedness}i{self.width}"


@dataclass(frozen=True, eq=False, repr=False)
class IndexType(Type):
    def __str__(self) -> str:
        return "index"


@dataclass(frozen=True, eq=False, repr=False)
class FloatType(Type):
    name: str
    width: int
    mantissa: int  # Stored bits, without the implicit one.
    bias: int  # Of the exponent.
    has_infinity: bool = True  # Otherwise what is too large becomes NaN.
    has_negative_zero: bool = True  # Otherwise those bits are the only NaN.

    @property
    def sign_bit(self) -> int:
        return 1 << self.width - 1

    @property
    def overflow(self) -> int:
        """The bits that follow those of the largest number: infinity, or else NaN."""
        if self.has_infinity:
            return self.sign_bit - (1 << self.mantissa)
        return self.sign_bit - self.has_negative_zero

    @property
    def nan(self) -> int:
        """The bits of the usual NaN."""
        return self.overflow | self.has_infinity << self.mantissa - 1

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, repr=False)
class NoneType(Type):
    def __str__(self) -> str:
        return "none"


@dataclass(frozen=True, eq=False, repr=False)
class ComplexType(Type):
    part: Type

    def __str__(self) -> str:
        return f"complex<{self.part}>"


@dataclass(frozen=True, eq=False, repr=False)
class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        return f"({joined(self.inputs)}) -> {result_list(self.results)}"


@dataclass(frozen=True, eq=False, repr=False)
class DialectType(Type):
    """A type of a dialect that has no parameters, or whose parameters are kept verbatim."""

    name: str
    body: str | None = None

    def __str__(self) -> str:
        return f"!{self.name}" + ("" if self.body is None else f"<{self.body}>")


@dataclass(frozen=True, eq=False, repr=False)
class VectorType(Type):
    shape: tuple[int, ...]
    element: Type

    @property
    def count(self) -> int:
        return prod(self.shape)

    def __str__(self) -> str:
        return f"vector<{_dimensions(self.shape)}{self.element}>"


@dataclass(frozen=True, eq=False, repr=False)
class TensorType(Type):
    shape: tuple[Extent, ...]
    element: Type

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> Extent:
        return product(self.shape)

    def __str__(self) -> str:
        return f"tensor<{_dimensions(self.shape)}{self.element}>"


@dataclass(frozen=True, eq=False, repr=False)
class UnrankedTensorType(Type):
    element: Type

    def __str__(self) -> str:
        return f"tensor<*x{self.element}>"


@dataclass(frozen=True, repr=False)
class StridedLayout(Attribute):
    strides: tuple[Extent, ...]
    offset: Extent = 0

    def __str__(self) -> str:
        offset = "" if self.offset == 0 else f", offset: {_extent(self.offset)}"
        return f"strided<[{joined(map(_extent, self.strides))}]{offset}>"


@dataclass(frozen=True, eq=False, repr=False)
class MemRefType(Type):
    shape: tuple[Extent, ...]
    element: Type
    layout: StridedLayout | AffineMap | None = None
    space: Attribute | None = None
    holds_memory = True

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> Extent:
        return product(self.shape)

    @property
    def strided(self) -> StridedLayout | None:
        """The layout as strides and an offset, unless it is a map that has none."""
        if self.layout is None:
            return StridedLayout(row_major_strides(self.shape))
        if isinstance(self.layout, StridedLayout):
            return self.layout
        linear = self.layout.as_strides()
        return linear and StridedLayout(tuple(linear[0]), linear[1])

    @property
    def is_contiguous(self) -> bool:
        """Whether the type alone proves that the elements lie in order without gaps."""
        if self.layout is None:
            return True
        layout = self.strided
        return layout is not None and all(
            size == 1 or (stride is not None and stride == dense)
            for size, stride, dense in zip(
                self.shape, layout.strides, row_major_strides(self.shape), strict=True
            )
        )

    def __str__(self) -> str:
        layout = f", {self.layout}" if self.layout else ""
        return f"memref<{_dimensions(self.shape)}{self.element}{layout}{_space(self.space)}>"


@dataclass(frozen=True, eq=False, repr=False)
class UnrankedMemRefType(Type):
    element: Type
    space: Attribute | None = None
    holds_memory = True

    def __str__(self) -> str:
        return f"memref<*x{self.element}{_space(self.space)}>"


AnyMemRefType: TypeAlias = MemRefType | UnrankedMemRefType
AnyTensorType: TypeAlias = TensorType | UnrankedTensorType
ArrayLikeType: TypeAlias = MemRefType | TensorType  # With a rank, and perhaps dynamic sizes.

i1, i8, i16, i32, i64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
index = IndexType()
f16 = FloatType("f16", 16, 10, 15)
bf16 = FloatType("bf16", 16, 7, 127)
f32 = FloatType("f32", 32, 23, 127)
f64 = FloatType("f64", 64, 52, 1023)
# No device computes in these. In a name, FN means no infinity, and UZ no negative zero.
FLOAT8 = (
    FloatType("f8E5M2", 8, 2, 15),
    FloatType("f8E4M3", 8, 3, 7),
    FloatType("f8E3M4", 8, 4, 3),
    FloatType("f8E4M3FN", 8, 3, 7, False),
    FloatType("f8E5M2FNUZ", 8, 2, 16, False, False),
    FloatType("f8E4M3FNUZ", 8, 3, 8, False, False),
    FloatType("f8E4M3B11FNUZ", 8, 3, 11, False, False),
)
FLOATS = {type.name: type for type in (f16, bf16, f32, f64, *FLOAT8)}


def _extent(extent: Extent) -> str:
    return "?" if extent is None else str(extent)


def _dimensions(shape: Sequence[Extent]) -> str:
    return "".join(f"{_extent(size)}x" for size in shape)


def _space(space: Attribute | None) -> str:
    return "" if space is None else ", " + str(space).removesuffix(" : i64")


def result_list(types: Sequence[Type]) -> str:
    """Result types as they follow an arrow."""
    if len(types) == 1 and not isinstance(types[0], FunctionType):
        return str(types[0])
    return f"({joined(types)})"


def product(extents: Sequence[Extent]) -> Extent:
    known = [extent for extent in extents if extent is not None]
    return prod(known) if len(known) == len(extents) else None


def row_major_strides(shape: Sequence[Extent]) -> tuple[Extent, ...]:
    return tuple(product(shape[dim + 1 :]) for dim in range(len(shape)))


@cache
def scalar_of(type: Type) -> Type:
    return type.element if isinstance(type, VectorType) else type


def element_of(type: Type) -> Type:
    """That of a memref or tensor. Any other type stands for itself."""
    return type.element if isinstance(type, AnyMemRefType | AnyTensorType) else type


def signless(type: Type) -> Type:
    return IntegerType(type.width) if isinstance(type, IntegerType) else type


def shaped_like(model: Type, scalar: Type) -> Type:
    """`scalar`, or a vector or tensor of it if `model` is one."""
    if isinstance(model, VectorType):
        return VectorType(model.shape, scalar)
    if isinstance(model, TensorType):
        return TensorType(model.shape, scalar)
    return UnrankedTensorType(scalar) if isinstance(model, UnrankedTensorType) else scalar


@cache
def bit_width(type: Type) -> int:
    """The width of a number or of a vector's elements."""
    scalar = scalar_of(type)
    if scalar is index:
        return 64
    assert isinstance(scalar, IntegerType | FloatType), type
    return scalar.width


def lane_count(type: Type) -> int:
    """How many elements a vector has. Any other type counts as one."""
    return type.count if isinstance(type, VectorType) else 1


def byte_size(type: Type) -> int:
    """The distance between neighbours in memory: LLVM pads numbers and vectors to a power of 2."""
    if isinstance(type, ComplexType):
        return 2 * byte_size(type.part)
    bits = bit_width(type) * lane_count(type)
    return max(1, (1 << (bits - 1).bit_length()) // 8)


def is_number(type: Type) -> bool:
    return isinstance(type, IntegerType | IndexType | FloatType)


def is_signless_number(type: Type) -> bool:
    return is_number(type) and not (isinstance(type, IntegerType) and type.signedness)


def is_tensor(type: Type) -> bool:
    return isinstance(type, AnyTensorType)


def is_float_like(type: Type) -> bool:
    return isinstance(scalar_of(type), FloatType)


@cache
def is_float8_like(type: Type) -> bool:
    return scalar_of(type) in FLOAT8


def as_float(type: Type) -> FloatType:
    """A float, or the element of a vector of them."""
    scalar = scalar_of(type)
    assert isinstance(scalar, FloatType), type
    return scalar


def as_memref(type: Type) -> MemRefType:
    assert isinstance(type, MemRefType), type
    return type


def as_any_memref(type: Type) -> AnyMemRefType:
    assert isinstance(type, AnyMemRefType), type
    return type


def as_vector(type: Type) -> VectorType:
    assert isinstance(type, VectorType), type
    return type


def as_tensor(type: Type) -> TensorType:
    assert isinstance(type, TensorType), type
    return type


def as_array(type: Type) -> ArrayLikeType:
    assert isinstance(type, ArrayLikeType), type
    return type
