"""Arithmetic on IR values with Python's operators, so that numerical code reads as formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Value

Operand: TypeAlias = "Term | float"

_APPROXIMATE = frozenset({"arcp", "afn"})


@dataclass(frozen=True, eq=False)
class Term:
    """A scalar or a vector. Integers compare as signed and shift right as unsigned."""

    b: Builder
    value: Value

    @property
    def type(self) -> Type:
        return self.value.type

    @property
    def format(self) -> t.FloatType:
        return t.as_float(self.type)

    def like(self, other: Operand) -> Self:
        if isinstance(other, Term):
            return self.new(other.value)
        return self.new(emit.constant(self.b, other, self.type))

    def new(self, value: Value) -> Self:
        return type(self)(self.b, value)

    def apply(self, name: str, *others: Operand) -> Self:
        return self.new(self.b(name, self.value, *(self.like(each).value for each in others)))

    def cast(self, mnemonic: str, type: Type) -> Self:
        result = t.shaped_like(self.type, t.scalar_of(type))
        return self.new(self.b(f"arith.{mnemonic}", self.value, to=result))

    def resized(self, type: Type, signed: bool = False) -> Self:
        return self.new(emit.resize(self.b, self.value, type, signed))

    def compare(self, predicate: str, other: Operand) -> Self:
        return self.new(emit.compare(self.b, predicate, self.value, self.like(other).value))

    def _arithmetic(self, stem: str, other: Operand) -> Self:
        return self.apply(f"arith.{stem}{'f' if t.is_float_like(self.type) else 'i'}", other)

    def _order(self, relation: str, other: Operand) -> Self:
        return self.compare(("o" if t.is_float_like(self.type) else "s") + relation, other)

    def __add__(self, other: Operand) -> Self:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Self:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Operand) -> Self:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Self:
        """The device's own division, which may be off by a few units in the last place."""
        return self.new(
            self.b("arith.divf", self.value, self.like(other).value, fastmath=_APPROXIMATE)
        )

    def __radd__(self, other: float) -> Self:
        return self + other

    def __rmul__(self, other: float) -> Self:
        return self * other

    def __rsub__(self, other: float) -> Self:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Self:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Self:
        return self.apply("arith.andi", other)

    def __or__(self, other: Operand) -> Self:
        return self.apply("arith.ori", other)

    def __xor__(self, other: Operand) -> Self:
        return self.apply("arith.xori", other)

    def __lshift__(self, other: Operand) -> Self:
        return self.apply("arith.shli", other)

    def __rshift__(self, other: Operand) -> Self:
        return self.apply("arith.shrui", other)

    def __invert__(self) -> Self:
        return self ^ -1

    def __neg__(self) -> Self:
        return self.apply("arith.negf") if t.is_float_like(self.type) else 0 - self

    def __abs__(self) -> Self:
        return self.apply("math.absf")

    def __lt__(self, other: Operand) -> Self:
        return self._order("lt", other)

    def __gt__(self, other: Operand) -> Self:
        return self._order("gt", other)

    def __ge__(self, other: Operand) -> Self:
        return self._order("ge", other)

    def equals(self, other: Operand) -> Self:
        return self.compare("oeq" if t.is_float_like(self.type) else "eq", other)

    def is_nan(self) -> Self:
        return self.compare("uno", self)

    def is_negative(self) -> Self:
        """Whether a float's sign bit is set."""
        return self.bits() < 0

    def bits(self) -> Self:
        return self.new(emit.bits_of(self.b, self.value))

    def as_float(self, type: Type) -> Self:
        return self.cast("bitcast", type)

    def sqrt(self) -> Self:
        return self.new(self.b("math.sqrt", self.value, fastmath=_APPROXIMATE))

    def with_sign_of(self, other: Term) -> Self:
        return self.apply("math.copysign", other)

    def clamped(self, limit: float) -> Term:
        """Within ±`limit`, or still NaN."""
        return where(self > limit, limit, where(self < -limit, -limit, self))


def where(condition: Term, if_true: Operand, if_false: Operand) -> Term:
    """One of the two choices must be a Term, to give the type."""
    model = if_true if isinstance(if_true, Term) else if_false
    assert isinstance(model, Term)
    sides = (model.like(each).value for each in (if_true, if_false))
    return model.new(emit.select(model.b, condition.value, *sides))


def branch(
    condition: Term, then: Callable[[], Sequence[Term]], otherwise: Callable[[], Sequence[Term]]
) -> list[Term]:
    """Like `where`, but only the chosen side is computed."""
    results = emit.if_(
        condition.b,
        condition.value,
        lambda: [each.value for each in then()],
        lambda: [each.value for each in otherwise()],
    )
    return list(map(condition.new, results))


def polynomial(x: Term, coefficients: Sequence[Operand]) -> Term:
    """The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def fused_polynomial(x: Term, coefficients: Sequence[Operand]) -> Term:
    first, *rest = coefficients
    return fused_polynomial(x, rest).apply("math.fma", x, first) if rest else x.like(first)


def two_sum(a: Term, b: Term) -> tuple[Term, Term]:
    """The rounded sum, and exactly what rounding lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def sum_rounded_to_odd(a: Term, b: Term) -> Term:
    """Rounding this sum once more, to fewer bits, is like rounding the exact sum."""
    total, lost = two_sum(a, b)
    bits = total.bits()
    moved = where(lost.is_negative() ^ total.is_negative(), bits - 1, bits) | 1
    return where(abs(lost) > 0, moved, bits).as_float(total.type)


def two_product(a: Term, b: Term) -> tuple[Term, Term]:
    """The rounded product, and exactly what rounding lost, by Dekker's splitting."""

    def halves(x: Term) -> tuple[Term, Term]:
        spread = x * (2.0 ** (x.format.mantissa // 2 + 1) + 1)
        high = spread - (spread - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def high_product(a: Term, b: Term) -> Term:
    """The upper half of the product of two unsigned integers, from products of their halves."""
    half = t.bit_width(a.type) // 2
    mask = (1 << half) - 1
    crossed = (a >> half) * (b & mask) + ((a & mask) * (b & mask) >> half)
    carried = (a & mask) * (b >> half) + (crossed & mask)
    return (a >> half) * (b >> half) + (crossed >> half) + (carried >> half)


def scaled(x: Term, exponent: Term) -> Term:
    """`x` times 2 to an i32, in two steps so that the result may overflow or be subnormal."""
    type, half = x.format, exponent.apply("arith.shrsi", 1)
    for step in (half, exponent - half):
        field = (step + type.bias).resized(t.IntegerType(type.width))
        x = x * (field << type.mantissa).as_float(type)
    return x


def integer_parts(x: Term) -> tuple[Term, Term]:
    """Integers `m` and `e` of the float's width such that |x| = m * 2**e."""
    type, bits = x.format, abs(x).bits()
    field, fraction = bits >> type.mantissa, bits & ((1 << type.mantissa) - 1)
    is_subnormal = field.equals(0)
    significand = where(is_subnormal, fraction, fraction | (1 << type.mantissa))
    return significand, where(is_subnormal, 1, field) - (type.bias + type.mantissa)
